#include "job/liveness.h"

#include <assert.h>
#include <math.h>

const char *mlt_job_state_name(enum mlt_job_state state) {
  static const char *const names[MLT_JOB_STATES] = {
      [MLT_JOB_RUNNING] = "running",   [MLT_JOB_STALLED] = "stalled",
      [MLT_JOB_FINISHED] = "finished", [MLT_JOB_FAILED] = "failed",
      [MLT_JOB_QUIET] = "quiet",       [MLT_JOB_STOPPED] = "stopped"};
  assert(state < MLT_JOB_STATES);
  return names[state];
}

struct mlt_liveness mlt_liveness_begin(const struct mlt_alert_settings *stall) {
  return (struct mlt_liveness){.stall = stall,
                               .last_progress = -INFINITY,
                               .last_activity = -INFINITY,
                               .resumed = -INFINITY,
                               .last_pause = -INFINITY,
                               .new_progress = NAN,
                               .last_poll = NAN};
}

void mlt_liveness_note_old_progress(struct mlt_liveness *liveness,
                                    double time) {
  liveness->last_progress = fmax(liveness->last_progress, time);
}

void mlt_liveness_note_activity(struct mlt_liveness *liveness, double time) {
  liveness->last_activity = fmax(liveness->last_activity, time);
}

void mlt_liveness_note_progress(struct mlt_liveness *liveness, double time) {
  liveness->new_progress = fmax(liveness->new_progress, time);
}

double mlt_liveness_silence(const struct mlt_liveness *liveness, double now) {
  return fmax(now - liveness->last_progress, 0);
}

double mlt_liveness_timeout(const struct mlt_liveness *liveness,
                            const struct mlt_alert_settings *settings) {
  double timeout_s = mlt_gaps_timeout(&liveness->gaps, settings);
  if (liveness->phase == MLT_STEPPING)
    return timeout_s;
  return fmax(timeout_s,
              mlt_gaps_first_timeout(settings, liveness->first_wait_s));
}

double mlt_liveness_sleep_limit(const struct mlt_liveness *liveness) {
  const struct mlt_alert_settings *stall = liveness->stall;
  if (liveness->phase != MLT_STEPPING ||
      !mlt_gaps_show_rhythm(&liveness->gaps, stall->idle_after_s))
    return INFINITY;
  double longest_s =
      fmax(liveness->longest_sleep_s[0], liveness->longest_sleep_s[1]);
  return fmax(stall->idle_after_s, stall->factor * longest_s);
}

static void learn_sleep(struct mlt_liveness *liveness, double sleep_s) {
  /* One that passed the limit may have been a hang; see stats/gaps.h. */
  if (sleep_s > mlt_liveness_sleep_limit(liveness))
    sleep_s *= MLT_UNUSUAL_FACTOR / liveness->stall->factor;
  liveness->longest_sleep_s[0] = fmax(liveness->longest_sleep_s[0], sleep_s);
}

static void follow_sleep(struct mlt_liveness *liveness, double idle_s) {
  double sleep_s = fmax(fmin(idle_s, liveness->watched_silence_s), 0);
  if (sleep_s < liveness->sleep_s && liveness->phase != MLT_BEFORE_FIRST_STEP)
    learn_sleep(liveness, liveness->sleep_s);
  liveness->sleep_s = sleep_s;
  if (mlt_liveness_has_overslept(liveness))
    liveness->has_overslept = true;
}

static void take_progress(struct mlt_liveness *liveness, double now) {
  liveness->last_progress =
      fmax(liveness->last_progress, liveness->new_progress);
  liveness->last_activity = now;
  liveness->watched_silence_s = liveness->watched_inactivity_s = 0;
  liveness->has_progressed = true;
  liveness->has_break = liveness->has_overslept = false;
  liveness->new_progress = NAN;
}

void mlt_liveness_take_past(struct mlt_liveness *liveness, double now,
                            const struct mlt_past *past) {
  assert(isnan(liveness->last_poll));
  liveness->gaps = past->gaps;
  /* For all we know, the job slept through the gaps that we did not watch. */
  liveness->longest_sleep_s[0] = mlt_gaps_longest_usual(&past->gaps);
  liveness->first_wait_s = past->first_wait_s;
  liveness->phase = past->phase;
  liveness->last_poll = now;
  liveness->was_visible = true;
  if (!isnan(liveness->new_progress))
    take_progress(liveness, now);
  if (isinf(liveness->last_progress))
    liveness->last_progress = liveness->last_activity;
  liveness->watched_inactivity_s = fmax(now - liveness->last_activity, 0);

  /* The files prove a silence from before we looked, and it counts. But the job
   * may have been waiting for storage that has only just come back, so we watch
   * for one of its usual gaps before the silence can pass the timeout. */
  double proven_s = now - fmax(liveness->last_progress, past->visible_since);
  double confirmation_s =
      fmax(past->patience_s, mlt_gaps_longest_usual(&liveness->gaps));
  double most_s =
      mlt_liveness_timeout(liveness, liveness->stall) - confirmation_s;
  /* It may be negative, to make a short timeout wait for that. */
  liveness->watched_silence_s = fmin(proven_s, most_s);
  if (liveness->has_progressed)
    liveness->watched_silence_s = fmax(liveness->watched_silence_s, 0);
}

/* A silence has ended. How long the job really paused is known only as far as
 * we watched, or as far as the times in its files tell. */
static double gap_of(const struct mlt_liveness *liveness,
                     const struct mlt_poll_evidence *evidence) {
  double elapsed_s = liveness->new_progress - liveness->last_progress;
  double watched_s = liveness->watched_silence_s + evidence->interval_s;
  double by_files_s =
      fmin(elapsed_s + liveness->found_late_s, evidence->longest_gap_s);
  return fmax(fmin(elapsed_s, watched_s), by_files_s);
}

static void learn_gap(struct mlt_liveness *liveness, double gap_s) {
  double period_s = liveness->gaps.period_s;
  mlt_gaps_add(&liveness->gaps, liveness->stall, gap_s,
               mlt_liveness_timeout(liveness, liveness->stall));
  if (liveness->gaps.period_s < period_s) { /* a new period has begun */
    liveness->longest_sleep_s[1] = liveness->longest_sleep_s[0];
    liveness->longest_sleep_s[0] = 0;
  }
}

static void learn_from_progress(struct mlt_liveness *liveness,
                                const struct mlt_poll_evidence *evidence) {
  double gap_s = gap_of(liveness, evidence);
  liveness->found_late_s =
      fmax(liveness->new_progress - liveness->last_progress -
               liveness->watched_silence_s - evidence->interval_s,
           0);
  if (liveness->has_break || evidence->has_restarted ||
      evidence->phase < liveness->phase) {
    liveness->resumed = evidence->now;
    if (evidence->phase != MLT_STEPPING)
      mlt_gaps_limit_age(&liveness->gaps, 0);
  } else if (liveness->phase == MLT_BEFORE_FIRST_STEP) {
    liveness->first_wait_s = fmax(liveness->first_wait_s, gap_s);
    /* An evaluator counts as begun only at its second step. */
    if (evidence->phase == MLT_STEPPING && evidence->longest_gap_s > 0)
      learn_gap(liveness, evidence->longest_gap_s);
  } else if (gap_s > 0) {
    learn_gap(liveness, gap_s);
  }
  if (evidence->now - liveness->last_poll >
      evidence->watched_s + evidence->interval_s) {
    /* We were not watching. The job may have slept, and saved and pruned. */
    learn_sleep(liveness, evidence->longest_gap_s);
    liveness->resumed = evidence->now;
  }
}

void mlt_liveness_advance(struct mlt_liveness *liveness,
                          const struct mlt_poll_evidence *evidence) {
  assert(!isnan(liveness->last_poll) && evidence->watched_s >= 0);
  if (!isnan(liveness->new_progress)) {
    learn_from_progress(liveness, evidence);
    take_progress(liveness, evidence->now);
  } else if (evidence->is_visible && liveness->was_visible) {
    liveness->watched_silence_s += evidence->watched_s;
    liveness->watched_inactivity_s += evidence->watched_s;
  }
  /* Progress that was found in files that had been hidden is dated in the past.
   */
  liveness->watched_silence_s =
      fmin(liveness->watched_silence_s,
           mlt_liveness_silence(liveness, evidence->now));
  liveness->first_wait_s = fmax(liveness->first_wait_s, evidence->first_wait_s);
  follow_sleep(liveness, evidence->idle_s);
  liveness->phase = evidence->phase;
  liveness->was_visible = evidence->is_visible;
  liveness->last_poll = evidence->now;
}

/* Most jobs leave no end marker, so silence alone proves nothing: only a writer
 * that is known to live makes it a stall. */
static enum mlt_job_state
state_of_silent_job(const struct mlt_liveness *liveness,
                    enum mlt_writer_life writer) {
  if (writer == MLT_WRITER_ALIVE)
    return MLT_JOB_STALLED;
  if (writer == MLT_WRITER_CANNOT_TELL && liveness->state == MLT_JOB_STALLED)
    return MLT_JOB_STALLED;
  return MLT_JOB_QUIET;
}

static enum mlt_job_state
state_of_unended_job(const struct mlt_liveness *liveness, double now,
                     enum mlt_writer_life writer,
                     enum mlt_expectation expectation) {
  if (writer == MLT_WRITER_EXITED)
    return MLT_JOB_QUIET;
  bool is_late = now - fmax(liveness->last_progress, liveness->last_pause) >
                 mlt_liveness_timeout(liveness, liveness->stall);
  if (expectation == MLT_EXPECT_PROGRESS &&
      (is_late || liveness->has_overslept))
    return state_of_silent_job(liveness, writer);
  if (!is_late ||
      (expectation == MLT_EXPECT_FIRST_STEP && writer == MLT_WRITER_ALIVE))
    return MLT_JOB_RUNNING;
  return MLT_JOB_QUIET;
}

void mlt_liveness_update_state(struct mlt_liveness *liveness, double now,
                               enum mlt_outcome outcome,
                               enum mlt_writer_life writer,
                               enum mlt_expectation expectation) {
  if (outcome == MLT_OUTCOME_FAILED)
    liveness->state = MLT_JOB_FAILED;
  else if (outcome == MLT_OUTCOME_STOPPED)
    liveness->state = MLT_JOB_STOPPED;
  else if (outcome == MLT_OUTCOME_FINISHED)
    liveness->state = MLT_JOB_FINISHED;
  else if (outcome == MLT_OUTCOME_PAUSED)
    liveness->state = MLT_JOB_QUIET;
  else
    liveness->state = state_of_unended_job(liveness, now, writer, expectation);

  bool was_going_on = liveness->is_going_on;
  liveness->is_going_on = liveness->state == MLT_JOB_QUIET
                              ? writer == MLT_WRITER_ALIVE
                              : !mlt_job_state_is_end(liveness->state);
  liveness->has_just_ceased = was_going_on && !liveness->is_going_on;

  /* A job that goes on from a pause has until its timeout again. */
  if (outcome == MLT_OUTCOME_PAUSED)
    liveness->last_pause = now;
  /* If a job that is paused or has ended goes on, its silence is timed afresh.
   */
  if (outcome >= MLT_OUTCOME_PAUSED) {
    liveness->has_break = true;
    liveness->has_overslept = false;
    liveness->watched_silence_s = liveness->sleep_s = 0;
  }
}

void mlt_liveness_note_end(struct mlt_liveness *liveness, double now) {
  liveness->last_activity = now;
  liveness->watched_inactivity_s = 0;
}

bool mlt_liveness_may_retire(const struct mlt_liveness *liveness,
                             double retire_after_s,
                             enum mlt_writer_life writer) {
  if (!retire_after_s || liveness->watched_inactivity_s <= retire_after_s ||
      liveness->has_just_ceased)
    return false;
  if (mlt_job_state_is_end(liveness->state))
    return true;
  if (writer == MLT_WRITER_CANNOT_TELL)
    return false;
  if (liveness->state == MLT_JOB_STALLED)
    return !liveness->stall->enabled;
  /* A live job may have a timeout that is longer than RetireAfter, and a
   * suspended one may hang when it is resumed. */
  bool may_go_on = liveness->state == MLT_JOB_RUNNING ||
                   liveness->last_pause == liveness->last_poll;
  return !may_go_on || writer != MLT_WRITER_ALIVE;
}
