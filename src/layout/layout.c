#include "layout/layout.h"

enum { MAX_CLIMB = 2 }; /* from a checkpoint or sub-run up to its run */

/* The first with an opinion decides. */
static const struct mlt_layout *const layouts[] = {&mlt_layout_splits,
                                                   &mlt_layout_huggingface};

bool mlt_dir_is_attempt(const struct mlt_dir *dir) {
  for (size_t i = 0; i < MLT_LEN(layouts); i++)
    if (layouts[i]->is_attempt && layouts[i]->is_attempt(dir))
      return true;
  return false;
}

static bool was_opened_by(const struct mlt_dir *run, struct mlt_writer writer) {
  for (size_t i = 0; i < run->files.len; i++) {
    if (run->files.at[i]->reader->purpose != MLT_PURPOSE_METRICS)
      continue;
    struct mlt_writer other = mlt_file_writer(run->files.at[i]);
    if (other.pid == writer.pid && other.since <= writer.since &&
        mlt_str_equal(other.host, writer.host))
      return true;
  }
  return false;
}

/* Some calls of a logger write sub-runs, from the run's own process. Names with
 * no pid cannot show that. */
static bool shares_writer(const struct mlt_dir *run,
                          const struct mlt_dir *sub_run) {
  for (size_t i = 0; i < sub_run->files.len; i++) {
    if (sub_run->files.at[i]->reader->purpose != MLT_PURPOSE_METRICS)
      continue;
    struct mlt_writer writer = mlt_file_writer(sub_run->files.at[i]);
    if (writer.pid && was_opened_by(run, writer))
      return true;
  }
  return false;
}

static struct mlt_dir *job_of_run(struct mlt_dir *dir) {
  if (dir->is_top)
    return dir;
  for (size_t i = 0; i < MLT_LEN(layouts); i++) {
    struct mlt_dir *job =
        layouts[i]->job_of_run ? layouts[i]->job_of_run(dir) : NULL;
    if (job)
      return job;
  }
  struct mlt_dir *above = mlt_dir_above(dir);
  for (int i = 0; above && i < MAX_CLIMB; i++) {
    if (above->is_run && shares_writer(above, dir))
      return job_of_run(above);
    above = mlt_dir_above(above);
  }
  return dir;
}

/* Accepts NULL. */
static struct mlt_dir *job_at(struct mlt_dir *dir) {
  if (!dir)
    return NULL;
  if (dir->is_run)
    return job_of_run(dir);
  for (size_t i = 0; i < MLT_LEN(layouts); i++)
    if (layouts[i]->holds_job && layouts[i]->holds_job(dir))
      return dir;
  return NULL;
}

static struct mlt_dir *job_of_logs_in(const struct mlt_dir *dir) {
  for (size_t i = 0; i < MLT_LEN(mlt_log_directories); i++) {
    struct mlt_dir *job = job_at(mlt_dir_child(dir, mlt_log_directories[i]));
    if (job)
      return job;
  }
  return NULL;
}

/* Checkpoints belong to the run above them, or to the logs beside them. */
static struct mlt_dir *job_of_checkpoints(struct mlt_dir *dir) {
  struct mlt_dir *at = dir;
  for (int climbed = 0; at && climbed <= MAX_CLIMB; climbed++) {
    struct mlt_dir *job = job_at(at);
    if (!job && climbed < MAX_CLIMB)
      job = job_of_logs_in(at);
    if (job)
      return job;
    at = mlt_dir_above(at);
  }
  return dir;
}

struct mlt_dir *mlt_job_directory(struct mlt_dir *dir) {
  if (dir->is_run)
    return job_of_run(dir);
  return dir->has_checkpoints ? job_of_checkpoints(dir) : NULL;
}

const struct mlt_dir *mlt_run_directory(const struct mlt_file *file) {
  const struct mlt_dir *dir = file->dir;
  if (!file->reader->levels_to_run)
    return dir;
  size_t levels = file->reader->levels_to_run(file->path);
  for (; levels > 0 && !dir->is_top; levels--)
    dir = dir->parent;
  return dir;
}
