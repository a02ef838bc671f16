/* Making and freeing the tree's directories and items. */
#include "engine/tree.h"
#include "model/source.h"

#include <math.h>

/* Allocates a node whose last member, at `size`, is its path. */
static void *with_path(size_t size, const struct mlt_dir *parent,
                       const char *name) {
  const char *above = parent ? parent->path : "";
  char *node = calloc(1, size + strlen(above) + strlen(name) + 8);
  if (node)
    stpcpy(stpcpy(stpcpy(node + size, above), *above ? "/" : ""), name);
  return node;
}

struct mlt_dir *mlt_dir_create(struct mlt_engine *engine,
                               struct mlt_dir *parent, const char *name) {
  struct mlt_dir *dir = with_path(offsetof(struct mlt_dir, path), parent, name);
  if (!dir)
    return NULL;
  dir->parent = parent;
  dir->name = mlt_str_base(mlt_str(dir->path)).at;
  dir->depth = parent ? (uint16_t)(parent->depth + 1) : 0;
  dir->phase = (uint8_t)engine->directories++;
  dir->is_unsettled = true;
  for (struct mlt_dir *above = parent; above; above = above->parent)
    above->descendants++;
  dir->was_hidden = parent && parent->was_hidden;
  return dir;
}

struct mlt_item *mlt_item_create(struct mlt_engine *engine, struct mlt_dir *dir,
                                 const char *name,
                                 const struct mlt_reader *format) {
  struct mlt_item *item = with_path(offsetof(struct mlt_item, path), dir, name);
  if (!item)
    return NULL;
  item->dir = dir;
  item->format = format;
  item->name = mlt_str_base(mlt_str(item->path)).at;
  item->broken_since = NAN;
  item->is_old = isnan(engine->first_sight) || dir->was_hidden;
  mlt_recall_mark(engine, item);
  return item;
}

static int by_name(const void *name, const void *child) {
  return strcmp(name, (*(struct mlt_dir *const *)child)->name);
}

struct mlt_dir *mlt_dir_child(const struct mlt_dir *dir, const char *name) {
  struct mlt_dir **found =
      dir->children.len ? bsearch(name, dir->children.at, dir->children.len,
                                  sizeof(void *), by_name)
                        : NULL;
  return found ? *found : NULL;
}

static void leave_entrance(struct mlt_engine *engine, struct mlt_dir *dir) {
  if (dir->entrance && --dir->entrance->paths == 0) {
    HASH_DEL(engine->entrances, dir->entrance);
    free(dir->entrance);
  }
  dir->entrance = NULL;
}

bool mlt_dir_enter(struct mlt_engine *engine, struct mlt_dir *dir,
                   uint64_t identity) {
  enum { MAX_PATHS = 4 };
  if (dir->entrance && dir->entrance->identity == identity)
    return true;
  leave_entrance(engine, dir);
  for (const struct mlt_dir *above = dir->parent; above; above = above->parent)
    if (above->file_stat.identity == identity)
      return false;
  struct mlt_entrance *entrance;
  HASH_FIND(hh, engine->entrances, &identity, sizeof identity, entrance);
  if (!entrance && (entrance = calloc(1, sizeof *entrance))) {
    entrance->identity = identity;
    HASH_ADD(hh, engine->entrances, identity, sizeof identity, entrance);
  }
  if (!entrance || !MLT_ADDED(entrance)) {
    free(entrance);
    mlt_lacks_memory(&engine->context, dir->path);
    return false;
  }
  if (entrance->paths == MAX_PATHS)
    return false;
  entrance->paths++;
  dir->entrance = entrance;
  return true;
}

void mlt_item_reset(struct mlt_item *item) {
  if (item->state)
    item->format->forget(item->state);
  item->state = NULL;
  item->tail = (struct mlt_tail){0};
  item->has_losses = false;
  item->refusals = 0;
}

void mlt_item_free(struct mlt_engine *engine, struct mlt_item *item) {
  if (!item)
    return;
  struct mlt_unit *unit = item->dir->unit;
  if (unit) {
    unit->is_stale = true;
    unit->items.len = unit->cursor = 0;
  }
  if (item->source)
    mlt_source_free(item->source);
  mlt_item_reset(item);
  mlt_remember_mark(engine, item);
  engine->has_changed = true;
  free(item);
}

void mlt_dir_free(struct mlt_engine *engine, struct mlt_dir *dir) {
  if (!dir)
    return;
  if (dir->headed)
    mlt_unit_dissolve(engine, dir->headed);
  mlt_unit_leave(engine, dir);
  for (size_t i = 0; i < dir->children.len; i++)
    mlt_dir_free(engine, dir->children.at[i]);
  for (size_t i = 0; i < dir->items.len; i++)
    mlt_item_free(engine, dir->items.at[i]);
  mlt_item_free(engine, dir->history);
  for (struct mlt_dir *above = dir->parent; above; above = above->parent)
    above->descendants--;
  leave_entrance(engine, dir);
  engine->directories--;
  free(dir->children.at);
  free(dir->items.at);
  free(dir);
}
