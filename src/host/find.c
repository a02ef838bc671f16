/* Finding processes without the service, on the calling thread. */
#include "host/cgroup.h"
#include "host/writers.h"

#include <errno.h>
#include <unistd.h>

/* The search that decides: the newest file of those that found the most. */
static const struct mlt_writer_search *
best_of(const struct mlt_writer_search *searches, size_t count) {
  const struct mlt_writer_search *best = &searches[0];
  for (size_t i = 1; i < count; i++) {
    const struct mlt_writer_search *search = &searches[i];
    if (search->finding > best->finding ||
        (search->finding == best->finding &&
         search->file.modified > best->file.modified))
      best = search;
  }
  return best;
}

static void describe(struct mlt_host *host, const struct mlt_process *process,
                     struct mlt_process_answer *answer) {
  struct mlt_program program;
  struct mlt_environment environment;
  mlt_program_read(host, process, &program);
  mlt_environment_read(host, process, &environment);
  bool is_suspended =
      process->stat.is_stopped ||
      mlt_cgroup_is_frozen(&host->proc, process->stat.live_thread);
  answer->life = is_suspended ? MLT_LIFE_SUSPENDED : MLT_LIFE_ALIVE;
  answer->launches = 1;
  answer->launch_key = program.launch_key;
  answer->started = mlt_proc_started(&host->proc, process->stat.start_ticks);
  answer->writer = mlt_process_id(process);
  answer->writer.rank = environment.rank;
  memcpy(answer->boot_id, host->boot_id, sizeof answer->boot_id);
  memcpy(answer->job_id, environment.job_id, sizeof answer->job_id);
  memcpy(answer->container, environment.container, sizeof answer->container);
}

static void answer_query(struct mlt_host *host, struct mlt_process_query *query,
                         const struct mlt_writer_search *searches) {
  struct mlt_process_answer *answer = &query->answer;
  *answer = (struct mlt_process_answer){
      .life = MLT_LIFE_NONE_FOUND, .ending = {.reason = "", .exit_code = -1}};
  if (query->file_count == 0)
    return;
  const struct mlt_writer_search *best = best_of(searches, query->file_count);
  answer->written_here = best->finding >= MLT_FOUND_NOTEBOOK;
  if (best->finding == MLT_FOUND_JOB) {
    describe(host, &best->process, answer);
    return;
  }
  if (best->finding == MLT_FOUND_ERROR)
    answer->life = MLT_LIFE_CANNOT_TELL;
  const struct mlt_writer_search *newest = &searches[0];
  for (size_t i = 1; i < query->file_count; i++)
    if (searches[i].file.modified > newest->file.modified)
      newest = &searches[i];
  answer->named_is_gone = mlt_named_is_gone(newest);
}

static int search_all(struct mlt_host *host, struct mlt_writer_search *searches,
                      size_t count) {
  struct mlt_writer_search **unnamed = calloc(count + 1, sizeof *unnamed);
  size_t unnamed_count = 0;
  if (!unnamed)
    return -ENOMEM;
  mlt_census_sweep(&host->census, &host->proc, mlt_now().mono);
  for (size_t i = 0; i < count; i++) {
    struct mlt_writer_search *search = &searches[i];
    if (search->file.pid <= 0) {
      unnamed[unnamed_count++] = search;
      continue;
    }
    mlt_find_by_name(host, search);
    if (search->finding == MLT_FOUND_JOB && search->process.stat.is_zombie)
      search->finding = MLT_FOUND_NOTHING;
  }
  mlt_find_by_descriptors(host, unnamed, unnamed_count);
  free(unnamed);
  return 0;
}

int mlt_processes_find(struct mlt_process_query *queries, size_t count) {
  size_t total = 0;
  for (size_t i = 0; i < count; i++)
    total += queries[i].file_count;
  struct mlt_writer_search *searches = calloc(total + 1, sizeof *searches);
  if (!searches)
    return -ENOMEM;
  struct mlt_writer_search *next = searches;
  for (size_t i = 0; i < count; i++)
    for (size_t j = 0; j < queries[i].file_count; j++)
      *next++ = (struct mlt_writer_search){.file = queries[i].files[j],
                                           .commands = queries[i].commands};

  struct mlt_host host;
  mlt_host_init(&host, "/proc");
  int error = search_all(&host, searches, total);
  next = searches;
  for (size_t i = 0; error == 0 && i < count; i++) {
    answer_query(&host, &queries[i], next);
    next += queries[i].file_count;
  }
  for (size_t i = 0; i < total; i++)
    mlt_writer_search_clear(&searches[i]);
  free(searches);
  mlt_host_clear(&host);
  return error;
}

enum mlt_process_life
mlt_process_named_life(const struct mlt_process_file *file) {
  if (!file->host_is_ours || file->pid <= 1)
    return MLT_LIFE_NONE_FOUND;
  struct mlt_host host = {
      .proc = {.root = "/proc", .ticks_per_s = (double)sysconf(_SC_CLK_TCK)}};
  struct mlt_process process;
  int error = mlt_host_process(&host, file->pid, &process);
  if (error != 0)
    return error == -ESRCH ? MLT_LIFE_NONE_FOUND : MLT_LIFE_CANNOT_TELL;
  if (process.stat.is_zombie || !mlt_fits_name(&host.proc, &process, file))
    return MLT_LIFE_NONE_FOUND;
  return MLT_LIFE_ALIVE;
}
