#include "host/census.h"

#include <dirent.h>
#include <errno.h>

/* A new process often changes its user and program just after the fork. */
#define YOUTH_S 5.0
#define REREAD_AFTER_S 60.0

enum { MAX_PROCESSES = 200000 };

struct mlt_census_entry *mlt_census_find(const struct mlt_census *census,
                                         int64_t pid) {
  struct mlt_census_entry *entry;
  HASH_FIND(hh, census->entries, &pid, sizeof pid, entry);
  return entry;
}

static struct mlt_census_entry *add_entry(struct mlt_census *census,
                                          int64_t pid) {
  if (HASH_COUNT(census->entries) >= MAX_PROCESSES)
    return NULL;
  return MLT_ADD_NEW(census->entries, pid, pid);
}

static int count_process(struct mlt_census *census,
                         const struct mlt_procfs *proc, int64_t pid,
                         uint64_t inode, double now) {
  struct mlt_census_entry *entry = mlt_census_find(census, pid);
  /* A pid that is used again gets a directory with a new inode. */
  bool is_new = !entry || entry->inode != inode;
  if (!entry)
    entry = add_entry(census, pid);
  if (!entry)
    return -ENOMEM;
  if (is_new) {
    entry->inode = inode;
    entry->first_seen = entry->read_at = now;
  }

  bool is_young = entry->read_at - entry->first_seen < YOUTH_S;
  if (is_young || now - entry->read_at > REREAD_AFTER_S) {
    int error = mlt_proc_status(proc, pid, &entry->status);
    if (error != 0)
      return error;
    entry->read_at = now;
  }
  if (is_young)
    entry->young_in_sweep = census->sweeps;
  entry->seen_in_sweep = census->sweeps;
  return 0;
}

static void link_children(struct mlt_census *census) {
  struct mlt_census_entry *entry, *next;
  HASH_ITER (hh, census->entries, entry, next) {
    entry->first_child = entry->next_sibling = NULL;
    if (entry->seen_in_sweep != census->sweeps) {
      HASH_DEL(census->entries, entry);
      free(entry);
    }
  }
  MLT_EACH (child, census->entries) {
    struct mlt_census_entry *parent =
        mlt_census_find(census, child->status.parent);
    if (parent) {
      child->next_sibling = parent->first_child;
      parent->first_child = child;
    }
  }
}

void mlt_census_sweep(struct mlt_census *census, const struct mlt_procfs *proc,
                      double now) {
  DIR *directory = opendir(proc->root);
  if (!directory) {
    census->error = -errno;
    return;
  }
  census->sweeps++;
  census->error = 0;
  for (struct dirent *entry; (entry = readdir(directory));) {
    int64_t pid = strtoll(entry->d_name, NULL, 10);
    if (pid <= 0)
      continue;
    int error = count_process(census, proc, pid, entry->d_ino, now);
    if (error != 0 && error != -ESRCH)
      census->error = error;
  }
  closedir(directory);
  link_children(census);
}

void mlt_census_clear(struct mlt_census *census) {
  MLT_CLEAR(census->entries, free);
}
