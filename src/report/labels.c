#include "report/labels.h"

#include "output/names.h"

static void report_label(const struct mlt_context *context, const char *run,
                         const char *prefix, const char *text) {
  char name[MLT_NAME_SIZE];
  if (*text)
    mlt_emit(context, "mltrain_run", run, "bool",
             mlt_name_between(name, prefix, mlt_str(text), 0, ""), 1);
}

void mlt_report_labels(const struct mlt_context *context,
                       const struct mlt_run_summary *run) {
  report_label(context, run->name, "owner_", run->job->writer.owner_name);
  report_label(context, run->name, "job_", run->job->writer.job_id);
}
