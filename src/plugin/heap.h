/* Gives freed memory back to the system. malloc does that by itself only for
 * the end of its heap, so after many runs are deleted the daemon would stay as
 * large as it ever was. */
#ifndef MLT_HEAP_H
#define MLT_HEAP_H
#include <stddef.h>

/* All zeros to begin with. One thread uses it. */
struct mlt_heap {
  size_t peak_runs, peak_series; /* since memory was last given back */
};

/* Once a poll, with the number of runs that are in memory. */
void mlt_heap_note(struct mlt_heap *heap, size_t runs);
#endif
