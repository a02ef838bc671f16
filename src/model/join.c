/* Ties points to the checkpoints that want them. */
#include "model/job.h"
#include "stats/tags.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>

enum { MAX_NAMES = 32768, MAX_NAME_BYTES = 1024, MAX_METRICS = 512 };

struct mlt_metric_name {
  UT_hash_handle hh;
  char text[];
};

const char *mlt_checkpoints_keep_name(struct mlt_checkpoints *checkpoints,
                                      const char *text) {
  size_t len = text ? strlen(text) : 0;
  if (!text || len >= MAX_NAME_BYTES)
    return NULL;
  struct mlt_metric_name *name;
  HASH_FIND(hh, checkpoints->names, text, len, name);
  if (name)
    return name->text;
  if (HASH_COUNT(checkpoints->names) == MAX_NAMES ||
      !(name = malloc(sizeof *name + len + 1)))
    return NULL;
  memcpy(name->text, text, len + 1);
  HASH_ADD_KEYPTR(hh, checkpoints->names, name->text, len, name);
  if (MLT_ADDED(name))
    return name->text;
  free(name);
  return NULL;
}

void mlt_checkpoints_forget_names(struct mlt_checkpoints *checkpoints) {
  MLT_CLEAR(checkpoints->names, free);
}

bool mlt_metric_decides_best(const struct mlt_config *config,
                             const char *name) {
  for (size_t i = 0; i < config->best_metrics.len; i++)
    if (strcmp(config->best_metrics.at[i].name, name) == 0)
      return true;
  return mlt_tag_is_validation_loss(name);
}

void mlt_checkpoint_set_metric(struct mlt_job *job,
                               struct mlt_checkpoint *checkpoint,
                               const char *name, double value) {
  job->checkpoints->is_reviewed = false;
  size_t len = checkpoint->metrics.len;
  for (size_t i = 0; i < len; i++) {
    if (checkpoint->metrics.at[i].name == name) {
      checkpoint->metrics.at[i].value = value; /* the last row wins */
      return;
    }
  }
  if (!name || len >= 2 * (size_t)MAX_METRICS ||
      (len >= MAX_METRICS &&
       !mlt_metric_decides_best(job->context->config, name)) ||
      !MLT_PUSH(checkpoint->metrics, (struct mlt_metric){name, value}))
    mlt_drop(job->context, &job->checkpoints->told_limit, checkpoint->path,
             "too many metrics for a checkpoint; the rest are left out");
}

/* A sub-run's tags go by their path within the job. Keras's go by the names
 * that its own logs have: loss and val_loss. */
static void capture(struct mlt_run *run, struct mlt_series *series,
                    struct mlt_checkpoint *checkpoint, double value) {
  struct mlt_job *job = run->job;
  const char *within = run->path + strlen(job->path), *name = series->metric;
  char text[PATH_MAX + MAX_NAME_BYTES];
  within += *within == '/';
  if (checkpoint->join == MLT_LOOKUP_EPOCH) {
    if (!mlt_str_starts(mlt_series_tag(series), "epoch_"))
      return;
    snprintf(text, sizeof text, "%s%s", run->is_evaluation ? "val_" : "",
             series->tag + strlen("epoch_"));
    name = mlt_checkpoints_keep_name(job->checkpoints, text);
  } else if (!name) {
    snprintf(text, sizeof text, "%s%s%s", within, *within ? "/" : "",
             series->tag);
    name = series->metric = mlt_checkpoints_keep_name(job->checkpoints, text);
  }
  mlt_checkpoint_set_metric(job, checkpoint, name, value);
}

static int by_row_step(const void *a, const void *b) {
  return MLT_ORDER((*(struct mlt_checkpoint *const *)a)->row_step,
                   (*(struct mlt_checkpoint *const *)b)->row_step);
}

static void find_step(struct mlt_checkpoints *checkpoints, int64_t step) {
  if (!checkpoints->is_indexed) {
    checkpoints->index.len = 0;
    checkpoints->is_indexed = true;
    MLT_EACH (checkpoint, checkpoints->all)
      if (checkpoint->join != MLT_LOOKUP_NONE)
        checkpoints->is_indexed &= MLT_PUSH(checkpoints->index, checkpoint);
    MLT_SORT(checkpoints->index, by_row_step);
  }
  size_t low = 0, high = checkpoints->index.len;
  while (low < high) {
    size_t middle = (low + high) / 2;
    if (checkpoints->index.at[middle]->row_step < step)
      low = middle + 1;
    else
      high = middle;
  }
  checkpoints->last_step = step;
  checkpoints->last_found = low;
}

void mlt_checkpoints_join(struct mlt_source *source, struct mlt_series *series,
                          const struct mlt_value *value) {
  struct mlt_checkpoints *checkpoints = source->run->job->checkpoints;
  if (source->saved)
    capture(source->run, series, source->saved, value->number);
  if (!checkpoints->is_indexed || checkpoints->last_step != value->step)
    find_step(checkpoints, value->step);
  if (!checkpoints->is_indexed)
    mlt_lacks_memory(source->run->job->context, source->run->path);
  for (size_t i = checkpoints->last_found;
       i < checkpoints->index.len &&
       checkpoints->index.at[i]->row_step == value->step;
       i++)
    capture(source->run, series, checkpoints->index.at[i], value->number);
}

static void backfill(struct mlt_run *run, struct mlt_series *series,
                     struct mlt_checkpoint *checkpoint) {
  size_t kept = (size_t)MLT_MIN(series->points, (uint64_t)MLT_RECENT_POINTS);
  for (size_t back = 0; back < kept; back++) {
    size_t slot = mlt_series_slot(series, back);
    if (series->recent[slot].step == checkpoint->row_step)
      capture(run, series, checkpoint, series->recent[slot].value);
    if (series->recent[slot].step <= checkpoint->row_step)
      return;
  }
  if (series->points > kept &&
      (checkpoint->join != MLT_LOOKUP_EPOCH ||
       mlt_str_starts(mlt_series_tag(series), "epoch_")))
    run->job->checkpoints->wants_replay = true;
}

void mlt_checkpoint_want(struct mlt_job *job, struct mlt_checkpoint *checkpoint,
                         enum mlt_lookup join, int64_t row_step) {
  struct mlt_checkpoints *checkpoints = job->checkpoints;
  if (join != MLT_LOOKUP_NONE || checkpoint->join != MLT_LOOKUP_NONE)
    checkpoints->is_indexed = false;
  checkpoints->is_reviewed = false;
  checkpoint->join = join;
  checkpoint->row_step = row_step;
  checkpoint->metrics.len = 0;
  if (join == MLT_LOOKUP_TIME)
    checkpoints->next_unconfirmed =
        fmin(checkpoints->next_unconfirmed, checkpoint->save.time);
  /* A number below the job's step is probably a count: no replay for that. */
  bool wanted_replay = checkpoints->wants_replay;
  for (struct mlt_run *run = job->runs;
       run && join != MLT_LOOKUP_NONE && row_step != MLT_NO_STEP;
       run = run->next)
    MLT_EACH (series, run->series)
      backfill(run, series, checkpoint);
  if (join == MLT_LOOKUP_TIME)
    checkpoints->wants_replay = wanted_replay;
}

/* The number in a name is the step if it lies between the steps logged around
 * the save. The one just after is not enough: a count of saves is that too,
 * where a job logs and saves once an epoch. */
static bool is_step(int64_t number, int64_t before, int64_t after) {
  return number != MLT_NO_STEP && number >= before && number <= after &&
         (number == before || number - 1 != before || after > number);
}

void mlt_checkpoints_tick(struct mlt_job *job,
                          const struct mlt_step_update *tick) {
  struct mlt_checkpoints *checkpoints = job->checkpoints;
  if (!(tick->time > checkpoints->next_unconfirmed))
    return;
  checkpoints->next_unconfirmed = INFINITY;
  MLT_EACH (checkpoint, checkpoints->all) {
    double time = checkpoint->save.time;
    if (checkpoint->join != MLT_LOOKUP_TIME)
      continue;
    if (time >= tick->time) {
      checkpoints->next_unconfirmed = fmin(checkpoints->next_unconfirmed, time);
      continue;
    }
    bool is_between =
        tick->time_before <= time && tick->step > tick->step_before;
    /* Across a restart, the last step before it is all that there is. */
    int64_t before = is_between ? tick->step_before : tick->run_step;
    int64_t after = is_between ? tick->step : INT64_MAX;
    if ((is_between || tick->run_time <= time) &&
        is_step(checkpoint->step, before, after)) {
      checkpoint->join = MLT_LOOKUP_STEP;
      checkpoints->is_reviewed = false;
      continue;
    }
    /* Where every step is logged, the metrics are known without the step. */
    checkpoint->step = MLT_NO_STEP;
    bool is_tight = is_between && after - 1 == before;
    mlt_checkpoint_want(job, checkpoint,
                        is_tight ? MLT_LOOKUP_STEP : MLT_LOOKUP_NONE,
                        is_tight ? before : MLT_NO_STEP);
  }
}

/* True unless its step still awaits a confirmation that it lacks so far. */
static bool is_confirmed(const struct mlt_job *job,
                         const struct mlt_checkpoint *checkpoint) {
  if (checkpoint->join == MLT_LOOKUP_EPOCH)
    return checkpoint->metrics.len > 0;
  if (checkpoint->join != MLT_LOOKUP_TIME)
    return true;
  int64_t step = mlt_job_step(job);
  return step != MLT_NO_STEP && checkpoint->step != MLT_NO_STEP &&
         job->lead->progress->time <= checkpoint->save.time &&
         is_step(checkpoint->step, step, checkpoint->step);
}

int64_t mlt_checkpoint_step(const struct mlt_job *job,
                            const struct mlt_checkpoint *checkpoint) {
  return is_confirmed(job, checkpoint) ? checkpoint->step : MLT_NO_STEP;
}

size_t mlt_checkpoint_metric_count(const struct mlt_job *job,
                                   const struct mlt_checkpoint *checkpoint) {
  return is_confirmed(job, checkpoint) ? checkpoint->metrics.len : 0;
}

const double *mlt_checkpoint_metric(const struct mlt_job *job,
                                    const struct mlt_checkpoint *checkpoint,
                                    const char *name) {
  size_t count = mlt_checkpoint_metric_count(job, checkpoint);
  for (size_t i = 0; i < count; i++)
    if (strcmp(checkpoint->metrics.at[i].name, name) == 0)
      return &checkpoint->metrics.at[i].value;
  return NULL;
}
