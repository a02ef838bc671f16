/* How a job ended, by what its files say. */
#include "job/private.h"

#include <math.h>

/* What shows that a job went on after one of its files told of an end. */
struct going_on {
  int64_t step;
  double time;      /* of the last step, or of a later launch */
  double heartbeat; /* of a process that says it is still running */
  int64_t planned_steps;
};

static struct going_on find_going_on(const struct mlt_job *job) {
  struct going_on going = {mlt_job_step(job), mlt_job_newest_launch(job), NAN,
                           0};
  if (job->main_run)
    going.time = fmax(going.time, job->main_run->steps->time);
  MLT_EACH_INPUT (input, job) {
    if (input->ending.outcome == MLT_OUTCOME_RUNNING)
      going.heartbeat = fmax(going.heartbeat, input->ending.time);
    if (input->ending.planned_steps > 0)
      going.planned_steps = input->ending.planned_steps;
  }
  return going;
}

/* The end that this file tells of, if it still holds. */
static enum mlt_outcome outcome_of(const struct mlt_ending *ending,
                                   const struct going_on *going) {
  if (ending->outcome < MLT_OUTCOME_FINISHED || going->time > ending->time)
    return MLT_OUTCOME_NONE;
  if (ending->step == MLT_NO_STEP) {
    /* This is one process's end. Unless it failed, the others may carry on. */
    if (ending->outcome != MLT_OUTCOME_FAILED &&
        going->heartbeat > ending->time)
      return MLT_OUTCOME_NONE;
    return ending->outcome;
  }
  if (going->step > ending->step)
    return MLT_OUTCOME_NONE;
  if (ending->outcome == MLT_OUTCOME_FINISHED &&
      ending->step < going->planned_steps)
    return MLT_OUTCOME_STOPPED;
  return ending->outcome;
}

static bool has_exception(const struct mlt_input *input) {
  return input->traceback && input->traceback->cause == MLT_CAUSE_EXCEPTION;
}

/* When one rank dies, the others soon fail for lack of it, so the first to die
 * is the cause. Failing that, it is the latest exception in a file of its own.
 */
static const struct mlt_input *find_cause(const struct mlt_job *job,
                                          const struct going_on *going) {
  const struct mlt_input *first = NULL, *latest = NULL;
  MLT_EACH_INPUT (input, job) {
    if (!has_exception(input))
      continue;
    if (outcome_of(&input->ending, going) == MLT_OUTCOME_FAILED &&
        (!first || input->ending.time < first->ending.time))
      first = input;
    if (!latest || input->modified > latest->modified)
      latest = input;
  }
  return first ? first : latest;
}

struct mlt_job_ending mlt_job_find_ending(const struct mlt_job *job) {
  struct going_on going = find_going_on(job);
  struct mlt_job_ending ending = {MLT_OUTCOME_NONE, false, NULL};
  if (job->trial_outcome != MLT_OUTCOME_NONE) {
    ending.outcome = job->trial_outcome;
    ending.is_new = job->is_trial_outcome_new || job->has_changed_since_watch;
  } else {
    MLT_EACH_INPUT (input, job) {
      enum mlt_outcome outcome = outcome_of(&input->ending, &going);
      if (outcome > ending.outcome)
        ending = (struct mlt_job_ending){outcome, false, NULL};
      if (outcome == ending.outcome && input->is_ending_new)
        ending.is_new = true;
    }
  }
  if (ending.outcome == MLT_OUTCOME_FAILED)
    ending.cause = find_cause(job, &going);
  return ending;
}
