#include "host/direct.h"

/* Here, a watch is a query. */
static struct mlt_process_query *query_of(struct mlt_process_watch *watch) {
  return (struct mlt_process_query *)watch;
}

static struct mlt_process_watch *open_watch(void *self, const char *directory,
                                            const mlt_patterns *commands) {
  (void)directory;
  struct mlt_direct_processes *direct = self;
  struct mlt_process_query *query = calloc(1, sizeof *query);
  if (!query)
    return NULL;
  query->commands = commands;
  query->answer = mlt_answer_without_launch(MLT_LIFE_NOT_LOOKED);
  DL_APPEND(direct->queries, query);
  return (struct mlt_process_watch *)query;
}

static void close_watch(void *self, struct mlt_process_watch *watch) {
  struct mlt_direct_processes *direct = self;
  struct mlt_process_query *query = query_of(watch);
  DL_DELETE(direct->queries, query);
  for (size_t i = 0; i < query->files.len; i++)
    mlt_process_file_clear(&query->files.at[i]);
  free(query->files.at);
  free(query->launch);
  free(query);
}

/* The entry with this path; or, once there are as many as may be, the oldest.
 */
static struct mlt_process_file *
entry_to_replace(const struct mlt_process_query *query, const char *path) {
  struct mlt_process_file *oldest = NULL;
  for (size_t i = 0; i < query->files.len; i++) {
    struct mlt_process_file *file = &query->files.at[i];
    if (strcmp(file->path, path) == 0)
      return file;
    if (!oldest || file->modified < oldest->modified)
      oldest = file;
  }
  return query->files.len == MLT_MAX_PROCESS_FILES ? oldest : NULL;
}

static bool add_file(void *self, struct mlt_process_watch *watch,
                     const struct mlt_process_file *file) {
  (void)self;
  struct mlt_process_query *query = query_of(watch);
  struct mlt_process_file copy;
  if (!MLT_RESERVE(query->files, 1) || !mlt_process_file_copy(&copy, file))
    return false;
  struct mlt_process_file *entry = entry_to_replace(query, file->path);
  if (entry)
    mlt_process_file_clear(entry);
  else
    entry = &query->files.at[query->files.len++];
  *entry = copy;
  return true;
}

static void ask(void *self, struct mlt_process_watch *watch,
                struct mlt_time now, struct mlt_process_answer *out) {
  struct mlt_direct_processes *direct = self;
  if (direct->swept != now.mono)
    mlt_processes_find(direct->queries);
  direct->swept = now.mono;
  *out = query_of(watch)->answer;
}

struct mlt_processes mlt_processes_direct(struct mlt_direct_processes *direct) {
  return (struct mlt_processes){.open = open_watch,
                                .add_file = add_file,
                                .ask = ask,
                                .close = close_watch,
                                .self = direct};
}
