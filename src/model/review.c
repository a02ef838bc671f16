/* Sums up a job's checkpoints. */
#include "model/job.h"
#include "stats/tags.h"

#include <math.h>

/* Files written this close together are one save, or one copy of many. */
#define SAME_MOMENT_S 2.0

static const char *name_of(const struct mlt_checkpoint *checkpoint) {
  return mlt_str_base(mlt_str(checkpoint->path)).at;
}

/* Those with no step go first, and aliases after their originals. */
static int by_step(const void *a, const void *b) {
  const struct mlt_checkpoint *x = *(struct mlt_checkpoint *const *)a;
  const struct mlt_checkpoint *y = *(struct mlt_checkpoint *const *)b;
  if (x->step != y->step)
    return MLT_ORDER(x->step, y->step);
  return x->save.is_alias != y->save.is_alias
             ? x->save.is_alias - y->save.is_alias
             : strverscmp(x->path, y->path);
}

static int by_time(const void *a, const void *b) {
  double x = (*(struct mlt_checkpoint *const *)a)->save.time;
  double y = (*(struct mlt_checkpoint *const *)b)->save.time;
  return x != y ? MLT_ORDER(x, y) : by_step(a, b);
}

static void count_save(struct mlt_job *job, struct mlt_checkpoint *checkpoint) {
  struct mlt_checkpoints *checkpoints = job->checkpoints;
  const struct mlt_context *context = job->context;
  double interval_s = checkpoint->save.time - checkpoints->saved_time;
  checkpoint->counted_time = checkpoint->save.time;
  if (!(interval_s > 0) && checkpoint->is_history)
    return;
  int64_t step = checkpoint->join == MLT_LOOKUP_EPOCH
                     ? MLT_NO_STEP
                     : mlt_checkpoint_step(job, checkpoint);
  if (step == MLT_NO_STEP && !checkpoint->is_history)
    step = mlt_job_step(job);
  bool has_steps =
      step != MLT_NO_STEP && checkpoints->saved_step != MLT_NO_STEP;
  if (interval_s > 0 && isfinite(interval_s) &&
      (has_steps ? step != checkpoints->saved_step
                 : interval_s > SAME_MOMENT_S)) {
    size_t slot = checkpoints->interval_count++ % MLT_SAVE_INTERVALS;
    checkpoints->intervals_s[slot] = interval_s;
    checkpoints->interval_steps[slot] =
        has_steps ? (double)step - (double)checkpoints->saved_step : 0;
    if (!mlt_sampler_add(&checkpoints->sampler,
                         &context->config->samplers.at[MLT_SAMPLER_CHECKPOINT],
                         interval_s))
      mlt_lacks_memory(job->context, job->path);
  }
  checkpoints->saved_time = checkpoint->save.time;
  checkpoints->saved_step = step;
  checkpoints->saved = context->now.mono -
                       (checkpoint->is_history
                            ? fmax(context->now.wall - checkpoint->save.time, 0)
                            : 0);
}

static void list_kept(struct mlt_job *job) {
  struct mlt_checkpoints *checkpoints = job->checkpoints;
  __typeof__(checkpoints->kept) *kept = &checkpoints->kept;
  kept->len = 0;
  MLT_EACH (checkpoint, checkpoints->all) {
    checkpoint->is_kept = false;
    if (mlt_checkpoint_is_whole(checkpoints, checkpoint))
      checkpoints->is_reviewed &= MLT_PUSH(*kept, checkpoint);
  }
  if (!checkpoints->is_reviewed)
    mlt_lacks_memory(job->context, job->path);
  MLT_SORT(*kept, by_time);
  for (size_t i = 0; i < kept->len; i++)
    if (kept->at[i]->counted_time != kept->at[i]->save.time)
      count_save(job, kept->at[i]);
  double newest = kept->len ? kept->at[kept->len - 1]->save.time : 0;

  MLT_SORT(*kept, by_step);
  size_t len = 0;
  checkpoints->kept_bytes = 0;
  checkpoints->latest = NULL;
  for (size_t i = 0; i < kept->len; i++) {
    struct mlt_checkpoint *checkpoint = kept->at[i];
    if (!checkpoint->save.is_alias || !len || checkpoint->step == MLT_NO_STEP ||
        kept->at[len - 1]->step != checkpoint->step) {
      checkpoint->is_kept = true;
      checkpoints->kept_bytes += checkpoint->save.bytes;
      kept->at[len++] = checkpoint;
    }
    /* By time, since a higher step may be left from an abandoned attempt. */
    if (checkpoint->save.time >= newest - SAME_MOMENT_S)
      checkpoints->latest = kept->at[len - 1];
  }
  kept->len = len;
}

bool mlt_checkpoint_is_unfinished(const struct mlt_checkpoints *checkpoints,
                                  const struct mlt_checkpoint *checkpoint) {
  return checkpoint->source &&
         !mlt_checkpoint_is_whole(checkpoints, checkpoint) &&
         (checkpoints->latest || !checkpoint->save.is_doubtful);
}

static void find_unfinished(struct mlt_checkpoints *checkpoints) {
  const struct mlt_checkpoint *newest = checkpoints->latest;
  checkpoints->unfinished = NULL;
  MLT_EACH (checkpoint, checkpoints->all)
    if (mlt_checkpoint_is_unfinished(checkpoints, checkpoint) &&
        (!newest || checkpoint->save.time >= newest->save.time))
      checkpoints->unfinished = newest = checkpoint;
}

const struct mlt_checkpoint *mlt_checkpoints_best_by(const struct mlt_job *job,
                                                     const char *metric,
                                                     bool maximise) {
  const struct mlt_checkpoint *best = NULL;
  double best_value = 0;
  for (size_t i = 0; i < job->checkpoints->kept.len; i++) {
    const struct mlt_checkpoint *checkpoint = job->checkpoints->kept.at[i];
    const double *value = mlt_checkpoint_metric(job, checkpoint, metric);
    if (value && !isnan(*value) &&
        (!best || (maximise ? *value > best_value : *value < best_value))) {
      best = checkpoint;
      best_value = *value;
    }
  }
  return best;
}

static bool has_metric(const struct mlt_job *job, const char *metric) {
  for (size_t i = 0; i < job->checkpoints->kept.len; i++)
    if (mlt_checkpoint_metric(job, job->checkpoints->kept.at[i], metric))
      return true;
  return false;
}

static const char *validation_loss(const struct mlt_checkpoints *checkpoints) {
  for (size_t i = checkpoints->kept.len; i-- > 0;) {
    const struct mlt_checkpoint *checkpoint = checkpoints->kept.at[i];
    for (size_t k = 0; k < checkpoint->metrics.len; k++)
      if (mlt_tag_is_validation_loss(checkpoint->metrics.at[k].name))
        return checkpoint->metrics.at[k].name;
  }
  return NULL;
}

static const struct mlt_checkpoint *
preferred(const struct mlt_job *job, const struct mlt_preference *best) {
  const struct mlt_checkpoints *checkpoints = job->checkpoints;
  if (!best->name)
    return best->metric
               ? mlt_checkpoints_best_by(job, best->metric, best->maximise)
               : NULL;
  const char *metric =
      best->metric ? best->metric : validation_loss(checkpoints);
  for (size_t i = 0; i < checkpoints->kept.len; i++) {
    const struct mlt_checkpoint *checkpoint = checkpoints->kept.at[i];
    if (strcmp(name_of(checkpoint), best->name) != 0)
      continue;
    const double *value =
        metric ? mlt_checkpoint_metric(job, checkpoint, metric) : NULL;
    return value && isnan(*value) ? NULL : checkpoint;
  }
  return NULL;
}

static const struct mlt_checkpoint *find_best(const struct mlt_job *job) {
  const struct mlt_checkpoints *checkpoints = job->checkpoints;
  const struct mlt_config *config = job->context->config;
  for (size_t i = 0; i < config->best_metrics.len; i++) {
    const struct mlt_best_metric *metric = &config->best_metrics.at[i];
    if (has_metric(job, metric->name))
      return mlt_checkpoints_best_by(job, metric->name, metric->maximise);
  }
  const struct mlt_checkpoint *best = preferred(job, &checkpoints->best);
  if (!best && checkpoints->latest)
    best = preferred(job, &checkpoints->latest->save.best);
  const char *loss = best ? NULL : validation_loss(checkpoints);
  return loss ? mlt_checkpoints_best_by(job, loss, false) : best;
}

void mlt_checkpoints_review(struct mlt_job *job) {
  struct mlt_checkpoints *checkpoints = job->checkpoints;
  if (!checkpoints ||
      (checkpoints->is_reviewed && isinf(checkpoints->next_unconfirmed)))
    return;
  checkpoints->is_reviewed = true;
  list_kept(job);
  find_unfinished(checkpoints);
  checkpoints->best_kept = find_best(job);
  struct mlt_run *run = checkpoints->latest || checkpoints->unfinished
                            ? mlt_job_run(job, job->path, false)
                            : NULL;
  if (run)
    run->is_real = true;
}

double mlt_checkpoints_unsaved_steps(const struct mlt_job *job) {
  const struct mlt_checkpoint *latest = job->checkpoints->latest;
  int64_t step = mlt_job_step(job), saved = mlt_checkpoint_step(job, latest);
  if (latest->join == MLT_LOOKUP_STEP)
    saved = latest->row_step;
  if (latest->join == MLT_LOOKUP_EPOCH && job->lead) { /* then count epochs */
    struct mlt_series *epochs;
    HASH_FIND_STR(job->lead->series, "epoch_loss", epochs);
    step = epochs ? epochs->track.step : MLT_NO_STEP;
  }
  return step == MLT_NO_STEP || saved == MLT_NO_STEP
             ? NAN
             : fmax((double)step - (double)saved, 0);
}
