/* A run's steps: where it is, how fast it goes, and what restarts have cost.
 * It follows one tag, the run's clock, in one file at a time. */
#ifndef MLT_PROGRESS_H
#define MLT_PROGRESS_H
#include "stats/gaps.h"
#include "stats/sampler.h"
#include "stats/slowdown.h"

/* The clock tag has a new step in one file. */
struct mlt_step_update {
  uint32_t source;
  int64_t pid;   /* or 0 */
  double opened; /* the time of the file's first record */
  bool is_first; /* in this file: there is no step before */
  bool is_new_clock;
  int64_t step_before, step;
  double time_before, time;
  int64_t run_step; /* the run's last, in whichever file */
  double run_time;
  double seconds; /* the step time, if the file states it; else NaN */
};

enum { MLT_PACE_STEPS = 9 };

/* All zeros has seen nothing. */
struct mlt_steps {
  uint32_t source; /* the file that is followed */
  int64_t pid, first_step, step, highest;
  double first_time, time;
  uint64_t ticks, restarts;
  double redone_steps;
  double kept_s, kept_steps;     /* spent on steps that still stand */
  MLT_ARRAY(double) vain_starts; /* restarts since the last new highest step */

  float pace[MLT_PACE_STEPS];
  uint32_t paces;
  struct mlt_sampler *sampler;
  struct mlt_slowdown slowdown;
  struct mlt_gaps gaps;
  bool lacked_memory; /* for its owner to report, and clear */

  /* For files with no times, which are timed by when they were written. */
  bool is_timeless;
  int64_t dated_step;
};

/* False if the tick is another writer's, and was ignored. */
bool mlt_progress_tick(struct mlt_steps *progress,
                       const struct mlt_config *config,
                       const struct mlt_step_update *tick);
/* A file with no times has been read to its end, and was written at `time`. */
void mlt_progress_date(struct mlt_steps *progress,
                       const struct mlt_config *config, double time);
void mlt_progress_clear(struct mlt_steps *progress);

/* The median of the last few step times, or NaN. */
double mlt_progress_step_s(const struct mlt_steps *progress);
/* The share of the time so far, and `idle_s` more, spent on steps kept. */
double mlt_progress_goodput(const struct mlt_steps *progress, double idle_s);
#endif
