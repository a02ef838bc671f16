#include "stats/slowdown.h"

enum {
  BLOCKS_PER_AFTER = 15,
  LEAST_STEPS = 3, /* in a block */
  LEAST_BLOCKS = 3,
  NEW_PHASE_FACTOR =
      20,               /* so great a jump is other work, not the same slower */
  ACCEPTED_AFTERS = 24, /* a slowdown that lasts this long is the new normal */
};

double mlt_median(float *values, size_t len) {
  for (size_t i = 1; i < len; i++)
    for (size_t k = i; k > 0 && values[k] < values[k - 1]; k--) {
      float larger = values[k - 1];
      values[k - 1] = values[k];
      values[k] = larger;
    }
  return values[(len - 1) / 2];
}

static void judge_block(struct mlt_slowdown *slowdown,
                        const struct mlt_alert_settings *rule, double step_s,
                        double elapsed_s) {
  if (slowdown->learned < MLT_LEARNING_BLOCKS) {
    slowdown->learning[slowdown->learned++] = (float)MLT_MIN(step_s, 1e30);
    slowdown->baseline_s = mlt_median(slowdown->learning, slowdown->learned);
    return;
  }
  double ratio = step_s / slowdown->baseline_s;
  if (ratio >= NEW_PHASE_FACTOR ||
      slowdown->streak.elapsed_s > ACCEPTED_AFTERS * rule->after_s) {
    *slowdown = (struct mlt_slowdown){0};
    return;
  }
  /* A streak ends only halfway back to the baseline, so noise cannot flap it.
   */
  if (ratio >
      (slowdown->streak.blocks ? (1 + rule->factor) / 2 : rule->factor)) {
    slowdown->streak.sum += step_s;
    slowdown->streak.elapsed_s += elapsed_s;
    slowdown->streak.blocks++;
    slowdown->is_slow |=
        slowdown->streak.blocks >= LEAST_BLOCKS &&
        slowdown->streak.elapsed_s >= rule->after_s &&
        mlt_slowdown_step_s(slowdown) > rule->factor * slowdown->baseline_s;
    return;
  }
  slowdown->is_slow = false;
  memset(&slowdown->streak, 0, sizeof slowdown->streak);
  /* Slowly, or a short fast spell would make the usual pace look slow. */
  slowdown->baseline_s += (step_s - slowdown->baseline_s) / 64;
}

void mlt_slowdown_add(struct mlt_slowdown *slowdown,
                      const struct mlt_alert_settings *rule, double step_s,
                      double elapsed_s) {
  __typeof__(slowdown->block) *block = &slowdown->block;
  block->count++;
  block->sum += step_s;
  block->elapsed_s += elapsed_s;
  if (step_s > block->max) {
    block->max = step_s;
    block->max_elapsed_s = elapsed_s;
  }
  double rest_s = block->elapsed_s - block->max_elapsed_s;
  if (block->count < LEAST_STEPS || rest_s * BLOCKS_PER_AFTER < rule->after_s)
    return;
  double mean_s = (block->sum - block->max) / (block->count - 1);
  /* The slowest step counts as an ordinary one. */
  double covered_s = rest_s * block->count / (block->count - 1);
  memset(block, 0, sizeof *block);
  judge_block(slowdown, rule, mean_s, covered_s);
}
