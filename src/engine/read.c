/* Shares the reading among the jobs that have news, a slice each in turn. */
#include "engine/tree.h"
#include "model/source.h"

enum {
  SLICE_BYTES = 2 << 20,
  PACED_SLICE_BYTES = 32 << 10, /* every point in it waits for collectd */
  NEWS_PER_BACKLOG = 64,
  VISIT_BYTES = 4096, /* what opening a file counts as */
  MAX_REPLAY_BYTES = 64 << 20,
  KEPT_BUFFER_BYTES = 1 << 20,
};

static struct mlt_source *source_of(struct mlt_unit *unit,
                                    struct mlt_item *item) {
  struct mlt_dir *dir = item->dir;
  if (item->source)
    return item->source;
  if (!dir->run)
    dir->run = mlt_job_run(unit->job, dir->path,
                           mlt_dir_is_attempt(dir) && dir != unit->top);
  if (dir->run)
    item->source = mlt_source_create(dir->run, &item->delivered, item->is_old);
  if (item->source && item->format->writer_in_name) {
    struct mlt_writer writer =
        item->format->writer_in_name(mlt_str(item->name));
    mlt_source_set_writer(item->source, &writer);
  }
  return item->source;
}

/* Ray's event files repeat its results. It makes result.json, empty, first. */
static const struct mlt_item *repeated_by(const struct mlt_item *events) {
  const struct mlt_dir *dir = events->dir;
  for (size_t i = 0; events->format->is_events && i < dir->items.len; i++) {
    const struct mlt_item *item = dir->items.at[i];
    if (item->format->repeats_in_events && item->source &&
        (item->source->is_recognised ||
         (item->file_stat.size == 0 &&
          !events->format->writer_in_name(mlt_str(events->name)).pid)))
      return item;
  }
  return NULL;
}

static void read_item(struct mlt_engine *engine, struct mlt_unit *unit,
                      struct mlt_item *item, int64_t *budget) {
  const struct mlt_item *original = repeated_by(item);
  struct mlt_item *history =
      item->format->is_cumulative ? item->dir->history : NULL;
  item->is_dirty = item->wants_visit = false;
  if (original)
    mlt_explain(engine, item->path, "left: it repeats %s", original->name);
  if (original || item->is_given_up)
    return;
  if (!source_of(unit, item) || (history && !source_of(unit, history))) {
    item->wants_visit = true;
    mlt_lacks_memory(&engine->context, item->path);
    return;
  }
  *budget -= VISIT_BYTES;
  if (history) {
    history->source->is_history = item->source->is_history;
    history->source->modified = item->file_stat.modified;
    history->source->owner = item->file_stat.owner;
  }
  int status = mlt_visit(engine, item, &item->source->observer, budget);
  if (status == MLT_VISIT_REBUILD) {
    mlt_unit_unload(engine, unit, NULL);
    return;
  }
  bool is_at_end = status != MLT_TAIL_MORE && status != MLT_VISIT_FAILED;
  item->is_dirty = status == MLT_TAIL_MORE;
  item->wants_visit = status == MLT_TAIL_WAITING ||
                      status == MLT_VISIT_FAILED || item->source->is_unsettled;
  item->is_old &= !is_at_end;
  mlt_source_rest(item->source, is_at_end);
  if (history)
    mlt_source_rest(history->source, true);
}

/* A checkpoint came after its step's points had passed: read them again. */
static bool replay(struct mlt_unit *unit) {
  struct mlt_checkpoints *checkpoints = unit->job->checkpoints;
  if (!checkpoints || !checkpoints->wants_replay)
    return false;
  checkpoints->wants_replay = false;
  uint64_t bytes = 0;
  for (size_t i = 0; i < unit->items.len; i++)
    if (!unit->items.at[i]->format->is_one_of_set)
      bytes += unit->items.at[i]->tail.offset;
  for (size_t i = 0; bytes <= MAX_REPLAY_BYTES && i < unit->items.len; i++) {
    struct mlt_item *item = unit->items.at[i];
    if (!item->tail.offset || item->format->is_one_of_set)
      continue;
    mlt_item_reset(item);
    mlt_source_rewind(item->source);
    item->is_dirty = true;
    unit->cursor = 0;
  }
  return unit->cursor == 0 && unit->items.len;
}

/* True if the job has more to read. */
static bool read_slice(struct mlt_engine *engine, struct mlt_unit *unit,
                       int64_t *budget) {
  while (unit->cursor < unit->items.len || replay(unit)) {
    struct mlt_item *item = unit->items.at[unit->cursor];
    if (item->is_dirty && (*budget <= 0 || !mlt_proceed(engine)))
      return true;
    if (item->is_dirty)
      read_item(engine, unit, item, budget);
    if (!unit->job)
      return false;
    unit->cursor += !item->is_dirty;
  }
  unit->job->has_backlog = false;
  unit->job->is_caught_up = !unit->is_stale || unit->job->is_caught_up;
  return false;
}

struct experiment {
  struct mlt_observer observer;
  struct mlt_dir *dir;
};

static void on_trial(struct mlt_observer *observer,
                     const struct mlt_trial *trial) {
  const struct mlt_dir *dir =
      mlt_dir_child(((struct experiment *)observer)->dir, trial->directory);
  struct mlt_job *job = dir && dir->headed ? dir->headed->job : NULL;
  if (job)
    mlt_job_set_trial(job, trial,
                      job->outcome != MLT_OUTCOME_NONE || job->has_progressed ||
                          !(dir->headed->is_history || job->was_retired));
}

/* An experiment's state belongs to no job, and is read for its live trials. */
static void read_experiment(struct mlt_engine *engine, struct mlt_dir *dir,
                            int64_t *budget) {
  struct experiment experiment = {{.trial = on_trial}, dir};
  struct mlt_item *item = dir->experiment;
  if (dir->has_live_below && mlt_item_check(engine, item))
    item->wants_visit =
        mlt_visit(engine, item, &experiment.observer, budget) != MLT_TAIL_END;
}

static bool has_work(const struct mlt_engine *engine) {
  return engine->news || engine->backlogs || engine->experiments.len;
}

bool mlt_engine_read(struct mlt_engine *engine, struct mlt_time now,
                     int64_t budget) {
  if (!has_work(engine))
    return false;
  engine->context.now = now;
  bool is_open = mlt_root_open(&engine->root, engine->root_path) == 0;
  while (is_open && engine->experiments.len && budget > 0 &&
         mlt_proceed(engine))
    read_experiment(engine, engine->experiments.at[--engine->experiments.len],
                    &budget);
  while (is_open && (engine->news || engine->backlogs) && budget > 0 &&
         mlt_proceed(engine)) {
    /* A live job's few new points go first, but not for ever. */
    bool is_backlogs_turn =
        engine->backlogs &&
        (!engine->news || ++engine->turn % NEWS_PER_BACKLOG == 0);
    struct mlt_unit *unit = is_backlogs_turn ? engine->backlogs : engine->news;
    mlt_unit_queue(unit, NULL);
    int64_t slice =
        engine->context.config->all_points ? PACED_SLICE_BYTES : SLICE_BYTES;
    int64_t left = slice = MLT_MIN(slice, budget);
    if (read_slice(engine, unit, &left))
      mlt_unit_queue(unit, &engine->backlogs);
    budget -= MLT_MAX(slice - left, 1);
  }
  mlt_root_close(&engine->root);
  mlt_arena_reset(engine->scratch);
  if (engine->buffer.capacity > KEPT_BUFFER_BYTES) {
    free(engine->buffer.at);
    engine->buffer = (mlt_buffer){0};
  }
  return is_open && has_work(engine);
}
