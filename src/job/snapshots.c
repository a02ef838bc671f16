/* The hook's snapshots of a job's processes. A snapshot belongs to the job
 * whose process wrote it, even from another directory, as when a scheduler's
 * prologue starts the hook and does not know where the job will write. */
#include "job/private.h"

#include <math.h>

/* A process's snapshot, wherever in the Directory it lies. */
struct mlt_snapshot_entry {
  UT_hash_handle hh;
  uint64_t key;
  struct mlt_input *input;
};

static uint64_t key_of(const struct mlt_jobs *jobs, const char *host,
                       int64_t pid, uint32_t owner) {
  bool is_local = mlt_config_is_local(jobs->context->config, mlt_str(host));
  uint64_t hash = mlt_hash_text(MLT_HASH_START, is_local ? "" : host);
  return mlt_hash(mlt_hash(hash, &pid, sizeof pid), &owner, sizeof owner);
}

static struct mlt_snapshot_entry *find_entry(const struct mlt_jobs *jobs,
                                             uint64_t key) {
  struct mlt_snapshot_entry *entry;
  HASH_FIND(hh, jobs->snapshots, &key, sizeof key, entry);
  return entry;
}

static bool is_snapshot(const struct mlt_input *input) {
  return input->reader->purpose == MLT_PURPOSE_STATUS && input->pid;
}

void mlt_input_note_snapshot(struct mlt_input *input) {
  struct mlt_job *job = input->run->job;
  struct mlt_time now = job->context->now;
  if (!is_snapshot(input))
    return;
  if (input->newness->predates_watch) {
    input->last_beat = now.mono - fmax(now.wall - input->modified, 0);
  } else {
    input->beat_spacing_s = input->last_beat ? now.mono - input->last_beat : 0;
    input->last_beat = now.mono;
  }
  if (input->snapshot_key)
    return;
  input->snapshot_key =
      key_of(job->jobs, input->host, input->pid, input->owner);
  struct mlt_snapshot_entry *entry = find_entry(job->jobs, input->snapshot_key);
  if (!entry)
    entry = MLT_ADD_NEW(job->jobs->snapshots, key, input->snapshot_key);
  if (!entry)
    mlt_lacks_memory(job->context, input->path);
  else if (!entry->input || entry->input->modified <= input->modified)
    entry->input = input;
}

void mlt_input_forget_snapshot(const struct mlt_input *input) {
  struct mlt_jobs *jobs = input->run->job->jobs;
  struct mlt_snapshot_entry *entry = find_entry(jobs, input->snapshot_key);
  if (!entry || entry->input != input)
    return;
  HASH_DEL(jobs->snapshots, entry);
  free(entry);
}

/* That process's snapshot, if it lies in another job's directory. */
static struct mlt_input *find_elsewhere(const struct mlt_job *job,
                                        const char *host,
                                        const struct mlt_process_id *process) {
  const struct mlt_snapshot_entry *entry = find_entry(
      job->jobs, key_of(job->jobs, host, process->inner_pid, process->uid));
  if (!entry || entry->input->run->job == job)
    return NULL;
  /* It may be from an earlier process with the same pid. */
  return entry->input->modified >= job->answer.launch->started - 1
             ? entry->input
             : NULL;
}

static void add_from_elsewhere(const struct mlt_job *job,
                               struct mlt_snapshot_list *list) {
  const struct mlt_launch_facts *launch = job->answer.launch;
  if (!job->jobs->snapshots || !launch->number || !job->main_run)
    return;
  const struct mlt_input *writer = mlt_job_find_writer(job);
  const char *host = writer ? writer->host : job->context->config->hosts[0];
  const struct mlt_process_id *ranks =
      launch->rank_count ? launch->ranks : &launch->writer;
  for (size_t i = 0;
       i < MLT_MAX(launch->rank_count, 1) && list->len < MLT_MAX_RANKS; i++) {
    struct mlt_input *input = find_elsewhere(job, host, &ranks[i]);
    if (input)
      list->at[list->len++] = input;
  }
}

void mlt_job_join_snapshots(const struct mlt_job *job) {
  struct mlt_snapshot_list list;
  list.len = 0;
  add_from_elsewhere(job, &list);
  for (size_t i = 0; i < list.len; i++)
    if (!list.at[i]->run->job->main_run)
      list.at[i]->is_another_jobs = true;
}

void mlt_job_list_snapshots(const struct mlt_job *job,
                            struct mlt_snapshot_list *list) {
  list->len = 0;
  add_from_elsewhere(job, list);
  MLT_EACH_INPUT (input, job)
    if (is_snapshot(input) && !input->is_another_jobs &&
        list->len < MLT_MAX_RANKS)
      list->at[list->len++] = input;
}

const struct mlt_input *mlt_job_newest_heartbeat(const struct mlt_job *job) {
  const struct mlt_input *newest = NULL;
  MLT_EACH_INPUT (input, job)
    if (is_snapshot(input) && input->ending.outcome == MLT_OUTCOME_RUNNING &&
        (!newest || input->last_beat > newest->last_beat))
      newest = input;
  return newest;
}
