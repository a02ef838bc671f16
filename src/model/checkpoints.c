#include "model/job.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>

enum {
  MAX_CHECKPOINTS = 20000,
  MAX_AWAITED = 64, /* named by rows, and not found on disk */
  QUIET_S = 30,
};

static struct mlt_checkpoints *checkpoints_of(struct mlt_job *job) {
  if (!job->checkpoints &&
      (job->checkpoints = calloc(1, sizeof *job->checkpoints))) {
    job->checkpoints->next_unconfirmed = INFINITY;
    job->checkpoints->saved_time = -INFINITY;
    job->checkpoints->saved_step = MLT_NO_STEP;
  }
  if (!job->checkpoints)
    mlt_lacks_memory(job->context, job->path);
  return job->checkpoints;
}

static void free_checkpoint(struct mlt_checkpoint *checkpoint) {
  free(checkpoint->metrics.at);
  free(checkpoint);
}

/* Takes it off its source's list, or that of the awaited. */
static void unlist(struct mlt_checkpoints *checkpoints,
                   struct mlt_checkpoint *checkpoint) {
  if (checkpoint->source) {
    DL_DELETE(checkpoint->source->checkpoints, checkpoint);
  } else if (checkpoint->prev) {
    DL_DELETE(checkpoints->awaited, checkpoint);
    checkpoints->awaited_count--;
  }
  checkpoint->source = NULL;
  checkpoint->prev = checkpoint->next = NULL;
}

static void discard(struct mlt_checkpoints *checkpoints,
                    struct mlt_checkpoint *checkpoint) {
  if (checkpoint->source) {
    checkpoints->is_reviewed = false;
    checkpoints->kept.len = 0;
    checkpoints->latest = checkpoints->best_kept = checkpoints->unfinished =
        NULL;
  }
  checkpoints->is_indexed &= checkpoint->join == MLT_LOOKUP_NONE;
  unlist(checkpoints, checkpoint);
  HASH_DEL(checkpoints->all, checkpoint);
  free_checkpoint(checkpoint);
}

static struct mlt_checkpoint *checkpoint_at(struct mlt_job *job,
                                            const char *path) {
  struct mlt_checkpoints *checkpoints = checkpoints_of(job);
  if (!checkpoints)
    return NULL;
  struct mlt_checkpoint *checkpoint;
  size_t len = strlen(path);
  HASH_FIND(hh, checkpoints->all, path, len, checkpoint);
  if (checkpoint)
    return checkpoint;
  bool is_full = HASH_COUNT(checkpoints->all) == MAX_CHECKPOINTS;
  if (!is_full && (checkpoint = calloc(1, sizeof *checkpoint + len + 1))) {
    memcpy(checkpoint->path, path, len);
    checkpoint->step = checkpoint->row_step = MLT_NO_STEP;
    checkpoint->counted_time = NAN;
    HASH_ADD_KEYPTR(hh, checkpoints->all, checkpoint->path, len, checkpoint);
    if (MLT_ADDED(checkpoint))
      return checkpoint;
  }
  free(checkpoint);
  mlt_drop(job->context, &checkpoints->told_limit, job->path,
           is_full ? "over 20000 checkpoints; the rest are left out"
                   : "out of memory");
  return NULL;
}

static struct mlt_checkpoint *
checkpoint_in(struct mlt_job *job, const char *directory, const char *name) {
  char path[PATH_MAX];
  int len = snprintf(path, sizeof path, "%s%s%s", directory,
                     *directory ? "/" : "", name);
  return len < PATH_MAX ? checkpoint_at(job, path) : NULL;
}

bool mlt_checkpoint_is_whole(const struct mlt_checkpoints *checkpoints,
                             const struct mlt_checkpoint *checkpoint) {
  switch (checkpoint->source ? checkpoint->save.completeness : MLT_PARTIAL) {
  case MLT_COMPLETE:
    return true;
  case MLT_COMPLETE_IF_REFERENCED:
    return checkpoint->is_linked;
  case MLT_COMPLETE_IF_REFERENCED_OR_QUIET:
    return checkpoint->is_linked ||
           (checkpoint->is_quiet && !checkpoints->rows_name_saves);
  case MLT_COMPLETE_IF_QUIET:
    return checkpoint->is_quiet;
  default:
    return false;
  }
}

static void set_metrics(struct mlt_job *job, struct mlt_checkpoint *checkpoint,
                        const struct mlt_metric *metrics, size_t count) {
  checkpoint->metrics.len = 0;
  for (size_t i = 0; i < count; i++)
    mlt_checkpoint_set_metric(
        job, checkpoint,
        mlt_checkpoints_keep_name(job->checkpoints, metrics[i].name),
        metrics[i].value);
}

static struct mlt_preference
keep_preference(struct mlt_job *job, const struct mlt_preference *best) {
  struct mlt_preference kept = {
      mlt_checkpoints_keep_name(job->checkpoints, best->name),
      mlt_checkpoints_keep_name(job->checkpoints, best->metric),
      best->maximise};
  if (!kept.name != !best->name || !kept.metric != !best->metric)
    mlt_lacks_memory(job->context, job->path);
  return kept;
}

static void update(struct mlt_source *source, struct mlt_checkpoint *checkpoint,
                   const struct mlt_checkpoint_info *save) {
  struct mlt_job *job = source->run->job;
  struct mlt_checkpoints *checkpoints = job->checkpoints;
  struct mlt_time now = job->context->now;
  const struct mlt_checkpoint_info *old = &checkpoint->save;
  bool is_new = !checkpoint->source;
  if (is_new || old->time != save->time || old->bytes != save->bytes) {
    checkpoint->changed = now.mono;
    checkpoint->is_history = source->is_history;
    source->has_news |= !save->is_doubtful || save->completeness != MLT_PARTIAL;
  }
  if (!checkpoint->is_linked &&
      (is_new || old->lookup != save->lookup || old->step != save->step ||
       old->row_step != save->row_step ||
       (save->lookup == MLT_LOOKUP_TIME && old->time != save->time))) {
    checkpoint->save.time = save->time;
    checkpoint->step = save->step;
    mlt_checkpoint_want(job, checkpoint, save->lookup, save->row_step);
  }
  if (save->metrics)
    set_metrics(job, checkpoint, save->metrics, save->metric_count);

  unlist(checkpoints, checkpoint);
  checkpoint->source = source;
  DL_APPEND(source->checkpoints, checkpoint);
  checkpoint->save = *save;
  checkpoint->save.path = checkpoint->path;
  checkpoint->save.metrics = NULL;
  checkpoint->save.best = keep_preference(job, &save->best);
  checkpoint->inspected = now.mono;
  /* The storage's clock may be off, so ours decides too. */
  checkpoint->is_quiet =
      save->bytes > 0 &&
      (now.mono - checkpoint->changed >= QUIET_S ||
       (checkpoint->is_history && now.wall - save->time >= QUIET_S));
  checkpoint->is_current = true;
  source->is_unsettled |= !mlt_checkpoint_is_whole(checkpoints, checkpoint);
  source->is_recognised = true;
  checkpoints->is_reviewed = false;
}

void mlt_checkpoints_set(struct mlt_source *source,
                         const struct mlt_checkpoint_info *saves,
                         size_t count) {
  struct mlt_job *job = source->run->job;
  struct mlt_checkpoint *checkpoint, *next;
  source->is_unsettled = false;
  if (!job->checkpoints && !count)
    return;
  DL_FOREACH (source->checkpoints, checkpoint)
    checkpoint->is_current = false;
  for (size_t i = 0; i < count; i++)
    if ((checkpoint = checkpoint_at(job, saves[i].path)))
      update(source, checkpoint, &saves[i]);
  DL_FOREACH_SAFE (source->checkpoints, checkpoint, next)
    if (!checkpoint->is_current)
      discard(job->checkpoints, checkpoint);
}

void mlt_checkpoints_link(struct mlt_job *job, const char *directory,
                          const struct mlt_reference *links, size_t count,
                          const struct mlt_preference *best) {
  struct mlt_checkpoints *checkpoints = checkpoints_of(job);
  if (!checkpoints)
    return;
  checkpoints->best = keep_preference(job, best);
  checkpoints->is_reviewed = false;
  checkpoints->link_round++;
  for (size_t i = 0; i < count; i++) {
    const struct mlt_reference *link = &links[i];
    struct mlt_checkpoint *checkpoint =
        checkpoint_in(job, directory, link->name);
    if (!checkpoint || checkpoint->is_linked_by_row)
      continue;
    if (link->metrics)
      set_metrics(job, checkpoint, link->metrics, link->metric_count);
    else if (!checkpoint->is_linked || checkpoint->step != link->step)
      mlt_checkpoint_want(job, checkpoint, MLT_LOOKUP_STEP, link->step);
    checkpoint->step = link->step;
    checkpoint->is_linked = true;
    checkpoint->link_round = checkpoints->link_round;
  }
  struct mlt_checkpoint *checkpoint, *next;
  HASH_ITER (hh, checkpoints->all, checkpoint, next)
    if (!checkpoint->source && !checkpoint->is_linked_by_row &&
        checkpoint->link_round != checkpoints->link_round)
      discard(checkpoints, checkpoint);
}

struct mlt_checkpoint *
mlt_checkpoints_link_row(struct mlt_run *run, const char *name, int64_t step) {
  struct mlt_checkpoints *checkpoints = checkpoints_of(run->job);
  if (!checkpoints)
    return NULL;
  checkpoints->is_reviewed &= checkpoints->rows_name_saves && !name;
  checkpoints->rows_name_saves = true;
  if (name && checkpoints->awaited_count == MAX_AWAITED)
    discard(checkpoints, checkpoints->awaited);
  struct mlt_checkpoint *checkpoint =
      name ? checkpoint_in(run->job, run->path, name) : NULL;
  if (!checkpoint)
    return NULL;
  if (!checkpoint->prev) {
    DL_APPEND(checkpoints->awaited, checkpoint);
    checkpoints->awaited_count++;
  }
  mlt_checkpoint_want(run->job, checkpoint, MLT_LOOKUP_NONE, step);
  checkpoint->step = step;
  checkpoint->is_linked = checkpoint->is_linked_by_row = true;
  return checkpoint;
}

void mlt_checkpoints_free(struct mlt_checkpoints *checkpoints) {
  if (!checkpoints)
    return;
  MLT_CLEAR(checkpoints->all, free_checkpoint);
  mlt_checkpoints_forget_names(checkpoints);
  mlt_sampler_free(checkpoints->sampler);
  free(checkpoints->index.at);
  free(checkpoints->kept.at);
  free(checkpoints);
}
