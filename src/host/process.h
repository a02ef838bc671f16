/* Whether the process that wrote a file still lives on this host. */
#ifndef MLT_PROCESS_H
#define MLT_PROCESS_H
#include <stdint.h>

enum mlt_writer_life {
  MLT_WRITER_UNSEEN, /* on another host, or a notebook's kernel, or unnamed */
  MLT_WRITER_ALIVE,
  MLT_WRITER_EXITED,
  MLT_WRITER_CANNOT_TELL, /* a read of /proc failed */
};

/* The writer is alive only if `pid` runs as `owner` and is older than `age_s`,
 * which rules out a reused pid and most pids from another container. */
typedef enum mlt_writer_life mlt_process_probe(int64_t pid, uint32_t owner,
                                               double age_s);
mlt_process_probe mlt_process_life;
#endif
