/* Whether the process that wrote a file still lives on this host. */
#ifndef MLT_PROCESS_H
#define MLT_PROCESS_H
#include <stdbool.h>
#include <stdint.h>

/* True only if `pid` runs as `owner` and is older than `age_s`, which rules
 * out a reused pid and most pids from another container. A notebook's kernel
 * outlives its jobs, so it is never called alive. */
bool mlt_process_is_alive(int64_t pid, uint32_t owner, double age_s);
#endif
