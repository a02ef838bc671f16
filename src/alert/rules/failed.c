/* failed: the job has ended in an error. A SIGKILL with no known cause is only
 * a WARNING, since someone may have meant it. */
#include "alert/rule.h"

struct state {
  bool had_failed; /* in the poll before */
};

static struct mlt_finding check_failed(const struct mlt_check *check) {
  const struct mlt_summary *job = check->job;
  struct state *state = check->state;
  bool had_failed = state->had_failed;
  state->had_failed = job->state == MLT_JOB_FAILED;
  /* How a process ended is not known again after a restart of collectd. */
  if (job->state != MLT_JOB_FAILED)
    return (struct mlt_finding){.severity = MLT_SEVERITY_OKAY,
                                .cannot_tell =
                                    !mlt_job_state_is_end(job->state) &&
                                    job->writer.life != MLT_WRITER_ALIVE &&
                                    mlt_summary_is_as_we_left_it(job)};
  /* The exception may be in a file of its own, so it gets one poll to arrive.
   */
  return (struct mlt_finding){
      .severity = job->ending.is_cause_unknown ? MLT_SEVERITY_WARNING
                                               : MLT_SEVERITY_FAILURE,
      .is_news = job->ending.is_new && (job->ending.exception || had_failed)};
}

/* NULL for a reason that the exception or the signal says better. */
static const char *words_for(const char *reason) {
  static const struct {
    const char *reason, *words;
  } table[] = {{"out_of_memory", "out of memory"},
               {"collective_timeout", "a collective timed out"},
               {"gpu_error", "GPU error"},
               {"disk_full", "disk full"},
               {"node_failure", "node failure"}};
  for (size_t i = 0; reason && i < MLT_LEN(table); i++)
    if (strcmp(reason, table[i].reason) == 0)
      return table[i].words;
  return NULL;
}

static void say_status(const struct mlt_job_ending *ending,
                       struct mlt_alert_text *out) {
  if (ending->rank < 0 && !ending->signal && ending->exit_code <= 0)
    return;
  mlt_say(out, ",");
  if (ending->rank >= 0)
    mlt_say(out, " rank %d", ending->rank);
  if (ending->signal && sigabbrev_np(ending->signal))
    mlt_say(out, " killed by SIG%s", sigabbrev_np(ending->signal));
  else if (ending->signal)
    mlt_say(out, " killed by signal %d", ending->signal);
  else if (ending->exit_code > 0)
    mlt_say(out, " exited with %d", ending->exit_code);
}

static void describe(const struct mlt_check *check, enum mlt_severity severity,
                     struct mlt_alert_text *out) {
  const struct mlt_job_ending *ending = &check->job->ending;
  if (severity == MLT_SEVERITY_OKAY) {
    mlt_say(out, "no longer failed");
    mlt_say_step(out, check->job->step);
    return;
  }
  mlt_say(out, "failed");
  mlt_say_step(out, mlt_summary_failed_step(check->job));
  if (words_for(ending->reason))
    mlt_say(out, ", %s", words_for(ending->reason));
  say_status(ending, out);
  if (!ending->exception)
    return;
  if (ending->exception->origin.len)
    mlt_say(out, ",");
  mlt_say_line(out, ending->exception);
  if (*ending->exception->exception)
    mlt_say(out, ": %s", ending->exception->exception);
}

const struct mlt_rule mlt_rule_failed = {.check = check_failed,
                                         .describe = describe,
                                         .state_size = sizeof(struct state)};
