/* Waiting for a thread that may hang in a call to the disk. */
#ifndef MLT_JOIN_H
#define MLT_JOIN_H
#include "base/wait.h"

#define MLT_JOIN_SLICE_S 0.05

/* Joins the thread, or leaves it behind and returns false once the monotonic
 * deadline has passed. Another thread may move the deadline meanwhile. `result`
 * may be NULL. */
static inline bool mlt_thread_join(pthread_t thread,
                                   const _Atomic double *deadline,
                                   void **result) {
  do {
    struct timespec until =
        mlt_timespec(mlt_clock(CLOCK_REALTIME) + MLT_JOIN_SLICE_S);
    if (pthread_timedjoin_np(thread, result, &until) == 0)
      return true;
  } while (mlt_mono() < *deadline);
  pthread_detach(thread);
  return false;
}
#endif
