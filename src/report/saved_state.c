#include "report/saved_state.h"

bool mlt_saved_state_add_alerts(struct mlt_saved_state *saved, const char *job,
                                const struct mlt_alert_set *alerts) {
  for (enum mlt_alert_kind kind = 0; kind < MLT_ALERTS; kind++) {
    if (!alerts->open[kind])
      continue;
    struct mlt_open_alert open = {.severity = alerts->open[kind]};
    mlt_str_copy(open.job, sizeof open.job, mlt_str(job));
    mlt_str_copy(open.run, sizeof open.run, mlt_str(alerts->run));
    mlt_str_copy(open.alert, sizeof open.alert, mlt_str(mlt_alert_name(kind)));
    if (!MLT_PUSH(saved->open, open))
      return false;
  }
  return true;
}

bool mlt_saved_state_add_job(struct mlt_saved_state *saved, const char *job,
                             const struct mlt_alert_set *alerts,
                             const struct mlt_known_process *process) {
  struct mlt_saved_process writer = {.process = *process};
  mlt_str_copy(writer.job, sizeof writer.job, mlt_str(job));
  return mlt_saved_state_add_alerts(saved, job, alerts) &&
         (!process->pid || MLT_PUSH(saved->processes, writer));
}

bool mlt_saved_logs_add(mlt_saved_logs *logs, const struct mlt_saved_log *log) {
  struct mlt_saved_log copy = *log;
  copy.job = mlt_str_dup(mlt_str(log->job));
  copy.path = mlt_str_dup(mlt_str(log->path));
  if (copy.job && copy.path && MLT_PUSH(*logs, copy))
    return true;
  mlt_saved_log_clear(&copy);
  return false;
}

bool mlt_saved_logs_equal(const mlt_saved_logs *a, const mlt_saved_logs *b) {
  if (a->len != b->len)
    return false;
  for (size_t i = 0; i < a->len; i++) {
    const struct mlt_saved_log *x = &a->at[i], *y = &b->at[i];
    if (x->identity != y->identity || x->owner != y->owner ||
        strcmp(x->job, y->job) != 0 || strcmp(x->path, y->path) != 0)
      return false;
  }
  return true;
}

void mlt_saved_log_clear(struct mlt_saved_log *log) {
  free(log->job);
  free(log->path);
}

void mlt_saved_logs_clear(mlt_saved_logs *logs) {
  for (size_t i = 0; i < logs->len; i++)
    mlt_saved_log_clear(&logs->at[i]);
  free(logs->at);
  *logs = (mlt_saved_logs){0};
}

void mlt_saved_state_clear(struct mlt_saved_state *saved) {
  mlt_saved_logs_clear(&saved->logs);
  free(saved->told.at);
  free(saved->delivered.at);
  free(saved->checked.at);
  free(saved->open.at);
  free(saved->processes.at);
  free(saved->acknowledged.at);
  *saved = (struct mlt_saved_state){0};
}
