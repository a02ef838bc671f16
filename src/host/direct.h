/* The table of processes.h with no service behind it, for the command: one
 * sweep of /proc answers for all jobs, on the caller's thread. It tells who is
 * alive now, and nothing of sleep or of how a process ended. */
#ifndef MLT_HOST_DIRECT_H
#define MLT_HOST_DIRECT_H
#include "host/processes.h"

/* All zeros at first. It must outlive the watches. */
struct mlt_direct_processes {
  struct mlt_process_query *queries; /* one for each watch */
  double swept;                      /* the `now` of the last sweep */
};

struct mlt_processes mlt_processes_direct(struct mlt_direct_processes *direct);
#endif
