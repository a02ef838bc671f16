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

void mlt_saved_state_clear(struct mlt_saved_state *saved) {
  free(saved->delivered.at);
  free(saved->checked.at);
  free(saved->open.at);
  free(saved->processes.at);
  free(saved->acknowledged.at);
  *saved = (struct mlt_saved_state){0};
}
