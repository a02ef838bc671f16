/* Walks the tree. A directory costs one stat when it is due, and is listed only
 * when it has changed. We poll, since inotify misses other hosts' writes. */
#include "engine/tree.h"

#include <errno.h>
#include <math.h>

/* A directory changed this recently may change again within one timestamp. */
#define RACY_S 2.0

static uint32_t stride_of(const struct mlt_engine *engine,
                          const struct mlt_dir *dir) {
  if (!dir->parent || dir->is_unsettled || dir->has_live_below)
    return 1;
  if (dir->is_checkpoint || (dir->unit && dir->unit->is_retired) ||
      (dir->headed && dir->headed->is_retired))
    return MLT_RETIRED_STRIDE;
  if (engine->context.now.mono - dir->changed < MLT_IDLE_S)
    return 1;
  return dir->children.len ? MLT_SLOW_STRIDE : MLT_RETIRED_STRIDE;
}

static bool means_gone(int status) {
  return status == -ENOENT || status == -ENOTDIR || status == -ELOOP;
}

/* False if the directory is no longer one, and must not be walked through. */
static bool refresh(struct mlt_engine *engine, struct mlt_dir *dir) {
  struct mlt_time now = engine->context.now;
  struct mlt_file_stat file_stat;
  int status = mlt_root_stat(&engine->root, dir->path, &file_stat);
  if (status == 0 && file_stat.type != MLT_DIRECTORY)
    status = -ENOTDIR;
  if (status == 0 && engine->root.follow_symlinks &&
      !mlt_dir_enter(engine, dir, file_stat.identity)) {
    mlt_explain(engine, dir->path,
                "left: a link to a directory above it, or to one that is "
                "already read by four paths");
    dir->is_unsettled = false;
    return false;
  }
  if (status == 0) {
    bool has_changed = !mlt_file_stat_equal(&file_stat, &dir->file_stat);
    bool is_first = !dir->file_stat.type;
    if (has_changed)
      dir->changed =
          now.mono - (is_first ? fmax(now.wall - file_stat.modified, 0) : 0);
    dir->is_unsettled |= has_changed;
    dir->file_stat = file_stat;
    bool retries = dir->error && (dir->error < MLT_EENTRIES ||
                                  mlt_is_due(engine, dir, MLT_RETIRED_STRIDE));
    if (!(dir->is_unsettled || retries) || engine->poll < dir->next_listing)
      return true;
    status = mlt_list(engine, dir);
    dir->is_unsettled =
        has_changed && (!is_first || now.wall - file_stat.changed < RACY_S);
  }
  if (means_gone(status) && dir->parent) {
    dir->parent->is_unsettled = true;
    return false;
  }
  if (!mlt_dir_is_ignored(engine, dir, dir) || !dir->parent)
    mlt_set_error(engine, dir->path, &dir->error, status);
  return true;
}

static void walk(struct mlt_engine *engine, struct mlt_dir *dir) {
  bool is_due = mlt_is_due(engine, dir, stride_of(engine, dir));
  if (is_due && (!mlt_proceed(engine) || !refresh(engine, dir)))
    return;
  if (dir->error)
    mlt_note_hidden(engine, dir->path, dir->error);
  dir->was_hidden = dir->error != 0;
  dir->has_live_below = dir->unit && dir->unit->job;
  for (size_t i = 0; i < dir->children.len; i++) {
    walk(engine, dir->children.at[i]);
    dir->has_live_below |= dir->children.at[i]->has_live_below;
  }
  if (dir->experiment && !MLT_PUSH(engine->experiments, dir))
    mlt_lacks_memory(&engine->context, dir->path);
}

static void on_root_error(struct mlt_engine *engine, int status) {
  struct mlt_context *context = &engine->context;
  if (!engine->root_error)
    engine->root_failed = context->now.mono;
  if (status == -ENOENT && engine->root_error != ENOENT) {
    engine->root_error = ENOENT;
    mlt_log(context, MLT_WARNING, NULL,
            "no such directory; it will be read when it appears");
  }
  mlt_set_error(engine, NULL, &engine->root_error, status);
  if (status != -ENOENT || engine->had_root)
    mlt_note_hidden(engine, engine->root_path, -status);
  context->sighted_since = context->now.mono;
  /* One failed scan forgets nothing, but a deleted tree is let go at last. */
  if (status == -ENOENT &&
      context->now.mono - engine->root_failed > context->config->patience_s) {
    mlt_dir_free(engine, engine->tree);
    engine->tree = NULL;
  }
  if (status == -ENOENT && isnan(engine->first_sight) &&
      isnan(engine->saved_time))
    engine->first_sight = context->now.mono; /* what comes is new */
}

void mlt_scan(struct mlt_engine *engine) {
  int status = mlt_root_open(&engine->root, engine->root_path);
  if (status == 0 && !engine->tree &&
      !(engine->tree = mlt_dir_create(engine, NULL, "")))
    status = -ENOMEM;
  if (status < 0) {
    on_root_error(engine, status);
    mlt_root_close(&engine->root);
    return;
  }
  mlt_set_error(engine, NULL, &engine->root_error, 0);
  engine->had_root = true;
  walk(engine, engine->tree);
  if (engine->has_changed)
    mlt_group(engine);
  struct mlt_unit *unit;
  DL_FOREACH (engine->units, unit)
    mlt_unit_watch(engine, unit);
  if (isnan(engine->first_sight))
    engine->first_sight = engine->context.now.mono;
  mlt_root_close(&engine->root);
}
