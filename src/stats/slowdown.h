/* Notices that steps have become lastingly slower than the run's own baseline.
 * Steps are judged in blocks, each without its slowest step, so that neither
 * a heavy tail nor an evaluation pause counts as a slowdown. */
#ifndef MLT_SLOWDOWN_H
#define MLT_SLOWDOWN_H
#include "config/alerts.h"

#include <stdint.h>

enum { MLT_LEARNING_BLOCKS = 5 };

/* Step times in a row, and the time that they cover. */
struct mlt_step_block {
  double sum, min, max, elapsed_s, max_elapsed_s;
  uint32_t count;
};

/* All zeros has no baseline yet. */
struct mlt_slowdown {
  struct mlt_step_block block, slow_in_a_row;
  struct {
    double sum, elapsed_s;
    uint32_t blocks;
  } streak; /* of slow blocks */
  float learning[MLT_LEARNING_BLOCKS];
  /* What the slowest step added to the mean, in the latest usual blocks. */
  float pauses[MLT_LEARNING_BLOCKS];
  uint32_t learned;
  double learned_s, baseline_s;
  bool is_slow;
};

/* `elapsed_s` is the time that this measurement of the step time covers. */
void mlt_slowdown_add(struct mlt_slowdown *slowdown,
                      const struct mlt_alert_settings *rule, double step_s,
                      double elapsed_s);

static inline double mlt_slowdown_step_s(const struct mlt_slowdown *slowdown) {
  return slowdown->streak.sum / slowdown->streak.blocks;
}

/* Sorts `values`, of which there are at least one and at most a few. */
double mlt_median(float *values, size_t len);
#endif
