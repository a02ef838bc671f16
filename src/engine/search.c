/* Looks for the writer of a job that is not loaded. One that has been silent
 * for longer than RetireAfter may be hanging, and with LocalOnly one that names
 * another host, or none, may be in a container on this one. */
#include "engine/private.h"

#include <math.h>

enum {
  MAX_SEARCHES = 4096, /* at a time; the rest wait their turn */
  LONGEST_HANG_S =
      7 * 86400, /* that is sought, unless a name gives a local pid */
};

static bool can_show_writer(const struct mlt_file *file) {
  return (file->reader->purpose == MLT_PURPOSE_METRICS &&
          file->reader->framing != MLT_FRAMING_NONE) ||
         mlt_file_writer(file).pid ||
         (file->dir->is_log && file->dir->state->slot_here);
}

static double age_of(const struct mlt_engine *engine,
                     const struct mlt_file *file) {
  return engine->context.now.mono - file->changed;
}

bool mlt_slot_names_live_writer(const struct mlt_engine *engine,
                                const struct mlt_job_slot *slot) {
  const struct mlt_processes *processes = engine->jobs.processes;
  for (size_t i = 0; processes && processes->named_life && i < slot->files.len;
       i++) {
    const struct mlt_file *file = slot->files.at[i]->file;
    struct mlt_writer writer = mlt_file_writer(file);
    struct mlt_process_file named = {
        .owner = file->file_stat.owner,
        .modified = file->file_stat.modified,
        .host_is_ours =
            mlt_config_is_local(engine->context.config, writer.host),
        .pid = writer.pid,
        .since = isnan(writer.since) ? 0 : writer.since};
    if (named.pid && named.host_is_ours &&
        processes->named_life(&named) != MLT_LIFE_NONE_FOUND)
      return true;
  }
  return false;
}

void mlt_slot_end_search(struct mlt_engine *engine, struct mlt_job_slot *slot) {
  slot->wants_search = false;
  if (!slot->search)
    return;
  engine->jobs.processes->close(engine->jobs.processes->self, slot->search);
  slot->search = NULL;
  engine->searches--;
}

static bool is_worth_searching(struct mlt_engine *engine,
                               const struct mlt_job_slot *slot,
                               struct mlt_file *file) {
  if (!can_show_writer(file))
    return false;
  struct mlt_writer writer = mlt_file_writer(file);
  if (slot->phase == MLT_SLOT_ELSEWHERE) {
    if (mlt_hash_of_host(writer.host) != slot->host)
      return false;
    mlt_file_refresh(&engine->tree, file);
  }
  return file->file_stat.type && age_of(engine, file) < LONGEST_HANG_S;
}

/* Opens the search, or tells it of the files' growth. */
static void tell_of_files(struct mlt_engine *engine,
                          struct mlt_job_slot *slot) {
  const struct mlt_processes *processes = engine->jobs.processes;
  const struct mlt_config *config = engine->context.config;
  for (size_t i = 0; i < slot->files.len; i++) {
    struct mlt_file *file = slot->files.at[i]->file;
    double modified = file->file_stat.modified;
    if (!is_worth_searching(engine, slot, file))
      continue;
    if (!slot->search) {
      slot->search =
          processes->open(processes->self, config->path, &config->commands);
      if (!slot->search)
        return;
      engine->searches++;
    }
    struct mlt_written_file written = {file->path, file->reader,
                                       &file->file_stat, mlt_file_writer(file)};
    mlt_jobs_tell_of_file(&engine->jobs, slot->search, &written,
                          modified && modified != file->file_stat.modified);
  }
}

/* The kernel names the writer of a file with no pid only at its next write. */
static bool may_be_written_soon(const struct mlt_engine *engine,
                                const struct mlt_job_slot *slot) {
  for (size_t i = 0; slot->phase == MLT_SLOT_ELSEWHERE && i < slot->files.len;
       i++) {
    const struct mlt_file *file = slot->files.at[i]->file;
    if (can_show_writer(file) && !mlt_file_writer(file).host.len &&
        age_of(engine, file) < MLT_DEFAULT_RETIRE_S)
      return true;
  }
  return false;
}

enum mlt_search_result mlt_slot_search(struct mlt_engine *engine,
                                       struct mlt_job_slot *slot) {
  const struct mlt_processes *processes = engine->jobs.processes;
  if (slot->wants_search && processes) {
    if (!slot->search && engine->searches == MAX_SEARCHES)
      return MLT_SEARCH_GOES_ON;
    tell_of_files(engine, slot);
  }
  slot->wants_search = false;
  if (!processes || !slot->search)
    return MLT_SEARCH_FAILED;
  struct mlt_process_answer answer;
  processes->ask(processes->self, slot->search, engine->context.now, &answer);
  bool is_alive =
      answer.life == MLT_LIFE_ALIVE || answer.life == MLT_LIFE_SUSPENDED;
  bool is_found =
      slot->phase == MLT_SLOT_ELSEWHERE ? answer.written_here : is_alive;
  if (!is_found && (answer.life == MLT_LIFE_NOT_LOOKED ||
                    answer.life == MLT_LIFE_CANNOT_TELL ||
                    may_be_written_soon(engine, slot)))
    return MLT_SEARCH_GOES_ON;
  if (is_alive)
    mlt_known_process_set(&slot->known_process, answer.launch);
  mlt_slot_end_search(engine, slot);
  return is_found ? MLT_SEARCH_FOUND : MLT_SEARCH_FAILED;
}
