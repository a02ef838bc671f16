/* restarts: the job restarted Count times within After seconds, without getting
 * past its highest step. */
#include "alert/rule.h"

#include <inttypes.h>

/* The time that the last `count` restarts span. There must be so many. */
static double span_of(const struct mlt_steps *steps, size_t count) {
  const double *times = steps->restarts_without_progress.at;
  size_t len = steps->restarts_without_progress.len;
  return times[len - 1] - times[len - count];
}

static struct mlt_finding check_restarts(const struct mlt_check *check) {
  const struct mlt_summary *job = check->job;
  size_t count = check->settings->count;
  if (!job->steps || job->steps->restarts_without_progress.len < count ||
      job->state == MLT_JOB_FINISHED)
    return (struct mlt_finding){.severity = MLT_SEVERITY_OKAY};
  return (struct mlt_finding){.severity = MLT_SEVERITY_WARNING,
                              .is_news = job->has_restarted &&
                                         span_of(job->steps, count) <=
                                             check->settings->after_s};
}

static void describe(const struct mlt_check *check, enum mlt_severity severity,
                     struct mlt_alert_text *out) {
  const struct mlt_summary *job = check->job;
  size_t count = check->settings->count;
  if (severity == MLT_SEVERITY_OKAY)
    mlt_say(out, "past the step where it kept restarting,");
  else
    mlt_say(out, "%zu restarts in %s without passing step %" PRId64 "; now",
            count, MLT_DURATION(span_of(job->steps, count)),
            job->steps->highest);
  mlt_say_step(out, job->step);
}

const struct mlt_rule mlt_rule_restarts = {.check = check_restarts,
                                           .describe = describe};
