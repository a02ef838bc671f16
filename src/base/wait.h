/* Waiting between threads, on the monotonic clock. */
#ifndef MLT_WAIT_H
#define MLT_WAIT_H
#include "base/clock.h"

#include <pthread.h>
#include <stdbool.h>

static inline void mlt_cond_init(pthread_cond_t *cond) {
  pthread_condattr_t attributes;
  pthread_condattr_init(&attributes);
  pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
  pthread_cond_init(cond, &attributes);
  pthread_condattr_destroy(&attributes);
}

/* False once the monotonic `deadline` has passed. */
static inline bool mlt_cond_wait(pthread_cond_t *cond, pthread_mutex_t *lock,
                                 double deadline) {
  struct timespec until = mlt_timespec(deadline);
  return pthread_cond_timedwait(cond, lock, &until) == 0;
}

static inline double mlt_mono(void) { return mlt_clock(CLOCK_MONOTONIC); }
#endif
