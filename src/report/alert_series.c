#include "report/alert_series.h"

#include <assert.h>

enum alert_state { NOTHING_TO_REPORT, OPEN, ENDED };

struct mlt_alerted_run {
  UT_hash_handle hh;
  enum alert_state alerts[MLT_ALERTS];
  char name[];
};

/* Made if need be; NULL if memory ran out. */
static struct mlt_alerted_run *run_named(struct mlt_alert_series *series,
                                         const char *name) {
  struct mlt_alerted_run *run;
  HASH_FIND_STR(series->runs, name, run);
  return run ? run : MLT_ADD_NAMED(series->runs, name, mlt_str(name));
}

bool mlt_alert_series_note(struct mlt_alert_series *series,
                           const struct mlt_alert_set *set) {
  if (!mlt_alert_set_has_open(set))
    return true;
  struct mlt_alerted_run *run = run_named(series, set->run);
  if (!run)
    return false;
  for (enum mlt_alert_kind kind = 0; kind < MLT_ALERTS; kind++)
    if (set->open[kind])
      run->alerts[kind] = OPEN;
  return true;
}

void mlt_alert_series_recount(struct mlt_alert_series *series) {
  MLT_EACH (run, series->runs)
    for (enum mlt_alert_kind kind = 0; kind < MLT_ALERTS; kind++)
      if (run->alerts[kind] == OPEN)
        run->alerts[kind] = ENDED;
}

/* True if any of its alerts is still open. */
static bool report_run(struct mlt_alerted_run *run,
                       const struct mlt_context *context) {
  bool has_open = false;
  for (enum mlt_alert_kind kind = 0; kind < MLT_ALERTS; kind++) {
    if (run->alerts[kind] == NOTHING_TO_REPORT)
      continue;
    char name[MLT_NAME_SIZE];
    stpcpy(stpcpy(name, "alert_"), mlt_alert_name(kind));
    mlt_emit(context, "mltrain_run", run->name, "bool", name,
             run->alerts[kind] == OPEN);
    if (run->alerts[kind] == OPEN)
      has_open = true;
    else
      run->alerts[kind] = NOTHING_TO_REPORT;
  }
  return has_open;
}

void mlt_alert_series_report(struct mlt_alert_series *series,
                             const struct mlt_context *context) {
  struct mlt_alerted_run *run, *next;
  HASH_ITER (hh, series->runs, run, next) {
    if (report_run(run, context))
      continue;
    assert(series->runs);
    HASH_DEL(series->runs, run);
    free(run);
  }
}

void mlt_alert_series_clear(struct mlt_alert_series *series) {
  MLT_CLEAR(series->runs, free);
}
