#include "alert/tracker.h"

#include "alert/line.h"
#include "output/names.h"

#include <assert.h>
#include <stdalign.h>

static const struct mlt_rule *const rules[MLT_ALERTS] = {
#define MLT_ALERT(constant, name, ...) &mlt_rule_##name,
#include "config/alerts.def"
#undef MLT_ALERT
};

static size_t room_for_state(enum mlt_alert_kind kind) {
  size_t unit = alignof(max_align_t);
  return (rules[kind]->state_size + unit - 1) / unit * unit;
}

bool mlt_alert_set_prepare(struct mlt_alert_set *set) {
  size_t size = 1;
  for (enum mlt_alert_kind kind = 0; kind < MLT_ALERTS; kind++)
    size += room_for_state(kind);
  if (!set->states)
    set->states = calloc(1, size);
  return set->states != NULL;
}

void mlt_alert_set_release(struct mlt_alert_set *set) {
  free(set->states);
  set->states = NULL;
}

bool mlt_alert_set_has_open(const struct mlt_alert_set *set) {
  static const uint8_t none[MLT_ALERTS];
  return memcmp(set->open, none, sizeof none) != 0;
}

void mlt_alert_set_restore(struct mlt_alert_set *set, enum mlt_alert_kind kind,
                           enum mlt_severity severity, const char *run) {
  assert(kind < MLT_ALERTS);
  set->open[kind] = (uint8_t)severity;
  mlt_str_copy(set->run, sizeof set->run, mlt_str(run));
}

void mlt_alert_set_hold(struct mlt_alert_set *set, double until) {
  set->hold_until = until;
}

/* Whom the alerts of one check are about. With no job and no Directory, it is a
 * job that is gone. */
struct subject {
  const struct mlt_summary *job;
  const struct mlt_directory_summary *directory;
  const struct mlt_config *config; /* with a Directory */
  bool may_end_alerts;
};

/* All the open alerts of a job go by one name, so that each OKAY finds its
 * alert even if the job has since gained a run. */
static void choose_name(struct mlt_alert_set *set,
                        const struct subject *subject) {
  if (mlt_alert_set_has_open(set))
    return;
  if (subject->job)
    mlt_str_copy(set->run, sizeof set->run,
                 mlt_str(subject->job->alert_run_name));
  else
    mlt_directory_name(set->run, subject->config);
}

static void describe_job(const struct mlt_summary *job,
                         struct mlt_alert *alert) {
  alert->path = job->alert_run_path;
  alert->host = job->writer.host;
  alert->owner = job->writer.owner;
  alert->pid = job->writer.pid;
  alert->step = alert->kind == MLT_ALERT_FAILED ? mlt_summary_failed_step(job)
                                                : job->step;
  alert->job_id = job->writer.job_id;
  alert->container = job->writer.container;
  alert->reason = job->ending.reason ? job->ending.reason : "";
  alert->exit_code = job->ending.exit_code;
  alert->signal = job->ending.signal;
  /* The rank at fault, or else the writer's. */
  alert->rank = MLT_MAX(job->ending.rank, job->stack.odd_rank);
  if (alert->rank < 0)
    alert->rank = job->writer.rank;
}

/* What a message begins with. Of a job that is gone, only the name is left. */
static const char *heading(const struct mlt_alert_set *set,
                           const struct subject *subject,
                           char path[MLT_FULL_PATH_SIZE]) {
  if (subject->directory)
    return subject->config->path;
  if (!subject->job)
    return set->run;
  return mlt_config_full_path(subject->job->config,
                              subject->job->alert_run_path, path);
}

static void send(struct mlt_alert_set *set, const struct mlt_output *output,
                 const struct subject *subject, enum mlt_alert_kind kind,
                 enum mlt_severity severity, const char *text) {
  choose_name(set, subject);
  set->open[kind] = (uint8_t)severity;

  struct mlt_alert alert = {.kind = kind,
                            .severity = severity,
                            .instance = set->run,
                            .path = subject->directory ? "" : NULL,
                            .host = "",
                            .owner = -1,
                            .step = MLT_NO_STEP,
                            .job_id = "",
                            .container = "",
                            .reason = "",
                            .rank = -1,
                            .exit_code = -1};
  if (subject->job)
    describe_job(subject->job, &alert);
  char path[MLT_FULL_PATH_SIZE], message[MLT_ALERT_MESSAGE_SIZE];
  alert.message =
      mlt_alert_line(message, heading(set, subject, path), text, &alert);
  if (output->alert)
    output->alert(output->context, &alert);
}

static bool should_send(struct mlt_finding finding, enum mlt_severity open,
                        bool may_end) {
  if (finding.cannot_tell)
    return false;
  if (finding.severity == MLT_SEVERITY_OKAY)
    return open != MLT_SEVERITY_OKAY && may_end;
  if (!finding.is_news)
    return false;
  return finding.severity > open ||
         (finding.severity == open && finding.has_new_cause);
}

static bool run_rule(struct mlt_alert_set *set, const struct mlt_output *output,
                     const struct subject *subject, enum mlt_alert_kind kind,
                     const struct mlt_check *check) {
  if (!check->settings->enabled) {
    if (check->open)
      send(set, output, subject, kind, MLT_SEVERITY_OKAY,
           "this alert is now switched off");
    return check->open;
  }
  struct mlt_finding finding = rules[kind]->check(check);
  if (!should_send(finding, check->open, subject->may_end_alerts))
    return false;
  struct mlt_alert_text words = {""};
  rules[kind]->describe(check, finding.severity, &words);
  send(set, output, subject, kind, finding.severity, words.text);
  return true;
}

static bool run_rules(struct mlt_alert_set *set,
                      const struct mlt_output *output,
                      const struct subject *subject,
                      const struct mlt_alert_settings *settings) {
  assert(set->states);
  bool has_sent = false;
  char *state = set->states;
  for (enum mlt_alert_kind kind = 0; kind < MLT_ALERTS; kind++) {
    struct mlt_check check = {subject->job, subject->directory, &settings[kind],
                              set->open[kind], state};
    bool applies =
        rules[kind]->is_about_directory == (subject->directory != NULL);
    if (applies && run_rule(set, output, subject, kind, &check))
      has_sent = true;
    state += room_for_state(kind);
  }
  return has_sent;
}

bool mlt_alerts_check_job(struct mlt_alert_set *set,
                          const struct mlt_output *output,
                          const struct mlt_summary *job) {
  struct subject subject = {.job = job,
                            .may_end_alerts = job->liveness->has_progressed ||
                                              job->now.mono > set->hold_until};
  return run_rules(set, output, &subject, job->alert_settings);
}

bool mlt_alerts_check_directory(struct mlt_alert_set *set,
                                const struct mlt_output *output,
                                const struct mlt_config *config,
                                const struct mlt_directory_summary *directory) {
  struct subject subject = {
      .directory = directory, .config = config, .may_end_alerts = true};
  return run_rules(set, output, &subject, config->alerts);
}

void mlt_alerts_end(struct mlt_alert_set *set, const struct mlt_output *output,
                    const struct mlt_summary *job, const char *reason) {
  struct subject subject = {.job = job};
  for (enum mlt_alert_kind kind = 0; kind < MLT_ALERTS; kind++)
    if (set->open[kind])
      send(set, output, &subject, kind, MLT_SEVERITY_OKAY, reason);
}
