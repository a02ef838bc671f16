/* failed: the job has ended in an error. */
#include "alert/rule.h"

struct state {
  bool had_failed; /* in the poll before */
};

static struct mlt_finding check_failed(const struct mlt_check *check) {
  const struct mlt_summary *job = check->job;
  struct state *state = check->state;
  bool has_failed = job->state == MLT_JOB_FAILED;
  /* The exception may be in a file of its own, so it gets one poll to arrive.
   */
  bool is_ready = job->exception || state->had_failed;
  state->had_failed = has_failed;
  return (struct mlt_finding){.severity = has_failed ? MLT_SEVERITY_FAILURE
                                                     : MLT_SEVERITY_OKAY,
                              .is_news = job->is_end_new && is_ready};
}

static void describe(const struct mlt_check *check, enum mlt_severity severity,
                     struct mlt_alert_text *out) {
  const struct mlt_summary *job = check->job;
  mlt_say(out, "%s",
          severity == MLT_SEVERITY_OKAY ? "no longer failed" : "failed");
  mlt_say_step(out, job->step);
  if (!job->exception)
    return;
  if (job->exception->origin.len)
    mlt_say(out, ",");
  mlt_say_line(out, job->exception);
  mlt_say(out, ": %s", job->exception->exception);
}

const struct mlt_rule mlt_rule_failed = {.check = check_failed,
                                         .describe = describe,
                                         .state_size = sizeof(struct state)};
