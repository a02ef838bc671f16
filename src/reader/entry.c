#include "reader/entry.h"

#include <errno.h>

static int compare_name(const void *name, const void *sibling) {
  return strcmp(name, ((const struct mlt_listed_name *)sibling)->name);
}

bool mlt_entry_has_sibling(const struct mlt_entry *entry, const char *name) {
  return entry->sibling_count &&
         bsearch(name, entry->siblings, entry->sibling_count,
                 sizeof *entry->siblings, compare_name);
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

struct mlt_str mlt_entry_head(struct mlt_entry *entry) {
  char path[PATH_MAX];
  if (!entry->was_opened && entry->type == MLT_REGULAR &&
      path_of(entry, path)) {
    struct mlt_file_stat file_stat;
    entry->error = -mlt_root_load(entry->root, path, MLT_HEAD_BYTES, false,
                                  entry->buffer, &file_stat);
    entry->was_opened = true;
    entry->has_head = entry->error == 0 && entry->buffer->len > 0;
  }
  if (!entry->has_head)
    return mlt_str("");
  return (struct mlt_str){entry->buffer->at, entry->buffer->len};
}
