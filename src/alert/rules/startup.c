/* startup: the job's process lives, but has taken no first step. */
#include "alert/rule.h"

#include <inttypes.h>

static struct mlt_finding check_startup(const struct mlt_check *check) {
  const struct mlt_summary *job = check->job;
  bool is_late = job->is_starting && job->silence_s > check->settings->after_s;
  return (struct mlt_finding){
      .severity = is_late ? MLT_SEVERITY_WARNING : MLT_SEVERITY_OKAY,
      .is_news = job->liveness->watched_silence_s > check->settings->after_s,
      .cannot_tell =
          !job->has_begun && job->writer.life == MLT_WRITER_CANNOT_TELL};
}

static void describe(const struct mlt_check *check, enum mlt_severity severity,
                     struct mlt_alert_text *out) {
  const struct mlt_summary *job = check->job;
  if (severity != MLT_SEVERITY_OKAY) {
    mlt_say(out, "no first step after %s; pid %" PRId64 " is alive",
            MLT_DURATION(job->silence_s), job->writer.pid);
  } else if (job->has_exited && !job->has_begun) {
    mlt_say(out, "did not recover: the job has exited with no first step");
  } else {
    mlt_say(out, "%s", job->is_paused ? "paused" : "training has begun");
    mlt_say_step(out, job->step);
  }
}

const struct mlt_rule mlt_rule_startup = {.check = check_startup,
                                          .describe = describe};
