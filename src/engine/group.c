/* Which directories make one job, and whether it is this collector's. Only
 * names decide, so collectors agree without opening each other's files. */
#include "engine/tree.h"

#include <fnmatch.h>
#include <math.h>

enum { MAX_CLIMB = 2 }; /* from a checkpoint or sub-run up to its run */

static const char *const logs[] = {"logs", "log", "tb", "tensorboard",
                                   "summaries"};

static bool has_role(const struct mlt_dir *dir, enum mlt_role role) {
  for (size_t i = 0; dir && i < dir->items.len; i++)
    if (dir->items.at[i]->format->role == role)
      return true;
  return false;
}

static bool is_run(const struct mlt_dir *dir) {
  return has_role(dir, MLT_MAKES_RUN);
}

static bool has_train_run(const struct mlt_dir *dir) {
  return is_run(mlt_dir_child(dir, "train"));
}

/* NULL at the top of what the Directory matches. */
static struct mlt_dir *above(const struct mlt_engine *engine,
                             const struct mlt_dir *dir) {
  return dir && dir->depth > engine->pattern.len ? dir->parent : NULL;
}

static struct mlt_writer writer_of(const struct mlt_item *item) {
  return item->format->writer_in_name
             ? item->format->writer_in_name(mlt_str(item->name))
             : (struct mlt_writer){mlt_str(""), 0, NAN};
}

/* add_scalars and add_hparams write sub-runs from the run's own process. */
static bool shares_writer(const struct mlt_dir *run,
                          const struct mlt_dir *sub) {
  const struct mlt_item *item = sub->items.at[0];
  struct mlt_writer writer = writer_of(item);
  for (size_t i = 0; item->format->is_events && i < run->items.len; i++) {
    struct mlt_writer other = writer_of(run->items.at[i]);
    if (run->items.at[i]->format->is_events && other.pid == writer.pid &&
        other.since <= writer.since && mlt_str_equal(other.host, writer.host))
      return true;
  }
  return false;
}

/* OUTPUT/runs/MonDD_HH-MM-SS_HOST. PyTorch names unrelated jobs in the same
 * way, so it takes a trainer's files in OUTPUT to tell. */
bool mlt_dir_is_attempt(const struct mlt_dir *dir) {
  return dir->depth >= 2 && dir->parent->parent->history &&
         strcmp(dir->parent->name, "runs") == 0 &&
         fnmatch("???[0-9][0-9]_?[0-9]-?[0-9]-??_*", dir->name, 0) == 0;
}

static struct mlt_dir *top_of_run(const struct mlt_engine *engine,
                                  struct mlt_dir *dir) {
  struct mlt_dir *parent = above(engine, dir);
  const char *name = dir->name;
  if (!parent)
    return dir;
  if (!strcmp(name, "train") || !strcmp(name, "validation"))
    return parent;
  if ((!strcmp(name, "eval") || !strcmp(name, "val") ||
       !strcmp(name, "valid") || !strcmp(name, "test")) &&
      (is_run(parent) || has_train_run(parent)))
    return parent;
  for (size_t i = 0; parent->history && i < MLT_LEN(logs); i++)
    if (!strcmp(name, logs[i]) || !strcmp(name, "runs"))
      return parent;
  if (mlt_dir_is_attempt(dir) && above(engine, parent))
    return parent->parent;
  struct mlt_dir *run = parent;
  for (int i = 0; run && i < MAX_CLIMB; i++, run = above(engine, run))
    if (run->items.len && shares_writer(run, dir))
      return top_of_run(engine, run);
  return dir;
}

static struct mlt_dir *job_at(const struct mlt_engine *engine,
                              struct mlt_dir *dir) {
  if (!dir)
    return NULL;
  return is_run(dir)          ? top_of_run(engine, dir)
         : has_train_run(dir) ? dir
                              : NULL;
}

/* Checkpoints belong to the run above them, or to the logs beside them. */
static struct mlt_dir *top_of_saves(const struct mlt_engine *engine,
                                    struct mlt_dir *dir) {

  struct mlt_dir *at = dir, *top = NULL;
  for (int i = 0; at && !top && i <= MAX_CLIMB; i++, at = above(engine, at)) {
    top = job_at(engine, at);
    for (size_t k = 0; !top && i < MAX_CLIMB && k < MLT_LEN(logs); k++)
      top = job_at(engine, mlt_dir_child(at, logs[k]));
  }
  return top ? top : dir;
}

bool mlt_dir_is_ignored(const struct mlt_engine *engine,
                        const struct mlt_dir *dir, const struct mlt_dir *top) {
  const struct mlt_config *config = engine->context.config;
  return config->runs.len &&
         (mlt_patterns_match(&config->runs, mlt_shown(dir->path)) ||
          mlt_patterns_match(&config->runs, mlt_shown(top->path))) ==
             config->ignore_selected;
}

static void place(struct mlt_engine *engine, struct mlt_dir *dir) {
  struct mlt_dir *top = is_run(dir) ? top_of_run(engine, dir)
                        : has_role(dir, MLT_JOINS_RUN)
                            ? top_of_saves(engine, dir)
                            : NULL;
  if (top && !(dir->unit && dir->unit->top == top)) {
    mlt_unit_leave(engine, dir);
    if (mlt_dir_is_ignored(engine, dir, top))
      mlt_explain(engine, dir->path, "left: Run and IgnoreSelected exclude it");
    else
      mlt_unit_join(engine, dir, top);
  }
  for (size_t i = 0; i < dir->children.len; i++)
    place(engine, dir->children.at[i]);
}

static int by_reading_order(const void *a, const void *b) {
  const struct mlt_item *x = *(struct mlt_item *const *)a;
  const struct mlt_item *y = *(struct mlt_item *const *)b;
  int order = MLT_ORDER(x->order, y->order);
  if (!order && x->format->rank)
    order = MLT_ORDER(x->format->rank(mlt_str(x->name)),
                      y->format->rank(mlt_str(y->name)));
  if (!order)
    order = strcmp(x->name, y->name);
  return order ? order : strcmp(x->path, y->path);
}

/* The host of a job is the one that opened its newest file. */
static bool is_ours(const struct mlt_config *config,
                    const struct mlt_unit *unit) {
  struct mlt_writer newest = {mlt_str(""), 0, NAN};
  for (size_t i = 0; config->local_only && i < unit->items.len; i++) {
    struct mlt_writer writer = writer_of(unit->items.at[i]);
    if (writer.host.len && (isnan(newest.since) || writer.since > newest.since))
      newest = writer;
  }
  if (newest.host.len)
    return mlt_config_is_local(config, newest.host);
  if (!config->shards)
    return !config->local_only;
  /* FNV's high bits hardly depend on the last byte, nor its low bits on much.
   */
  uint64_t hash = mlt_hash_text(MLT_HASH_START, unit->top->path);
  return ((hash ^ hash >> 29) * UINT64_C(0x9E3779B97F4A7C15) >> 32) %
             config->shards ==
         config->shard - 1;
}

static void gather(struct mlt_engine *engine, struct mlt_unit *unit) {
  unit->items.len = unit->cursor = 0;
  for (size_t i = 0; i < unit->members.len; i++) {
    const struct mlt_dir *dir = unit->members.at[i];
    if (!MLT_RESERVE(unit->items, dir->items.len)) {
      unit->items.len = 0;
      engine->has_changed = true;
      mlt_lacks_memory(&engine->context, dir->path);
      return;
    }
    for (size_t k = 0; k < dir->items.len; k++)
      if (dir->items.at[k]->format->role != MLT_TELLS_TRIALS)
        unit->items.at[unit->items.len++] = dir->items.at[k];
  }
  if (!unit->items.len) {
    mlt_unit_dissolve(engine, unit);
    return;
  }
  MLT_SORT(unit->items, by_reading_order);
  unit->is_stale = false;
  unit->has_new_items = true;
  unit->is_ours = is_ours(engine->context.config, unit);
  if (unit->is_ours)
    return;
  mlt_explain(engine, unit->top->path,
              "left: LocalOnly or Shard gives it to another");
  mlt_unit_unload(engine, unit, "the job has moved to another collector");
  /* Should it come back, what was written meanwhile was another's to judge. */
  for (size_t i = 0; i < unit->items.len; i++)
    unit->items.at[i]->is_old = true;
}

void mlt_group(struct mlt_engine *engine) {
  engine->has_changed = false;
  place(engine, engine->tree);
  struct mlt_unit *unit, *next;
  DL_FOREACH_SAFE (engine->units, unit, next)
    if (unit->is_stale)
      gather(engine, unit);
}
