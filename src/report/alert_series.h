/* The series bool-alert_NAME: 1 while an alert is open, and then 0 once. An
 * alert often ends because its job is gone, so this is kept apart from jobs. */
#ifndef MLT_ALERT_SERIES_H
#define MLT_ALERT_SERIES_H
#include "alert/tracker.h"
#include "output/context.h"

/* The runs that are owed a value. All zeros is empty. */
struct mlt_alert_series {
  struct mlt_alerted_run *runs; /* a hash table */
};

/* Notes the alerts that are open now. False if memory ran out. */
bool mlt_alert_series_note(struct mlt_alert_series *series,
                           const struct mlt_alert_set *set);
/* Begins a new count: an alert that is not noted again has ended. */
void mlt_alert_series_recount(struct mlt_alert_series *series);
/* Gives 1 for each open alert, and 0 for each that has ended since the last
 * report. */
void mlt_alert_series_report(struct mlt_alert_series *series,
                             const struct mlt_context *context);
void mlt_alert_series_clear(struct mlt_alert_series *series);
#endif
