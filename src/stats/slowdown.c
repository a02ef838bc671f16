#include "stats/slowdown.h"

enum {
  BLOCKS_PER_AFTER = 15,
  LEAST_STEPS = 3, /* in a block */
  LEAST_BLOCKS = 3,
  PAUSE_FACTOR = 3,     /* see is_slow_block */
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

static void add_step(struct mlt_step_block *block, double step_s,
                     double elapsed_s) {
  if (!block->count || step_s < block->min)
    block->min = step_s;
  if (step_s > block->max) {
    block->max = step_s;
    block->max_elapsed_s = elapsed_s;
  }
  block->count++;
  block->sum += step_s;
  block->elapsed_s += elapsed_s;
}

/* These two leave out the block's slowest step. */
static double mean_of(const struct mlt_step_block *block) {
  return (block->sum - block->max) / (block->count - 1);
}

static double length_of(const struct mlt_step_block *block) {
  return block->elapsed_s - block->max_elapsed_s;
}

/* The slowest step counts as an ordinary one. */
static double time_covered_by(const struct mlt_step_block *block) {
  return length_of(block) * block->count / (block->count - 1);
}

static void learn(struct mlt_slowdown *slowdown,
                  const struct mlt_step_block *block) {
  double step_s = mean_of(block);
  double pause_s = block->sum / block->count - step_s;
  memmove(slowdown->pauses + 1, slowdown->pauses,
          sizeof slowdown->pauses - sizeof *slowdown->pauses);
  slowdown->pauses[0] = (float)MLT_MIN(pause_s, 1e30);
  if (slowdown->learned == MLT_LEARNING_BLOCKS) {
    /* Slowly, or a short fast spell would make the usual pace look slow. */
    slowdown->baseline_s += (step_s - slowdown->baseline_s) / 64;
    return;
  }
  slowdown->learning[slowdown->learned++] = (float)MLT_MIN(step_s, 1e30);
  slowdown->baseline_s = mlt_median(slowdown->learning, slowdown->learned);
  slowdown->learned_s += time_covered_by(block);
}

/* A job that logs seldom has long blocks, and need not show all of them. */
static bool has_baseline(const struct mlt_slowdown *slowdown,
                         const struct mlt_alert_settings *rule) {
  return slowdown->learned == MLT_LEARNING_BLOCKS ||
         slowdown->learned_s * BLOCKS_PER_AFTER >=
             MLT_LEARNING_BLOCKS * rule->after_s;
}

static bool is_slow_block(const struct mlt_slowdown *slowdown,
                          const struct mlt_alert_settings *rule,
                          const struct mlt_step_block *block) {
  /* A streak ends only halfway back to the baseline, so noise cannot flap it.
   */
  double factor =
      slowdown->streak.blocks ? (1 + rule->factor) / 2 : rule->factor;
  double limit_s = factor * slowdown->baseline_s;
  if (!has_baseline(slowdown, rule) || mean_of(block) <= limit_s)
    return false;
  if (block->min > limit_s)
    return true;
  /* If the job pauses in most blocks, this one may merely hold two pauses. */
  float pauses[MLT_LEARNING_BLOCKS];
  memcpy(pauses, slowdown->pauses, sizeof pauses);
  double pause_s = mlt_median(pauses, slowdown->learned);
  return mean_of(block) > slowdown->baseline_s + PAUSE_FACTOR * pause_s;
}

static void judge_block(struct mlt_slowdown *slowdown,
                        const struct mlt_alert_settings *rule,
                        const struct mlt_step_block *block) {
  if (slowdown->streak.elapsed_s > ACCEPTED_AFTERS * rule->after_s) {
    *slowdown = (struct mlt_slowdown){0};
    return;
  }
  if (!is_slow_block(slowdown, rule, block)) {
    slowdown->is_slow = false;
    memset(&slowdown->streak, 0, sizeof slowdown->streak);
    learn(slowdown, block);
    return;
  }
  slowdown->streak.sum += mean_of(block);
  slowdown->streak.elapsed_s += time_covered_by(block);
  slowdown->streak.blocks++;
  if (slowdown->streak.blocks >= LEAST_BLOCKS &&
      slowdown->streak.elapsed_s >= rule->after_s &&
      mlt_slowdown_step_s(slowdown) > rule->factor * slowdown->baseline_s)
    slowdown->is_slow = true;
}

/* Three blocks take hours in a job that logs seldom. It is enough that every
 * step has been slow for After. True if that has just begun a slowdown. */
static bool follow_slow_steps(struct mlt_slowdown *slowdown,
                              const struct mlt_alert_settings *rule,
                              double step_s, double elapsed_s) {
  struct mlt_step_block *row = &slowdown->slow_in_a_row;
  if (step_s <= rule->factor * slowdown->baseline_s || slowdown->is_slow ||
      !has_baseline(slowdown, rule)) {
    *row = (struct mlt_step_block){0};
    return false;
  }
  add_step(row, step_s, elapsed_s);
  if (row->count < 2 || length_of(row) < rule->after_s)
    return false;
  slowdown->is_slow = true;
  slowdown->streak.sum = mean_of(row);
  slowdown->streak.elapsed_s = time_covered_by(row);
  slowdown->streak.blocks = 1;
  return true;
}

void mlt_slowdown_add(struct mlt_slowdown *slowdown,
                      const struct mlt_alert_settings *rule, double step_s,
                      double elapsed_s) {
  if (follow_slow_steps(slowdown, rule, step_s, elapsed_s)) {
    slowdown->block = (struct mlt_step_block){0};
    return;
  }
  add_step(&slowdown->block, step_s, elapsed_s);
  if (slowdown->block.count < LEAST_STEPS ||
      length_of(&slowdown->block) * BLOCKS_PER_AFTER < rule->after_s)
    return;
  struct mlt_step_block block = slowdown->block;
  slowdown->block = (struct mlt_step_block){0};
  judge_block(slowdown, rule, &block);
}
