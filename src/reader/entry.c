#include "reader/entry.h"

#include <errno.h>
#include <fnmatch.h>

enum { MAX_TRIED = 16, MANY = 8 };

static int compare_name(const void *name, const void *sibling) {
  return strcmp(name, ((const struct mlt_listed_name *)sibling)->name);
}

bool mlt_entry_has_sibling(const struct mlt_entry *entry, const char *name) {
  return entry->sibling_count &&
         bsearch(name, entry->siblings, entry->sibling_count,
                 sizeof *entry->siblings, compare_name);
}

const char *mlt_entry_first_sibling(const struct mlt_entry *entry,
                                    const char *pattern) {
  size_t prefix_len = strcspn(pattern, "*?[");
  size_t low = 0, high = entry->sibling_count;
  while (low < high) {
    size_t middle = (low + high) / 2;
    if (strncmp(entry->siblings[middle].name, pattern, prefix_len) < 0)
      low = middle + 1;
    else
      high = middle;
  }
  for (size_t i = low; i < MLT_MIN(entry->sibling_count, low + MAX_TRIED); i++)
    if (fnmatch(pattern, entry->siblings[i].name, 0) == 0)
      return entry->siblings[i].name;
  return NULL;
}

bool mlt_entry_is_one_of_many(const struct mlt_entry *entry) {
  const char *ending = strrchr(entry->name.at, '.');
  if (entry->sibling_count > MLT_CROWD)
    return true;
  size_t count = 0;
  for (size_t i = 0; ending && i < entry->sibling_count; i++)
    if (mlt_str_ends(mlt_str(entry->siblings[i].name), ending) &&
        ++count > MANY)
      return true;
  return false;
}

static bool path_of(const struct mlt_entry *entry, char path[PATH_MAX]) {
  return mlt_path_join(path, mlt_str(entry->directory), entry->name.at);
}

bool mlt_entry_has_child(struct mlt_entry *entry, const char *name) {
  char own_path[PATH_MAX], path[PATH_MAX];
  struct mlt_file_stat file_stat;
  if (entry->type != MLT_DIRECTORY || !path_of(entry, own_path) ||
      !mlt_path_join(path, mlt_str(own_path), name))
    return false;
  int status = mlt_root_stat(entry->root, path, &file_stat);
  if (status < 0 && status != -ENOENT)
    entry->error = -status;
  return status == 0;
}

void mlt_entry_list(struct mlt_entry *entry, size_t max_entries,
                    mlt_entry_visitor *visit, void *context) {
  char path[PATH_MAX];
  if (!path_of(entry, path))
    return;
  int64_t status =
      mlt_root_list(entry->root, path, max_entries, visit, context);
  entry->was_opened = true;
  if (status < 0 && status != -E2BIG)
    entry->error = (int)-status;
}

static struct mlt_str loaded(const struct mlt_entry *entry) {
  if (entry->buffer->len == 0)
    return mlt_str("");
  return (struct mlt_str){entry->buffer->at, entry->buffer->len};
}

struct mlt_str mlt_entry_long_head(struct mlt_entry *entry, size_t max_bytes) {
  char path[PATH_MAX];
  struct mlt_file_stat file_stat;
  if (entry->type != MLT_REGULAR || !path_of(entry, path))
    return mlt_str("");
  entry->error = -mlt_root_load(entry->root, path, max_bytes, false,
                                entry->buffer, &file_stat);
  entry->was_opened = entry->has_head = true;
  return loaded(entry);
}

struct mlt_str mlt_entry_head(struct mlt_entry *entry) {
  if (!entry->has_head)
    return mlt_entry_long_head(entry, MLT_HEAD_BYTES);
  struct mlt_str head = loaded(entry);
  head.len = MLT_MIN(head.len, (size_t)MLT_HEAD_BYTES);
  return head;
}

struct mlt_str mlt_entry_other_head(struct mlt_entry *entry, const char *path) {
  struct mlt_file_stat file_stat;
  entry->has_head = false;
  entry->buffer->len = 0;
  int status = mlt_root_stat(entry->root, path, &file_stat);
  if (status == 0 && file_stat.type == MLT_REGULAR)
    status = mlt_root_load(entry->root, path, MLT_HEAD_BYTES, false,
                           entry->buffer, &file_stat);
  if (status < 0 && status != -ENOENT)
    entry->error = -status;
  return loaded(entry);
}
