/* restarts: the job restarted Count times within After seconds, without getting
 * past its highest step. */
#include "alert/rule.h"

#include <inttypes.h>

/* The last Count restarts, in the job's own directory or each in a new one. It
 * has none unless there have been so many. */
static struct mlt_crash_loop find_loop(const struct mlt_check *check) {
  const struct mlt_summary *job = check->job;
  const struct mlt_steps *steps = job->steps;
  size_t count = check->settings->count;
  if (steps && steps->restarts_without_progress.len >= count) {
    const double *times = steps->restarts_without_progress.at;
    size_t len = steps->restarts_without_progress.len;
    return (struct mlt_crash_loop){count, times[len - 1] - times[len - count],
                                   steps->highest};
  }
  /* Each later launch is a job of its own, and must not warn again. */
  if (job->crash_loop.restarts == count && job->step <= job->crash_loop.highest)
    return job->crash_loop;
  return (struct mlt_crash_loop){0};
}

static struct mlt_finding check_restarts(const struct mlt_check *check) {
  struct mlt_crash_loop loop = find_loop(check);
  if (!loop.restarts || check->job->state == MLT_JOB_FINISHED)
    return (struct mlt_finding){.severity = MLT_SEVERITY_OKAY};
  return (struct mlt_finding){.severity = MLT_SEVERITY_WARNING,
                              .is_news =
                                  check->job->has_restarted &&
                                  loop.span_s <= check->settings->after_s};
}

static void describe(const struct mlt_check *check, enum mlt_severity severity,
                     struct mlt_alert_text *out) {
  const struct mlt_summary *job = check->job;
  struct mlt_crash_loop loop = find_loop(check);
  if (severity == MLT_SEVERITY_OKAY) {
    mlt_say(out, "past the step where it kept restarting,");
  } else {
    mlt_say(out, "%zu restarts in %s ", loop.restarts,
            MLT_DURATION(loop.span_s));
    if (loop.highest == MLT_NO_STEP)
      mlt_say(out, "with no first step");
    else
      mlt_say(out, "without passing step %" PRId64 "%s", loop.highest,
              job->step == MLT_NO_STEP ? "" : "; now");
  }
  mlt_say_step(out, job->step);
}

const struct mlt_rule mlt_rule_restarts = {.check = check_restarts,
                                           .describe = describe};
