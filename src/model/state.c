/* A job's state. Most jobs leave no end marker, so silence alone proves
 * nothing: only a writer that is known to live makes it a stall. */
#include "model/job.h"

#include <math.h>

#define EACH_SOURCE(source, job)                                               \
  for (struct mlt_run *run_ = (job)->runs; run_; run_ = run_->next)            \
    for (struct mlt_source *source = run_->sources; source;                    \
         source = source->next)

static bool is_local(const struct mlt_job *job,
                     const struct mlt_source *source) {
  return mlt_config_is_local(job->context->config, mlt_str(source->host));
}

bool mlt_job_is_writer_alive(const struct mlt_job *job) {
  const struct mlt_context *context = job->context;
  const struct mlt_source *source = job->writer;
  return source && source->pid && is_local(job, source) &&
         context->config->is_alive(source->pid, source->owner,
                                   context->now.mono - source->since_mono);
}

/* The process that writes the steps, or else the latest to have named itself;
 * but a file opened on another host after the last step takes the job there. */
static const struct mlt_source *find_writer(const struct mlt_job *job) {
  const struct mlt_source *stepping =
      job->lead ? job->lead->clock_source : NULL;
  const struct mlt_source *latest = NULL, *latest_with_pid = NULL;
  EACH_SOURCE(source, job) {
    if (source->host[0] && (!latest || source->since > latest->since))
      latest = source;
    if (source->pid &&
        (!latest_with_pid || source->since > latest_with_pid->since))
      latest_with_pid = source;
  }
  if (stepping && latest && !is_local(job, latest) &&
      latest->since > job->lead->progress->time)
    return latest;
  if (stepping && stepping->pid)
    return stepping;
  return latest_with_pid ? latest_with_pid : latest;
}

static enum mlt_outcome find_verdict(struct mlt_job *job) {
  job->is_ending_news = job->is_verdict_news;
  if (job->outcome != MLT_OUTCOME_NONE)
    return job->outcome;

  /* The latest moments at which the job is known to have gone on. */
  double went_on = job->lead ? job->lead->progress->time : NAN, ran = NAN;
  EACH_SOURCE(source, job) {
    if (source->pid && (!job->lead || source->pid != job->lead->progress->pid))
      went_on = fmax(went_on, source->since);
    if (source->ending.outcome == MLT_OUTCOME_RUNNING)
      ran = fmax(ran, source->ending.time);
  }
  enum mlt_outcome verdict = MLT_OUTCOME_NONE;
  EACH_SOURCE(source, job) {
    const struct mlt_ending *ending = &source->ending;
    if (ending->outcome < MLT_OUTCOME_FINISHED || ending->outcome < verdict ||
        went_on > ending->time ||
        (ending->step != MLT_NO_STEP && mlt_job_step(job) > ending->step) ||
        (ending->outcome == MLT_OUTCOME_FINISHED &&
         ending->step == MLT_NO_STEP && ran > ending->time))
      continue;
    verdict = ending->outcome;
    job->is_ending_news = source->is_ending_news;
  }
  return verdict;
}

static void send_exceptions(struct mlt_job *job) {
  EACH_SOURCE(source, job) {
    if (!source->traceback || source->traceback->cause != MLT_CAUSE_EXCEPTION ||
        source->is_traceback_sent)
      continue;
    source->is_traceback_sent = true;
    mlt_run_send(source->run, source->traceback);
  }
}

/* Rows with no times tell no gaps, but their checkpoints do. */
static void learn_from_saves(struct mlt_job *job) {
  const struct mlt_checkpoints *checkpoints = job->checkpoints;
  const struct mlt_alert_settings *rule =
      &job->context->config->alerts[MLT_ALERT_STALL];
  const struct mlt_source *writer = find_writer(job);
  double first_s = writer ? checkpoints->saved_time - writer->since : 0;
  if (!checkpoints->interval_count && first_s > 0)
    mlt_gaps_add(&job->gaps, rule, first_s);
  for (size_t i = 0;
       i < MLT_MIN(checkpoints->interval_count, (uint64_t)MLT_SAVE_INTERVALS);
       i++)
    mlt_gaps_add(&job->gaps, rule, checkpoints->intervals_s[i]);
}

/* The first judgement takes the gaps from the files' own times. */
static void begin(struct mlt_job *job) {
  const struct mlt_context *context = job->context;
  if (job->lead) {
    job->gaps = job->lead->progress->gaps;
    job->restarts = job->lead->progress->restarts;
  }
  if (job->checkpoints && job->checkpoints->latest &&
      (!job->lead || job->lead->progress->is_timeless))
    learn_from_saves(job);
  if (isinf(job->progressed))
    job->progressed = job->active;
  /* A silence that was too long before we last watched is history. */
  job->may_page |=
      context->started - job->progressed - context->downtime_s <=
          mlt_gaps_timeout(&job->gaps,
                           &context->config->alerts[MLT_ALERT_STALL]) &&
      !job->was_retired;
  job->was_judged = true;
}

void mlt_job_assess(struct mlt_job *job) {
  const struct mlt_context *context = job->context;
  double now = context->now.mono;
  mlt_checkpoints_review(job);
  if (!job->was_judged)
    begin(job);
  for (struct mlt_run *run = job->runs; run; run = run->next)
    if (run->dumps.list && !job->has_backlog)
      mlt_dumps_review(run);
  send_exceptions(job);

  enum mlt_outcome verdict = find_verdict(job);
  if (verdict == MLT_OUTCOME_PAUSED || job->is_hidden || job->has_backlog)
    job->excused = now;
  job->silence_s = fmax(now - job->progressed, 0);
  job->writer = find_writer(job);
  if (verdict >= MLT_OUTCOME_FINISHED) {
    /* An end that is news is shown for RetireAfter, however late it comes. */
    if (job->is_ending_news && job->state != MLT_JOB_FAILED &&
        job->state != MLT_JOB_FINISHED)
      job->active = now;
    job->state =
        verdict == MLT_OUTCOME_FAILED ? MLT_JOB_FAILED : MLT_JOB_FINISHED;
  } else if (job->silence_s <=
             mlt_gaps_timeout(&job->gaps,
                              &context->config->alerts[MLT_ALERT_STALL])) {
    job->state = MLT_JOB_RUNNING;
  } else {
    job->has_moved_on |= mlt_job_has_moved_on(job);
    bool is_stalled = verdict != MLT_OUTCOME_PAUSED && !job->has_moved_on &&
                      mlt_job_has_begun(job) && mlt_job_is_writer_alive(job);
    job->state = is_stalled ? MLT_JOB_STALLED : MLT_JOB_QUIET;
  }
  job->was_away |= verdict >= MLT_OUTCOME_FINISHED;
}

bool mlt_job_has_begun(const struct mlt_job *job) {
  const struct mlt_run *lead = job->lead;
  if (lead && (lead->clock->advances || !lead->clock->is_evaluation))
    return true;
  for (const struct mlt_run *run = job->runs; run; run = run->next)
    for (const struct mlt_dump *dump = run->dumps.list; dump; dump = dump->next)
      if (dump->executions || dump->traces)
        return true;
  return job->checkpoints && job->checkpoints->latest;
}

bool mlt_job_may_retire(const struct mlt_job *job) {
  const struct mlt_context *context = job->context;
  const struct mlt_config *config = context->config;
  if (!config->retire_after_s || job->has_backlog ||
      context->now.mono - job->active <= config->retire_after_s)
    return false;
  /* While the hook's heart beats, it may yet have an end to tell. */
  EACH_SOURCE(source, job)
  if (source->ending.outcome == MLT_OUTCOME_RUNNING &&
      context->now.wall - source->modified <= config->retire_after_s)
    return false;
  if (job->state == MLT_JOB_STALLED)
    return !job->standing[MLT_ALERT_STALL];
  /* A job that logs once in hours must still be watched in between. */
  return job->state != MLT_JOB_RUNNING ||
         job->silence_s >
             mlt_gaps_excused(&job->gaps, &config->alerts[MLT_ALERT_STALL]) ||
         !mlt_job_is_writer_alive(job);
}

struct mlt_source *mlt_job_traceback_source(const struct mlt_job *job,
                                            enum mlt_cause cause) {
  struct mlt_source *found = NULL;
  int64_t pid = cause == MLT_CAUSE_STALL && job->writer ? job->writer->pid : 0;
  EACH_SOURCE(source, job)
  if (source->traceback && source->traceback->cause == cause &&
      (!pid || (source->pid == pid && is_local(job, source))) &&
      (!found || source->modified > found->modified))
    found = source;
  return found;
}
