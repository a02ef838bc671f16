/* A log may be a job of its own, or join any other. So it is kept as a
 * directory that holds one file, and both have the log's path. */
#include "scan/private.h"

struct mlt_dir *mlt_log_create_node(struct mlt_tree *tree,
                                    struct mlt_dir *parent, const char *name,
                                    struct mlt_choice choice) {
  struct mlt_dir *log = mlt_dir_create(tree, parent, name);
  if (!log)
    return NULL;
  log->is_log = true;
  log->is_top = log->needs_listing = false;
  struct mlt_file *file = MLT_RESERVE(log->files, 1)
                              ? mlt_file_create(tree, log, NULL, choice)
                              : NULL;
  if (!file) {
    mlt_dir_free(tree, log);
    return NULL;
  }
  log->files.at[log->files.len++] = file;
  return log;
}

static int compare_path(const void *path, const void *log) {
  return strcmp(path, (*(struct mlt_dir *const *)log)->path);
}

struct mlt_dir *mlt_tree_outside_log(const struct mlt_tree *tree,
                                     const char *path) {
  const struct mlt_dir *outside = tree->outside;
  if (!outside || !outside->children.len)
    return NULL;
  struct mlt_dir **found =
      bsearch(path, outside->children.at, outside->children.len, sizeof(void *),
              compare_path);
  return found ? *found : NULL;
}

struct mlt_dir *mlt_tree_add_outside_log(struct mlt_tree *tree,
                                         const char *path, uint64_t identity,
                                         uint32_t owner) {
  if (!tree->outside)
    tree->outside = mlt_dir_create(tree, NULL, "");
  if (!tree->outside || !MLT_RESERVE(tree->outside->children, 1))
    return NULL;
  struct mlt_dir *log =
      mlt_log_create_node(tree, tree->outside, path, mlt_choose_log_reader());
  if (!log)
    return NULL;
  log->is_outside = true;
  log->file_stat = (struct mlt_file_stat){.identity = identity, .owner = owner};
  struct mlt_dir **logs = tree->outside->children.at;
  size_t i = tree->outside->children.len++;
  for (; i > 0 && compare_path(path, &logs[i - 1]) < 0; i--)
    logs[i] = logs[i - 1];
  logs[i] = log;
  return log;
}

void mlt_tree_remove_outside_log(struct mlt_tree *tree, size_t index) {
  struct mlt_dir *outside = tree->outside;
  mlt_dir_free(tree, outside->children.at[index]);
  outside->children.len--;
  for (size_t i = index; i < outside->children.len; i++)
    outside->children.at[i] = outside->children.at[i + 1];
}

int mlt_file_open(struct mlt_tree *tree, const struct mlt_file *file,
                  struct mlt_file_stat *file_stat) {
  if (file->dir->is_outside)
    return mlt_open_known_file(&tree->root, file->path, &file->dir->file_stat,
                               file_stat);
  return mlt_root_open_file(&tree->root, file->path, file_stat);
}

int mlt_file_look(struct mlt_tree *tree, const struct mlt_file *file,
                  struct mlt_file_stat *file_stat) {
  if (!file->dir->is_outside)
    return mlt_root_stat(&tree->root, file->path, file_stat);
  int fd = mlt_file_open(tree, file, file_stat);
  if (fd >= 0)
    mlt_root_close_file(&tree->root, fd);
  return MLT_MIN(fd, 0);
}
