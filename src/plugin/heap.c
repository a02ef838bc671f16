#include "plugin/collectd.h"

#include "base/containers.h"
#include "plugin/heap.h"

#include <collectd/core/daemon/utils_cache.h>
#include <malloc.h>

/* Each stands for about a megabyte. */
enum { FEWEST_RUNS = 100, FEWEST_SERIES = 1000 };

static bool has_shrunk(size_t now, size_t peak, size_t fewest) {
  return peak - now >= MLT_MAX(peak / 4, fewest);
}

/* A run's series leave collectd's cache some intervals after the run has gone,
 * and take more memory than the run did. So both are counted. */
void mlt_heap_note(struct mlt_heap *heap, size_t runs) {
  size_t series = uc_get_size();
  heap->peak_runs = MLT_MAX(heap->peak_runs, runs);
  heap->peak_series = MLT_MAX(heap->peak_series, series);
  if (!has_shrunk(runs, heap->peak_runs, FEWEST_RUNS) &&
      !has_shrunk(series, heap->peak_series, FEWEST_SERIES))
    return;
  malloc_trim(0);
  *heap = (struct mlt_heap){runs, series};
}
