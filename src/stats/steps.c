#include "stats/steps.h"

#include <math.h>

/* A first point that is later still has a clock of its own. */
enum { LONGEST_WAIT_S = 86400 };

double mlt_progress_step_s(const struct mlt_steps *progress) {
  float pace[MLT_PACE_STEPS];
  memcpy(pace, progress->pace, sizeof pace);
  size_t len = MLT_MIN(progress->paces, (uint32_t)MLT_PACE_STEPS);
  return len ? mlt_median(pace, len) : NAN;
}

double mlt_progress_goodput(const struct mlt_steps *progress, double idle_s) {
  double wall_s = progress->time - progress->first_time + idle_s;
  return wall_s > 0 && progress->kept_steps + progress->redone_steps > 0
             ? fmin(progress->kept_s / wall_s, 1)
             : NAN;
}

static void time_steps(struct mlt_steps *progress,
                       const struct mlt_config *config, double steps,
                       double elapsed_s, double stated_s) {
  const struct mlt_alert_settings *stall = &config->alerts[MLT_ALERT_STALL];
  double step_s = stated_s > 0 ? stated_s : elapsed_s / steps;
  if (!(elapsed_s >= 0 && step_s >= 0 && step_s < 1e9))
    return;
  /* A hang that ended was not spent on steps. */
  bool was_hang = progress->paces && elapsed_s > stall->after_s &&
                  elapsed_s > mlt_gaps_timeout(&progress->gaps, stall);
  progress->kept_s +=
      was_hang ? fmin(steps * mlt_progress_step_s(progress), elapsed_s)
               : elapsed_s;
  progress->kept_steps += steps;
  if (step_s == 0)
    return;
  /* Where the step states its time, the rest was a pause between steps. */
  mlt_gaps_add(&progress->gaps, stall,
               stated_s > 0 ? fmin(elapsed_s, 2 * stated_s * steps)
                            : elapsed_s);
  progress->pace[progress->paces++ % MLT_PACE_STEPS] = (float)step_s;
  progress->lacked_memory |= !mlt_sampler_add(
      &progress->sampler, &config->samplers.at[MLT_SAMPLER_STEP], step_s);
  mlt_slowdown_add(&progress->slowdown, &config->alerts[MLT_ALERT_SLOWDOWN],
                   step_s, step_s * steps);
}

static void restart(struct mlt_steps *progress,
                    const struct mlt_step_update *tick, bool is_new_process) {
  progress->restarts++;
  if (tick->step <= progress->step) {
    double redone = (double)progress->step - (double)tick->step + 1;
    double lost = fmin(redone, progress->kept_steps);
    progress->redone_steps += redone;
    if (lost > 0)
      progress->kept_s -= progress->kept_s * lost / progress->kept_steps;
    progress->kept_steps -= lost;
  }
  if (tick->step <= progress->first_step) /* from scratch: a new phase */
    progress->slowdown = (struct mlt_slowdown){0};
  /* One process that counts from 0 each epoch is no crash loop. */
  if (is_new_process && isfinite(tick->time)) {
    __typeof__(progress->vain_starts) *starts = &progress->vain_starts;
    if (starts->len == MLT_MAX_COUNT)
      memmove(starts->at, starts->at + 1, --starts->len * sizeof *starts->at);
    progress->lacked_memory |= !MLT_PUSH(*starts, tick->time);
  }
  progress->dated_step = MLT_NO_STEP;
}

static void rebase(struct mlt_steps *progress,
                   const struct mlt_step_update *tick) {
  progress->first_step = progress->step = progress->highest =
      tick->is_first ? tick->step : tick->step_before;
  progress->dated_step = MLT_NO_STEP;
  progress->paces = 0;
  progress->slowdown = (struct mlt_slowdown){0};
}

/* A file opened after the followed one's last step, which file names and
 * headers give in whole seconds, takes over from it. */
static bool succeeds(const struct mlt_steps *progress,
                     const struct mlt_step_update *tick) {
  return tick->is_first && !(tick->opened + 1 <= progress->time) &&
         !(tick->time < progress->time);
}

bool mlt_progress_tick(struct mlt_steps *progress,
                       const struct mlt_config *config,
                       const struct mlt_step_update *tick) {
  bool is_other_pid = tick->pid && progress->pid && tick->pid != progress->pid;
  bool goes_on = !tick->is_first && tick->step > tick->step_before;
  double elapsed_s = tick->time - tick->time_before;
  /* A job that logs once an epoch shows its pace by its first point already. */
  double wait_s = tick->time - tick->opened;
  if (!progress->source && wait_s > 0 && wait_s < LONGEST_WAIT_S)
    mlt_gaps_add(&progress->gaps, &config->alerts[MLT_ALERT_STALL], wait_s);
  if (!progress->source || tick->is_new_clock) {
    if (!progress->source || isnan(progress->first_time))
      progress->first_time = tick->time;
    rebase(progress, tick);
  } else if (tick->source == progress->source) {
    if (!goes_on || is_other_pid) {
      restart(progress, tick, is_other_pid);
      goes_on = false;
    }
  } else if (succeeds(progress, tick)) {
    if (tick->step <= progress->step || is_other_pid)
      restart(progress, tick, is_other_pid || !tick->pid);
  } else if (tick->is_first || !(tick->time_before > progress->time)) {
    return false; /* it writes beside the followed one, which has not stopped */
  }

  if (goes_on)
    time_steps(progress, config, (double)tick->step - (double)tick->step_before,
               elapsed_s, tick->seconds);
  else if (tick->seconds > 0)
    time_steps(progress, config, 1, 0, tick->seconds);
  if (tick->step > progress->highest) {
    progress->highest = tick->step;
    progress->vain_starts.len = 0;
  }
  progress->is_timeless = isnan(tick->time);
  if (!progress->is_timeless || !progress->source)
    progress->time = tick->time;
  progress->source = tick->source;
  progress->pid = tick->pid;
  progress->step = tick->step;
  progress->ticks++;
  return true;
}

void mlt_progress_date(struct mlt_steps *progress,
                       const struct mlt_config *config, double time) {
  if (!progress->is_timeless || progress->step == progress->dated_step)
    return;
  if (progress->dated_step != MLT_NO_STEP)
    time_steps(progress, config,
               (double)progress->step - (double)progress->dated_step,
               time - progress->time, NAN);
  if (isnan(progress->first_time))
    progress->first_time = time;
  progress->dated_step = progress->step;
  progress->time = time;
}

void mlt_progress_clear(struct mlt_steps *progress) {
  mlt_sampler_free(progress->sampler);
  free(progress->vain_starts.at);
}
