/* Which job a log belongs to, as far as names tell. */
#include "layout/layout.h"

enum { MAX_LEVELS = 3, MAX_DIRECTORIES = 256 };

/* Slurm writes NAME.err beside NAME.out. Returns the log itself if it is not
 * the second of such a pair. */
static struct mlt_dir *first_of_pair(struct mlt_dir *log) {
  char name[NAME_MAX + 1];
  struct mlt_str own = mlt_str(log->name);
  if (!mlt_str_ends(own, ".err") || own.len > NAME_MAX)
    return log;
  stpcpy(mempcpy(name, own.at, own.len - strlen("err")), "out");
  struct mlt_dir *out = mlt_dir_child(log->parent, name);
  return out && out->is_log ? out : log;
}

struct census {
  struct mlt_dir *job;
  size_t directories;
  bool has_several;
};

static void count_jobs(struct mlt_dir *dir, int level, struct census *census) {
  struct mlt_dir *job = dir->is_log ? NULL : mlt_job_directory(dir);
  if (++census->directories > MAX_DIRECTORIES ||
      (job && census->job && job != census->job))
    census->has_several = true;
  if (job)
    census->job = job;
  for (size_t i = 0;
       level < MAX_LEVELS && i < dir->children.len && !census->has_several; i++)
    count_jobs(dir->children.at[i], level + 1, census);
}

static bool is_only_log(struct mlt_dir *log) {
  const struct mlt_dir *dir = log->parent;
  for (size_t i = 0; i < dir->children.len; i++) {
    struct mlt_dir *child = dir->children.at[i];
    if (i == MAX_DIRECTORIES || (child->is_log && first_of_pair(child) != log))
      return false;
  }
  return true;
}

struct mlt_dir *mlt_job_of_log(struct mlt_dir *log) {
  log = first_of_pair(log);
  struct mlt_dir *job = mlt_job_directory(log->parent);
  if (job)
    return job;
  /* Beside other logs, it may be that of a job which only prints. */
  struct census census = {0};
  if (is_only_log(log))
    count_jobs(log->parent, 0, &census);
  return census.job && !census.has_several ? census.job : log;
}
