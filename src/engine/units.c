/* A job's life: found, loaded, watched, retired, woken. A retired job keeps
 * only its files' stamps and marks, and is rebuilt by reading them again. */
#include "engine/tree.h"

#include <errno.h>
#include <math.h>

void mlt_unit_queue(struct mlt_unit *unit, struct mlt_unit **queue) {
  if (unit->queue)
    DL_DELETE2(*unit->queue, unit, queue_prev, queue_next);
  unit->queue = queue;
  if (queue)
    DL_APPEND2(*queue, unit, queue_prev, queue_next);
}

static void unload_item(struct mlt_item *item) {
  if (!item)
    return;
  /* A tailed file has its mark to tell old from new. */
  item->is_old |= item->source && !mlt_is_tailed(item);
  item->source = NULL;
  item->is_dirty = item->wants_visit = false;
  item->error = 0;
  mlt_item_reset(item);
}

void mlt_unit_unload(struct mlt_engine *engine, struct mlt_unit *unit,
                     const char *reason) {
  if (!unit->job)
    return;
  if (reason)
    mlt_job_end_alerts(unit->job, reason);
  else
    mlt_remember_alerts(engine, unit->job);
  mlt_job_free(unit->job);
  unit->job = NULL;
  engine->jobs--;
  mlt_unit_queue(unit, NULL);
  for (size_t i = 0; i < unit->members.len; i++) {
    struct mlt_dir *dir = unit->members.at[i];
    dir->run = NULL;
    unload_item(dir->history);
    for (size_t k = 0; k < dir->items.len; k++)
      unload_item(dir->items.at[k]);
  }
}

void mlt_unit_dissolve(struct mlt_engine *engine, struct mlt_unit *unit) {
  mlt_unit_unload(engine, unit, "the run is gone");
  for (size_t i = 0; i < unit->members.len; i++)
    unit->members.at[i]->unit = NULL;
  unit->top->headed = NULL;
  engine->has_changed = true;
  DL_DELETE(engine->units, unit);
  free(unit->members.at);
  free(unit->items.at);
  free(unit);
}

void mlt_unit_join(struct mlt_engine *engine, struct mlt_dir *dir,
                   struct mlt_dir *top) {
  if (!top->headed && (top->headed = calloc(1, sizeof *top->headed))) {
    top->headed->top = top;
    DL_APPEND(engine->units, top->headed);
  }
  struct mlt_unit *unit = top->headed;
  if (unit)
    unit->is_stale = true;
  if (unit && MLT_PUSH(unit->members, dir)) {
    dir->unit = unit;
    dir->phase = top->phase;
    return;
  }
  engine->has_changed = true;
  mlt_lacks_memory(&engine->context, dir->path);
}

void mlt_unit_leave(struct mlt_engine *engine, struct mlt_dir *dir) {
  struct mlt_unit *unit = dir->unit;
  if (!unit)
    return;
  mlt_unit_unload(engine, unit,
                  unit->members.len > 1 ? NULL : "the run is gone");
  size_t i = 0;
  while (unit->members.at[i] != dir)
    i++;
  unit->members.at[i] = unit->members.at[--unit->members.len];
  unit->items.len = unit->cursor = 0;
  unit->is_stale = engine->has_changed = true;
  dir->unit = NULL;
}

/* Takes a new stamp. `old` is left as it was before. */
static bool restamp(struct mlt_engine *engine, struct mlt_item *item,
                    struct mlt_file_stat *old) {
  struct mlt_time now = engine->context.now;
  struct mlt_file_stat file_stat;
  *old = item->file_stat;
  int status = mlt_root_stat(&engine->root, item->path, &file_stat);
  if (status == -ENOENT || status == -ENOTDIR)
    item->dir->is_unsettled = true;
  else if (status < 0)
    mlt_set_error(engine, item->path, &item->error, status);
  if (status < 0 || mlt_file_stat_equal(&file_stat, old))
    return false;
  item->changed =
      now.mono - (old->type ? 0 : fmax(now.wall - file_stat.modified, 0));
  item->file_stat = file_stat;
  if (file_stat.identity != old->identity || file_stat.size < old->size)
    item->is_given_up = false;
  return true;
}

bool mlt_item_check(struct mlt_engine *engine, struct mlt_item *item) {
  struct mlt_file_stat old;
  bool is_idle = item->file_stat.type && !item->error &&
                 engine->context.now.mono - item->changed > MLT_IDLE_S;
  if (is_idle && !mlt_is_due(engine, item->dir, MLT_SLOW_STRIDE))
    return false;
  bool has_changed = restamp(engine, item, &old);
  item->wants_visit |= has_changed || item->error;
  /* The stamp of a checkpoint's directory is cheap news; all else can wait. */
  return item->wants_visit &&
         (engine->poll >= item->next_visit ||
          (has_changed && item->format->framing == MLT_INSPECTED));
}

/* Ray recopies files unchanged, and the hook's heartbeat is no progress. */
static bool is_sign_of_life(const struct mlt_item *item,
                            const struct mlt_file_stat *old) {
  if (!old->type || item->format->role == MLT_JOINS_RUN ||
      item->format->framing == MLT_INSPECTED)
    return true;
  return mlt_is_tailed(item) && item->file_stat.size &&
         item->file_stat.size != old->size;
}

/* Looks at every file of a job that is not loaded. */
static bool should_load(struct mlt_engine *engine, struct mlt_unit *unit) {
  const struct mlt_context *context = &engine->context;
  double retire_s = context->config->retire_after_s;
  bool is_lively = !retire_s;
  unit->is_history = true;
  for (size_t i = 0; i < unit->items.len; i++) {
    struct mlt_item *item = unit->items.at[i];
    struct mlt_file_stat old;
    bool has_changed = restamp(engine, item, &old);
    bool is_news = has_changed && is_sign_of_life(item, &old);
    if (has_changed && !item->file_stat.size && old.type)
      item->file_stat = old; /* in the middle of being recopied */
    if (is_news && old.type && !mlt_is_tailed(item) && unit->is_retired)
      item->is_old = false;
    bool is_recent = context->now.mono - item->changed <= retire_s;
    is_lively |=
        item->file_stat.type && is_recent && (is_news || !unit->is_retired);
    is_lively |= item->error && !unit->is_retired;
    unit->is_history &= item->is_old;
  }
  return is_lively || (!unit->is_retired && mlt_is_remembered(engine, unit));
}

static void retire_unread(struct mlt_engine *engine, struct mlt_unit *unit) {
  for (size_t i = 0; !unit->is_retired && i < unit->items.len; i++)
    unit->items.at[i]->is_old = true;
  unit->is_retired = true;
  mlt_explain(engine, unit->top->path,
              "left: silent for longer than RetireAfter");
}

static void load(struct mlt_engine *engine, struct mlt_unit *unit) {
  struct mlt_context *context = &engine->context;
  bool is_full = engine->jobs >= context->config->max.runs;
  unit->was_retired |= unit->is_retired;
  unit->is_retired = false;
  if (is_full) {
    mlt_set_error(engine, unit->top->path, &unit->error, -MLT_ERUNS);
    mlt_note_hidden(engine, unit->top->path, MLT_ERUNS);
    return;
  }
  unit->error = 0;
  if (!(unit->job = mlt_job_create(context, unit->top->path))) {
    mlt_lacks_memory(&engine->context, unit->top->path);
    return;
  }
  engine->jobs++;
  unit->job->was_retired = unit->was_retired;
  unit->was_retired = false;
  mlt_recall_alerts(engine, unit->job);
  for (size_t i = 0; i < unit->items.len; i++)
    unit->items.at[i]->is_dirty = true;
  if (unit->top->parent && unit->top->parent->experiment)
    unit->top->parent->experiment->wants_visit = true;
  for (struct mlt_dir *dir = unit->top; dir && !dir->has_live_below;
       dir = dir->parent)
    dir->has_live_below = true;
}

void mlt_unit_watch(struct mlt_engine *engine, struct mlt_unit *unit) {
  bool has_new_items = unit->has_new_items;
  unit->has_new_items = false;
  if (!unit->is_ours || unit->is_stale ||
      (unit->is_retired && !has_new_items &&
       !mlt_is_due(engine, unit->top, MLT_RETIRED_STRIDE)) ||
      !mlt_proceed(engine))
    return;
  bool is_loaded = unit->job != NULL;
  if (!is_loaded && should_load(engine, unit))
    load(engine, unit);
  else if (!is_loaded)
    retire_unread(engine, unit);
  struct mlt_job *job = unit->job;
  if (!job)
    return;

  bool is_dirty = false;
  job->is_hidden = false;
  for (size_t i = 0; i < unit->items.len; i++) {
    struct mlt_item *item = unit->items.at[i];
    if (is_loaded && !item->is_dirty)
      item->is_dirty = mlt_item_check(engine, item) ||
                       (!item->source && !item->error && has_new_items);
    if (item->error)
      mlt_note_hidden(engine, item->path, item->error);
    job->is_hidden |=
        item->error || (item->dir->error && item->dir->error < MLT_EENTRIES);
    is_dirty |= item->is_dirty;
  }
  unit->cursor = 0;
  job->has_backlog = is_dirty;
  job->is_caught_up |= !is_dirty;
  if (is_dirty && !unit->queue)
    mlt_unit_queue(unit, job->is_caught_up ? &engine->news : &engine->backlogs);
}
