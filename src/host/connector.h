/* The kernel's process connector: a netlink socket that tells of each thread's
 * exit. A filter in the kernel keeps back most that we do not follow. */
#ifndef MLT_CONNECTOR_H
#define MLT_CONNECTOR_H
#include "host/procfs.h"

enum { MLT_FILTER_BITS = 2048 };

struct mlt_connector {
  int fd;
  /* How many followed pids have each hash. The filter is a bitmap of these,
   * whose size does not grow with their number. */
  uint32_t followed[MLT_FILTER_BITS];
};

struct mlt_thread_exit {
  int64_t pid, thread;
  int wait_status;
};

/* These return 0 or a negative errno. */
int mlt_connector_open(struct mlt_connector *connector,
                       const struct mlt_procfs *proc);
int mlt_connector_follow(struct mlt_connector *connector, int64_t pid);
/* -EAGAIN when there is no more, and -ENOBUFS if some were dropped. */
int mlt_connector_next(struct mlt_connector *connector,
                       struct mlt_thread_exit *out);

void mlt_connector_forget(struct mlt_connector *connector, int64_t pid);
void mlt_connector_close(struct mlt_connector *connector);
#endif
