/* stall: the job's process lives, and has shown no progress for too long. */
#include "alert/rule.h"

#include <inttypes.h>

/* A job that was loaded again may get a longer timeout than it had. That is no
 * recovery: it must have made progress since we last watched. */
static bool is_as_we_left_it(const struct mlt_summary *job) {
  return job->state == MLT_JOB_RUNNING && !job->has_exited &&
         !job->liveness->has_progressed &&
         job->now.wall - job->silence_s < job->last_watched;
}

static struct mlt_finding check_stall(const struct mlt_check *check) {
  const struct mlt_summary *job = check->job;
  double timeout_s = mlt_liveness_timeout(job->liveness, check->settings);
  bool is_silent = job->state == MLT_JOB_STALLED || job->state == MLT_JOB_QUIET;
  return (struct mlt_finding){
      .severity = job->state == MLT_JOB_STALLED ? MLT_SEVERITY_FAILURE
                                                : MLT_SEVERITY_OKAY,
      .is_news = job->liveness->watched_silence_s > timeout_s,
      .cannot_tell = is_as_we_left_it(job) ||
                     (is_silent && job->writer.life == MLT_WRITER_CANNOT_TELL)};
}

static void describe_end(const struct mlt_summary *job,
                         struct mlt_alert_text *out) {
  if (job->state == MLT_JOB_RUNNING && !job->has_exited)
    mlt_say(out, "progress again");
  else if (job->state == MLT_JOB_FINISHED)
    mlt_say(out, "finished");
  else if (job->is_paused)
    mlt_say(out, "paused");
  else if (job->state == MLT_JOB_QUIET && job->writer.life == MLT_WRITER_ALIVE)
    mlt_say(out, "its process has gone on to another job");
  else
    mlt_say(out, "did not recover: %s after %s with no progress",
            mlt_job_state_is_end(job->state) ? mlt_job_state_name(job->state)
                                             : "its writer is gone",
            MLT_DURATION(job->silence_s));
  mlt_say_step(out, job->step);
}

static void describe(const struct mlt_check *check, enum mlt_severity severity,
                     struct mlt_alert_text *out) {
  const struct mlt_summary *job = check->job;
  if (severity == MLT_SEVERITY_OKAY) {
    describe_end(job, out);
    return;
  }
  mlt_say(out, "no progress for %s (limit %s)", MLT_DURATION(job->silence_s),
          MLT_DURATION(mlt_liveness_timeout(job->liveness, check->settings)));
  mlt_say_step(out, job->step);
  mlt_say(out, "; pid %" PRId64 " is alive", job->writer.pid);
  if (job->stack)
    mlt_say_line(out, job->stack);
}

const struct mlt_rule mlt_rule_stall = {.check = check_stall,
                                        .describe = describe};
