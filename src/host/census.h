/* Every process of this host, and whose child it is. One sweep serves all jobs,
 * and reads again only what may have changed. */
#ifndef MLT_CENSUS_H
#define MLT_CENSUS_H
#include "base/containers.h"
#include "host/procfs.h"

/* What activity.c keeps of a process. All zeros is "not measured yet". */
struct mlt_usage {
  uint64_t start_ticks, cpu_ticks;
  struct mlt_proc_io io;
  double measured_at, busy_at;
  uint64_t read_in_sweep, visit;
};

struct mlt_census_entry {
  int64_t pid;
  struct mlt_proc_status status; /* up to a minute old */
  struct mlt_census_entry *first_child, *next_sibling;
  /* The last sweep in which it was new, and so might yet exec. */
  uint64_t young_in_sweep;
  struct mlt_usage usage;

  uint64_t inode, seen_in_sweep;
  double first_seen, read_at;
  UT_hash_handle hh;
};

/* All zeros is empty. */
struct mlt_census {
  struct mlt_census_entry *entries;
  uint64_t sweeps;
  uint64_t visits; /* numbers the walks of activity.c */
  int error;       /* not 0 if the last sweep may have missed a process */
};

void mlt_census_sweep(struct mlt_census *census, const struct mlt_procfs *proc,
                      double now);
/* An entry lasts until the next sweep. */
struct mlt_census_entry *mlt_census_find(const struct mlt_census *census,
                                         int64_t pid);
void mlt_census_clear(struct mlt_census *census);
#endif
