/* Whose a run is. Stores take no labels from collectd, so each is a series of
 * its own with the value 1, which a dashboard joins with the others by run. */
#ifndef MLT_LABELS_H
#define MLT_LABELS_H
#include "job/summary.h"

/* mltrain_run/bool-owner_NAME and bool-job_ID, where they are known. */
void mlt_report_labels(const struct mlt_context *context,
                       const struct mlt_run_summary *run);
#endif
