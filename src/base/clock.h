/* The real time, for the plugin and the command. The core is told the time. */
#ifndef MLT_CLOCK_H
#define MLT_CLOCK_H
#include <time.h>

/* Silences are timed on `mono`; `wall` is for comparing with files. */
struct mlt_time {
  double wall, mono;
};

static inline double mlt_seconds(struct timespec time) {
  return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static inline struct timespec mlt_timespec(double seconds) {
  time_t whole = (time_t)seconds;
  return (struct timespec){whole, (long)((seconds - (double)whole) * 1e9)};
}

static inline double mlt_clock(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return mlt_seconds(time);
}

static inline struct mlt_time mlt_now(void) {
  return (struct mlt_time){mlt_clock(CLOCK_REALTIME),
                           mlt_clock(CLOCK_MONOTONIC)};
}
#endif
