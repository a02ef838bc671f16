#include "host/direct.h"

#include "host/writers.h"

struct mlt_direct_watch {
  struct mlt_direct_watch *prev, *next;
  const mlt_patterns *commands;
  MLT_ARRAY(struct mlt_process_file) files;
  const struct mlt_process_answer *answer; /* NULL until it has been swept */
};

static struct mlt_direct_watch *own(struct mlt_process_watch *watch) {
  return (struct mlt_direct_watch *)watch;
}

static struct mlt_process_watch *open_watch(void *self, const char *directory,
                                            const mlt_patterns *commands) {
  (void)directory;
  struct mlt_direct_processes *direct = self;
  struct mlt_direct_watch *watch = calloc(1, sizeof *watch);
  if (!watch)
    return NULL;
  watch->commands = commands;
  DL_APPEND(direct->watches, watch);
  direct->count++;
  return (struct mlt_process_watch *)watch;
}

static void close_watch(void *self, struct mlt_process_watch *handle) {
  struct mlt_direct_processes *direct = self;
  struct mlt_direct_watch *watch = own(handle);
  DL_DELETE(direct->watches, watch);
  if (--direct->count == 0) {
    free(direct->queries);
    direct->queries = NULL;
  }
  for (size_t i = 0; i < watch->files.len; i++)
    mlt_process_file_clear(&watch->files.at[i]);
  free(watch->files.at);
  free(watch);
}

/* The entry with this path; or, once there are as many as may be, the oldest.
 */
static struct mlt_process_file *
entry_to_replace(const struct mlt_direct_watch *watch, const char *path) {
  struct mlt_process_file *oldest = NULL;
  for (size_t i = 0; i < watch->files.len; i++) {
    struct mlt_process_file *file = &watch->files.at[i];
    if (strcmp(file->path, path) == 0)
      return file;
    if (!oldest || file->modified < oldest->modified)
      oldest = file;
  }
  return watch->files.len == MLT_MAX_PROCESS_FILES ? oldest : NULL;
}

static bool add_file(void *self, struct mlt_process_watch *handle,
                     const struct mlt_process_file *file) {
  (void)self;
  struct mlt_direct_watch *watch = own(handle);
  struct mlt_process_file copy;
  if (!MLT_RESERVE(watch->files, 1) || !mlt_process_file_copy(&copy, file))
    return false;
  struct mlt_process_file *entry = entry_to_replace(watch, file->path);
  if (entry)
    mlt_process_file_clear(entry);
  else
    entry = &watch->files.at[watch->files.len++];
  *entry = copy;
  return true;
}

static void sweep(struct mlt_direct_processes *direct) {
  struct mlt_process_query *queries = calloc(direct->count, sizeof *queries);
  struct mlt_direct_watch *watch;
  size_t count = 0;
  if (!queries)
    return;
  DL_FOREACH (direct->watches, watch)
    queries[count++] =
        (struct mlt_process_query){.files = watch->files.at,
                                   .file_count = watch->files.len,
                                   .commands = watch->commands};
  if (mlt_processes_find(queries, count) != 0) {
    free(queries);
    return;
  }
  count = 0;
  DL_FOREACH (direct->watches, watch)
    watch->answer = &queries[count++].answer;
  free(direct->queries);
  direct->queries = queries;
}

static void ask(void *self, struct mlt_process_watch *watch,
                struct mlt_time now, struct mlt_process_answer *out) {
  struct mlt_direct_processes *direct = self;
  if (direct->swept != now.mono)
    sweep(direct);
  direct->swept = now.mono;
  if (own(watch)->answer)
    *out = *own(watch)->answer;
  else
    *out = (struct mlt_process_answer){.ending.reason = ""};
}

struct mlt_processes mlt_processes_direct(struct mlt_direct_processes *direct) {
  return (struct mlt_processes){.open = open_watch,
                                .add_file = add_file,
                                .ask = ask,
                                .close = close_watch,
                                .self = direct};
}
