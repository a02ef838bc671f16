#include "model/job.h"

#include "model/source.h"
#include "output/names.h"
#include "stats/tags.h"

#include <math.h>

enum { FIRST_POINTS_TO_CLEAR = 3 };

const char *mlt_job_state_name(enum mlt_job_state state) {
  static const char *const names[MLT_JOB_STATES] = {
      "running", "stalled", "finished", "failed", "quiet"};
  return names[state];
}

struct mlt_job *mlt_job_create(struct mlt_context *context, const char *path) {
  struct mlt_job *job = calloc(1, sizeof *job + strlen(path) + 1);
  if (!job)
    return NULL;
  job->context = context;
  job->progressed = job->active = job->excused = job->restarted =
      job->alerts_resume = -INFINITY;
  job->nonfinite.points_to_clear = FIRST_POINTS_TO_CLEAR;
  stpcpy(job->path, path);
  mlt_run_name(job->name, context->config, path);
  return job;
}

static void free_progress(struct mlt_steps *progress) {
  if (progress)
    mlt_progress_clear(progress);
  free(progress);
}

static void free_run(struct mlt_run *run) {
  struct mlt_context *context = run->job->context;
  while (run->sources)
    mlt_source_free(run->sources);
  context->tags -= HASH_COUNT(run->series);
  MLT_CLEAR(run->series, mlt_series_free);
  mlt_job_samplers_clear(&run->job_samplers);
  mlt_dumps_clear(&run->dumps, context);
  if (run->progress != run->job->attempts)
    free_progress(run->progress);
  free(run);
}

static struct mlt_local_writer *local_writer(struct mlt_context *context,
                                             int64_t pid) {
  struct mlt_local_writer *writer;
  HASH_FIND(hh, context->local_writers, &pid, sizeof pid, writer);
  return writer;
}

static void forget_local_writer(struct mlt_job *job) {
  struct mlt_local_writer *writer = local_writer(job->context, job->local_pid);
  if (writer && writer->job == job) {
    HASH_DEL(job->context->local_writers, writer);
    free(writer);
  }
}

void mlt_job_free(struct mlt_job *job) {
  if (!job)
    return;
  mlt_checkpoints_free(job->checkpoints);
  job->checkpoints = NULL;
  struct mlt_run *run, *next;
  DL_FOREACH_SAFE (job->runs, run, next)
    free_run(run);
  free_progress(job->attempts);
  forget_local_writer(job);
  free(job);
}

struct mlt_run *mlt_job_run(struct mlt_job *job, const char *path,
                            bool is_attempt) {
  struct mlt_run *run;
  DL_FOREACH (job->runs, run)
    if (strcmp(run->path, path) == 0)
      return run;
  struct mlt_steps *progress =
      is_attempt && job->attempts ? job->attempts : calloc(1, sizeof *progress);
  if (is_attempt)
    job->attempts = progress;
  run = progress ? calloc(1, sizeof *run + strlen(path) + 1) : NULL;
  if (!run) {
    free(is_attempt ? NULL : progress);
    return NULL;
  }
  run->job = job;
  run->progress = progress;
  run->profile_s = NAN;
  stpcpy(run->path, path);
  if (strcmp(path, job->path) == 0) {
    memcpy(run->name, job->name, sizeof run->name);
  } else {
    mlt_run_name(run->name, job->context->config, path);
    run->is_evaluation =
        !is_attempt && mlt_tag_is_evaluation(mlt_str_base(mlt_str(path)).at);
  }
  DL_APPEND(job->runs, run);
  return run;
}

void mlt_job_set_trial(struct mlt_job *job, const struct mlt_trial *trial,
                       bool is_news) {
  job->is_verdict_news =
      trial->outcome == job->outcome ? job->is_verdict_news : is_news;
  job->outcome = trial->outcome;
  if (trial->reference_count || trial->best.metric)
    mlt_checkpoints_link(job, job->path, trial->references,
                         trial->reference_count, &trial->best);
}

/* Training over evaluation, then timed over timeless. */
static int standing_of(const struct mlt_run *run) {
  return 2 * !(run->is_evaluation || run->clock->is_evaluation) +
         !run->progress->is_timeless;
}

void mlt_job_consider_lead(struct mlt_job *job, struct mlt_run *run) {
  const struct mlt_run *lead = job->lead;
  if (!lead || lead->progress == run->progress ||
      standing_of(run) > standing_of(lead) ||
      (standing_of(run) == standing_of(lead) &&
       run->progress->ticks >
           lead->progress->ticks + lead->progress->ticks / 4))
    job->lead = run;
}

int64_t mlt_job_step(const struct mlt_job *job) {
  return job->lead ? job->lead->progress->step : MLT_NO_STEP;
}

bool mlt_job_is_real(const struct mlt_job *job) {
  for (const struct mlt_run *run = job->runs; run; run = run->next)
    if (run->is_real)
      return true;
  return false;
}

/* One process may train job after job, and only its latest can be stalled. */
static void note_local_writer(struct mlt_job *job,
                              const struct mlt_source *source) {
  struct mlt_context *context = job->context;
  if (!source->pid ||
      !mlt_config_is_local(context->config, mlt_str(source->host)))
    return;
  if (job->local_pid != source->pid)
    forget_local_writer(job);
  job->local_pid = source->pid;
  job->local_time = fmax(job->local_time, source->at.time);
  struct mlt_local_writer *writer = local_writer(context, source->pid);
  if (!writer) {
    if (!(writer = calloc(1, sizeof *writer)))
      return;
    writer->pid = source->pid;
    HASH_ADD(hh, context->local_writers, pid, sizeof writer->pid, writer);
    if (!MLT_ADDED(writer)) {
      free(writer);
      return;
    }
  }
  if (job->local_time >= writer->time) {
    writer->job = job;
    writer->time = job->local_time;
  }
}

bool mlt_job_has_moved_on(const struct mlt_job *job) {
  const struct mlt_local_writer *writer =
      local_writer(job->context, job->local_pid);
  return writer && writer->job != job && writer->time > job->local_time;
}

void mlt_job_note_progress(struct mlt_job *job, const struct mlt_source *source,
                           double age_s) {
  struct mlt_context *context = job->context;
  double now = context->now.mono;
  note_local_writer(job, source);
  if (source->is_history) {
    job->progressed = fmax(job->progressed, now - fmax(age_s, 0));
    return;
  }
  uint64_t restarts = job->lead ? job->lead->progress->restarts : 0;
  /* A new process shows by its header, before any step tells of a restart. */
  bool is_new_process = source->pid && !source->at.identity && job->writer &&
                        source->pid != job->writer->pid;
  bool was_away = job->was_away || is_new_process ||
                  restarts != job->restarts ||
                  fmax(job->excused, context->sighted_since) > job->progressed;
  if (was_away)
    job->restarted = now;
  else if (job->was_judged && now > job->progressed)
    mlt_gaps_add(&job->gaps, &context->config->alerts[MLT_ALERT_STALL],
                 now - job->progressed);
  job->has_restarted |= restarts != job->restarts;
  job->restarts = restarts;
  /* News is found within a poll, except that of a job which was retired. */
  double late_s = job->was_retired && !job->was_judged
                      ? fmin(fmax(age_s, 0),
                             MLT_RETIRED_STRIDE * context->config->interval_s)
                      : 0;
  job->progressed = fmax(job->progressed, now - late_s);
  job->active = now;
  job->has_progressed = job->may_page = true;
  job->has_moved_on = job->was_away = false;
}

void mlt_run_send(const struct mlt_run *run, struct mlt_traceback *traceback) {
  const struct mlt_output *output = run->job->context->output;
  const char *name = mlt_arena_text(traceback->arena, mlt_str(run->name));
  traceback->run = name ? name : "";
  traceback->id = mlt_hash_text(traceback->id + traceback->cause, run->name);
  if (output->traceback)
    output->traceback(output->context, run->job->name, run->path, traceback);
}
