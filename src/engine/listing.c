/* Lists a directory, and brings its children and items into line. */
#include "engine/tree.h"
#include "reader/list.h"

#include <fnmatch.h>

enum { ENTRIES_PER_POLL = 20000 }; /* a larger directory is listed less often */

struct entry {
  const char *name;
  const struct mlt_reader *format; /* NULL for a directory to enter */
  int order;
  bool is_checkpoint;
};
typedef MLT_ARRAY(struct entry) entries;

struct listing {
  struct mlt_engine *engine;
  struct mlt_dir *dir;
  entries children, items;
  int limit; /* that left something out */
};

/* Copies of other directories, code, and checkpoints on their way. */
static bool is_passed_over(const char *name) {
  static const char *const patterns[] = {".snapshot",
                                         ".snapshots",
                                         ".zfs",
                                         ".snap",
                                         ".git",
                                         "lost+found",
                                         "__pycache__",
                                         "site-packages",
                                         "node_modules",
                                         "tmp-checkpoint-*",
                                         "checkpoint_tmp*",
                                         "checkpoint_-*",
                                         "tmp*restore_from_object"};
  for (size_t i = 0; i < MLT_LEN(patterns); i++)
    if (name[0] == patterns[i][0] && fnmatch(patterns[i], name, 0) == 0)
      return true;
  return false;
}

static int leave(const struct listing *listing, const char *name,
                 const char *why) {
  char path[PATH_MAX];
  if (listing->engine->context.output->explain &&
      mlt_path_join(path, mlt_str(listing->dir->path), name))
    mlt_explain(listing->engine, path, "left: %s", why);
  return 0;
}

static int add(struct listing *listing, entries *list, struct entry entry) {
  struct mlt_arena *arena = listing->engine->scratch;
  if (MLT_APPEND(arena, *list) < 0)
    return -ENOMEM;
  MLT_LAST(*list) = entry;
  return mlt_keep_text(arena, mlt_str(entry.name), &MLT_LAST(*list).name);
}

static int add_child(struct listing *listing, const char *name,
                     bool is_checkpoint) {
  const struct mlt_dir *dir = listing->dir;
  if (dir->is_checkpoint)
    return leave(listing, name, "part of a checkpoint");
  if (is_passed_over(name))
    return leave(listing, name, "a directory of this name holds no live run");
  if (dir->depth >= listing->engine->context.config->max.depth ||
      strlen(dir->path) + 2 * (size_t)(NAME_MAX + 2) > PATH_MAX) {
    listing->limit = MLT_EDEPTH;
    return 0;
  }
  return add(listing, &listing->children,
             (struct entry){name, .is_checkpoint = is_checkpoint});
}

static int refuse_type(struct listing *listing, const char *name,
                       const struct mlt_reader *format,
                       enum mlt_file_type type) {
  struct mlt_context *context = &listing->engine->context;
  const char *why = type == MLT_SYMLINK
                        ? "a symbolic link, and FollowSymlinks is off"
                        : "not a regular file";
  if (format && format->role == MLT_MAKES_RUN && !listing->dir->is_told) {
    listing->dir->is_told = true;
    context->denials++;
    mlt_log(context, MLT_WARNING, listing->dir->path, "%s is %s; not read",
            name, why);
  }
  return leave(listing, name, why);
}

static int visit(void *context, const char *name, enum mlt_file_type type) {
  struct listing *listing = context;
  const struct mlt_engine *engine = listing->engine;
  const struct mlt_dir *dir = listing->dir;
  if (dir->depth < engine->pattern.len) {
    if (fnmatch(engine->pattern.at[dir->depth], name, FNM_PERIOD) != 0)
      return leave(listing, name, "it does not match the wildcards");
    return type == MLT_DIRECTORY ? add_child(listing, name, false)
           : type == MLT_REGULAR ? 0
                                 : refuse_type(listing, name, NULL, type);
  }
  int order = 0;
  const struct mlt_reader *format = mlt_reader_of(name, type, &order);
  if (format && dir->is_checkpoint && !format->is_events)
    format = NULL;
  if (type == MLT_SYMLINK || type == MLT_SPECIAL)
    return refuse_type(listing, name, format, type);
  if (type == MLT_DIRECTORY && add_child(listing, name, format != NULL) < 0)
    return -ENOMEM;
  if (!format)
    return type == MLT_DIRECTORY
               ? 0
               : leave(listing, name,
                       dir->is_checkpoint ? "part of a checkpoint"
                                          : "no format that we read");
  return add(listing, &listing->items,
             (struct entry){name, format, order, false});
}

static int by_name(const void *a, const void *b) {
  return strcmp(((const struct entry *)a)->name,
                ((const struct entry *)b)->name);
}

/* The last tenth of MaxDirectories is not for a top-level directory that has
 * a tenth already, so that one user's data set hides nobody else's runs. */
static bool has_room(const struct mlt_engine *engine,
                     const struct mlt_dir *dir) {
  size_t most = engine->context.config->max.directories;
  while (dir->depth > 1)
    dir = dir->parent;
  bool is_greedy = dir->parent && dir->descendants >= most / 10;
  return engine->directories < most - (is_greedy ? most / 10 : 0);
}

/* Both merges keep what a partial listing did not reach. */
static int merge_children(struct listing *listing, bool is_partial) {
  struct mlt_engine *engine = listing->engine;
  struct mlt_dir *dir = listing->dir;
  const entries *found = &listing->children;
  __typeof__(dir->children) old = dir->children, merged = {0};
  if (!MLT_RESERVE(merged, found->len + (is_partial ? old.len : 0)))
    return -ENOMEM;
  int status = 0;
  for (size_t i = 0, k = 0; i < old.len || k < found->len;) {
    int order = i == old.len      ? 1
                : k == found->len ? -1
                                  : strcmp(old.at[i]->name, found->at[k].name);
    struct mlt_dir *child = order <= 0 ? old.at[i++] : NULL;
    if (order < 0 && !is_partial) {
      mlt_dir_free(engine, child);
      continue;
    }
    if (order > 0 && !has_room(engine, dir))
      listing->limit = MLT_EDIRECTORIES;
    else if (order > 0 &&
             (child = mlt_dir_create(engine, dir, found->at[k].name)))
      child->is_checkpoint = found->at[k].is_checkpoint;
    else if (order > 0)
      status = -ENOMEM;
    k += order >= 0;
    if (child)
      merged.at[merged.len++] = child;
  }
  free(old.at);
  dir->children = merged;
  return status;
}

static struct mlt_item *new_item(struct listing *listing,
                                 const struct entry *entry) {
  struct mlt_engine *engine = listing->engine;
  struct mlt_dir *dir = listing->dir;
  if (entry->format->is_cumulative && !dir->history &&
      !(dir->history = mlt_item_create(engine, dir, ".", entry->format)))
    return NULL;
  struct mlt_item *item =
      mlt_item_create(engine, dir, entry->name, entry->format);
  if (item)
    item->order = (uint8_t)entry->order;
  if (dir->unit)
    dir->unit->is_stale = true;
  engine->has_changed = true;
  return item;
}

static int merge_items(struct listing *listing, bool is_partial) {
  struct mlt_engine *engine = listing->engine;
  struct mlt_dir *dir = listing->dir;
  const entries *found = &listing->items;
  __typeof__(dir->items) old = dir->items, merged = {0};
  if (!MLT_RESERVE(merged, found->len + (is_partial ? old.len : 0)))
    return -ENOMEM;
  size_t count = old.len, lost_runs = 0, kept_runs = 0;
  int status = 0;
  dir->experiment = NULL;
  for (size_t i = 0, k = 0; i < old.len || k < found->len;) {
    int order = i == old.len      ? 1
                : k == found->len ? -1
                                  : strcmp(old.at[i]->name, found->at[k].name);
    struct mlt_item *item = order <= 0 ? old.at[i++] : NULL;
    bool is_gone = order < 0 && !is_partial;
    if (item && mlt_is_tailed(item))
      ++*(is_gone ? &lost_runs : &kept_runs);
    if (is_gone) {
      mlt_item_free(engine, item);
      count--;
      continue;
    }
    if (order > 0 && count >= engine->context.config->max.files)
      listing->limit = MLT_EFILES;
    else if (order > 0 && !(item = new_item(listing, &found->at[k])))
      status = -ENOMEM;
    count += order > 0 && item;
    k += order >= 0;
    /* A list of checkpoints does not change when one is deleted by hand. */
    if (item && item->format->role == MLT_JOINS_RUN &&
        item->format->framing == MLT_DOCUMENT)
      item->wants_visit = true;
    if (item && item->format->role == MLT_TELLS_TRIALS)
      dir->experiment = item;
    if (item)
      merged.at[merged.len++] = item;
  }
  free(old.at);
  dir->items = merged;
  /* A directory that was emptied and filled again holds another run. */
  if (lost_runs && !kept_runs && dir->unit)
    mlt_unit_unload(engine, dir->unit, NULL);
  return status;
}

/* A plain name in the pattern needs no listing, and so no right to list. */
static int64_t enumerate(struct listing *listing) {
  struct mlt_engine *engine = listing->engine;
  const struct mlt_dir *dir = listing->dir;
  const char *name =
      dir->depth < engine->pattern.len ? engine->pattern.at[dir->depth] : "*";
  char path[PATH_MAX];
  if (strpbrk(name, "*?[\\") || !mlt_path_join(path, mlt_str(dir->path), name))
    return mlt_root_list(&engine->root, dir->path,
                         engine->context.config->max.entries, visit, listing);
  struct mlt_file_stat file_stat;
  int status = mlt_root_stat(&engine->root, path, &file_stat);
  return status == 0         ? visit(listing, name, file_stat.type)
         : status == -ENOENT ? 0
                             : status;
}

int mlt_list(struct mlt_engine *engine, struct mlt_dir *dir) {
  mlt_arena_reset(engine->scratch);
  struct listing listing = {.engine = engine, .dir = dir};
  int64_t count = enumerate(&listing);
  bool is_partial = count == -E2BIG;
  if (count < 0 && !is_partial)
    return (int)count;
  size_t cost =
      is_partial ? engine->context.config->max.entries : (size_t)count;
  dir->next_listing =
      engine->poll +
      (uint32_t)MLT_MIN(cost / ENTRIES_PER_POLL, (size_t)MLT_RETIRED_STRIDE);

  MLT_SORT(listing.children, by_name);
  MLT_SORT(listing.items, by_name);
  int status = merge_children(&listing, is_partial);
  if (status == 0)
    status = merge_items(&listing, is_partial);
  return status < 0 ? status : is_partial ? -MLT_EENTRIES : -listing.limit;
}
