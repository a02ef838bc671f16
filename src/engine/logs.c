/* Gives a job the logs that its processes have as their output, wherever those
 * lie, and the logs that are named after its Slurm job. */
#include "engine/private.h"
#include "layout/layout.h"

enum { MAX_OUTSIDE_LOGS = 16 /* of one job */ };

/* One process may run job after job with the same output, which is then that of
 * the job that wrote last. */
static bool may_claim(const struct mlt_job_slot *slot) {
  return slot->summary && slot->summary->runs &&
         !mlt_job_has_moved_on(slot->job);
}

static bool is_claimed_by(const struct mlt_dir *log,
                          const struct mlt_job_slot *slot) {
  const char *path = log->state->claimed_by;
  return path && strcmp(path, slot->dir->path) == 0;
}

static void claim(struct mlt_engine *engine, struct mlt_dir *log,
                  const struct mlt_job_slot *slot) {
  struct mlt_dir_state *state = log->state;
  if (!state || log == slot->dir || is_claimed_by(log, slot))
    return;
  const struct mlt_job_slot *holder = state->claimed_by ? state->slot : NULL;
  if (holder && may_claim(holder) &&
      (!holder->dir->is_log || slot->dir->is_log) &&
      holder->summary->writer.life == MLT_WRITER_ALIVE)
    return;
  /* Two logs of one process would otherwise trade places, and stay two jobs. */
  if (slot->dir->is_log && slot->dir->state->claimed_by)
    return;
  /* A job that has only its log takes none from a job with files. */
  if (slot->dir->is_log && state->slot && !state->slot->dir->is_log)
    return;
  free(state->claimed_by);
  state->claimed_by = mlt_str_dup(mlt_str(slot->dir->path));
  engine->needs_grouping = true;
}

/* The log at this absolute path, if the scan has it. */
static struct mlt_dir *find_in_tree(const struct mlt_engine *engine,
                                    const char *path) {
  const char *root = engine->jobs.root;
  size_t len = root ? strlen(root) : 0;
  if (!root || strncmp(path, root, len) != 0 || path[len] != '/')
    return NULL;
  struct mlt_dir *dir = mlt_tree_find(&engine->tree, path + len + 1);
  return dir && dir->is_log ? dir : NULL;
}

static size_t count_outside_logs(const struct mlt_job_slot *slot) {
  size_t count = 0;
  for (size_t i = 0; i < slot->members.len; i++)
    count += slot->members.at[i]->is_outside;
  return count;
}

/* One log of a job's processes. */
struct output {
  const char *path; /* absolute */
  uint64_t identity;
  uint32_t owner;
};

static void claim_output(struct mlt_engine *engine, struct mlt_job_slot *slot,
                         struct output output) {
  struct mlt_dir *log = find_in_tree(engine, output.path);
  if (!log)
    log = mlt_tree_outside_log(&engine->tree, output.path);
  if (!log && engine->context.config->follow_output &&
      count_outside_logs(slot) + slot->new_outside_logs < MAX_OUTSIDE_LOGS) {
    slot->new_outside_logs++;
    log = mlt_tree_add_outside_log(&engine->tree, output.path, output.identity,
                                   output.owner);
    if (!log) /* for lack of memory */
      engine->needs_claiming = true;
  }
  if (!log)
    return;
  claim(engine, log, slot);
  /* A relaunch may have made a new file under the same name. */
  if (log->is_outside && is_claimed_by(log, slot)) {
    log->file_stat.identity = output.identity;
    log->file_stat.owner = output.owner;
  }
}

static void claim_outputs(struct mlt_engine *engine, struct mlt_job_slot *slot,
                          const struct mlt_launch_facts *launch) {
  for (size_t i = 0; i < launch->output_count; i++) {
    const struct mlt_process_output *output = &launch->outputs[i];
    uint64_t identity = mlt_file_identity(output->device, output->inode);
    claim_output(engine, slot,
                 (struct output){output->path, identity, output->owner});
  }
}

static bool has_file_of_owner(struct mlt_engine *engine,
                              const struct mlt_job_slot *slot, uint32_t owner) {
  for (size_t i = 0; i < slot->files.len; i++) {
    const struct mlt_file *file = slot->files.at[i]->file;
    struct mlt_file_stat file_stat;
    if (!file->dir->is_outside &&
        mlt_file_look(&engine->tree, file, &file_stat) == 0 &&
        file_stat.owner == owner)
      return true;
  }
  return false;
}

static void claim_restored_log(struct mlt_engine *engine,
                               struct mlt_job_slot *slot,
                               const struct mlt_saved_log *log) {
  if (log->path[0] != '/') {
    struct mlt_dir *dir = mlt_tree_find(&engine->tree, log->path);
    if (dir && dir->is_log)
      claim(engine, dir, slot);
    return;
  }
  /* No process vouches for it any more, so the job's own files must: the
   * directory may hold another user's job by now. */
  if (has_file_of_owner(engine, slot, log->owner))
    claim_output(engine, slot,
                 (struct output){log->path, log->identity, log->owner});
}

void mlt_claim_restored_logs(struct mlt_engine *engine) {
  mlt_saved_logs *logs = &engine->restored_logs;
  if (!mlt_config_reads_logs(engine->context.config))
    return;
  size_t left = 0;
  for (size_t i = 0; i < logs->len; i++) {
    struct mlt_saved_log *log = &logs->at[i];
    const struct mlt_dir *dir = mlt_tree_find(&engine->tree, log->job);
    struct mlt_job_slot *slot =
        dir && dir->state ? dir->state->slot_here : NULL;
    if (!slot) {
      logs->at[left++] = *log;
      continue;
    }
    claim_restored_log(engine, slot, log);
    mlt_saved_log_clear(log);
  }
  logs->len = left;
}

/* A live job, by its Slurm job's id. */
struct slurm_job {
  UT_hash_handle hh;
  const struct mlt_job_slot *slot;
};

static void claim_by_name(struct mlt_engine *engine, struct mlt_dir *dir,
                          const struct slurm_job *jobs) {
  for (size_t i = 0; i < dir->children.len; i++)
    claim_by_name(engine, dir->children.at[i], jobs);
  if (!dir->is_log || (dir->state && dir->state->claimed_by))
    return;
  for (const char *at = dir->name; *at;) {
    size_t len = strspn(at, "0123456789");
    const struct slurm_job *job;
    HASH_FIND(hh, jobs, at, len, job);
    if (job)
      claim(engine, dir, job->slot);
    at += len ? len : 1;
  }
}

static void add_slurm_job(struct slurm_job **jobs,
                          const struct mlt_job_slot *slot) {
  const char *id = slot->summary->writer.job_id;
  struct slurm_job *job = *id ? malloc(sizeof *job) : NULL;
  if (!job)
    return;
  job->slot = slot;
  MLT_ADD_OR_FREE(*jobs, job, id, strlen(id));
}

static bool has_live_writer(const struct mlt_job_slot *slot) {
  return may_claim(slot) && slot->summary->writer.life == MLT_WRITER_ALIVE;
}

static void claim_slurm_logs(struct mlt_engine *engine) {
  struct slurm_job *jobs = NULL;
  MLT_EACH_SLOT (slot, engine)
    if (has_live_writer(slot))
      add_slurm_job(&jobs, slot);
  if (jobs)
    claim_by_name(engine, engine->tree.top, jobs);
  MLT_CLEAR(jobs, free);
}

/* A log above a job's directory is only likely to be that job's. If it shows
 * steps, it may be another training, whose end must not be overlooked. */
static void release_likely_logs(struct mlt_engine *engine,
                                const struct mlt_job_slot *slot) {
  if (!slot->summary || slot->dir->is_log)
    return;
  for (const struct mlt_log_summary *log = slot->summary->logs; log;
       log = log->next) {
    struct mlt_dir *dir = log->step == MLT_NO_STEP
                              ? NULL
                              : mlt_tree_find(&engine->tree, log->path);
    if (!dir || !dir->is_log || dir->state->claimed_by ||
        dir->state->stands_alone || mlt_job_directory(dir->parent))
      continue;
    dir->state->stands_alone = true;
    engine->needs_grouping = true;
  }
}

/* Whoever writes to the log of a job that is over is another job. */
static void release_claims(struct mlt_engine *engine,
                           const struct mlt_job_slot *slot) {
  for (size_t i = 0; i < slot->members.len; i++) {
    struct mlt_dir_state *state = slot->members.at[i]->state;
    if (!state->claimed_by)
      continue;
    free(state->claimed_by);
    state->claimed_by = NULL;
    engine->needs_grouping = true;
  }
}

/* A hash of all that mlt_claim_logs asks of a job that is loaded. */
static uint32_t hash_claim_grounds(const struct mlt_job_slot *slot) {
  const struct mlt_launch_facts *launch = mlt_job_processes(slot->job)->launch;
  uint32_t logs_with_steps = 0;
  for (const struct mlt_log_summary *log = slot->summary->logs; log;
       log = log->next)
    logs_with_steps += log->step != MLT_NO_STEP;
  if (!launch->number && !logs_with_steps)
    return 0;
  uint32_t grounds[] = {launch->number,
                        (uint32_t)launch->writer.pid,
                        (uint32_t)launch->output_count,
                        *launch->job_id != '\0',
                        has_live_writer(slot),
                        mlt_job_is_outlived_by_logs(slot->job),
                        logs_with_steps};
  return (uint32_t)mlt_hash(MLT_HASH_START, grounds, sizeof grounds);
}

void mlt_slot_review_claims(struct mlt_engine *engine,
                            struct mlt_job_slot *slot) {
  uint32_t grounds = hash_claim_grounds(slot);
  if (grounds != slot->claim_grounds)
    engine->needs_claiming = true;
  slot->claim_grounds = grounds;
}

void mlt_claim_logs(struct mlt_engine *engine) {
  if (!mlt_config_reads_logs(engine->context.config) ||
      (!engine->needs_claiming && !engine->needs_grouping))
    return;
  engine->needs_claiming = false;
  MLT_EACH_SLOT (slot, engine) {
    if (slot->phase == MLT_SLOT_RETIRED ||
        (slot->summary && mlt_job_is_outlived_by_logs(slot->job)))
      release_claims(engine, slot);
    slot->new_outside_logs = 0;
    if (!slot->summary) /* its turn comes once it is loaded */
      slot->claim_grounds = 0;
    if (has_live_writer(slot))
      claim_outputs(engine, slot, mlt_job_processes(slot->job)->launch);
  }
  claim_slurm_logs(engine);
  MLT_EACH_SLOT (slot, engine)
    release_likely_logs(engine, slot);
}

struct mlt_dir *mlt_owner_of_log(const struct mlt_engine *engine,
                                 struct mlt_dir *log) {
  const char *claimed_by = log->state ? log->state->claimed_by : NULL;
  struct mlt_dir *job =
      claimed_by ? mlt_tree_find(&engine->tree, claimed_by) : NULL;
  if (job && job->state && job->state->slot_here)
    return job;
  if (log->state && log->state->stands_alone)
    return log;
  return log->is_outside ? NULL : mlt_job_of_log(log);
}

void mlt_drop_outside_logs(struct mlt_engine *engine) {
  struct mlt_dir *outside = engine->tree.outside;
  for (size_t i = outside ? outside->children.len : 0; i-- > 0;) {
    const struct mlt_dir *log = outside->children.at[i];
    const struct mlt_job_slot *slot = log->state ? log->state->slot : NULL;
    if (!slot || slot->members.len == count_outside_logs(slot) ||
        slot->phase == MLT_SLOT_RETIRED || slot->phase == MLT_SLOT_ELSEWHERE)
      mlt_tree_remove_outside_log(&engine->tree, i);
  }
}

void mlt_engine_each_log(const struct mlt_engine *engine,
                         void (*visit)(void *context,
                                       const struct mlt_summary *job,
                                       const struct mlt_log_summary *log),
                         void *context) {
  MLT_EACH_SLOT (slot, engine) {
    const struct mlt_log_summary *log =
        slot->summary ? slot->summary->logs : NULL;
    for (; log; log = log->next)
      visit(context, slot->summary, log);
  }
}
