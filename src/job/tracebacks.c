/* Finds a job's tracebacks, and sends each to the output once. */
#include "job/private.h"

void mlt_job_send_exceptions(struct mlt_job *job) {
  MLT_EACH_INPUT (input, job) {
    if (!mlt_input_has_exception(input) || input->log ||
        input->is_traceback_sent)
      continue;
    input->is_traceback_sent = true;
    mlt_run_send(input->run, input->traceback);
  }
}

const struct mlt_traceback *
mlt_job_nonfinite_origin(const struct mlt_job *job) {
  const struct mlt_traceback *latest = NULL;
  MLT_EACH (run, job->runs) {
    if (!run->dumps)
      continue;
    for (const struct mlt_dump *dump = run->dumps->list; dump;
         dump = dump->next)
      if (dump->origin && (!latest || dump->origin->time > latest->time))
        latest = dump->origin;
  }
  return latest;
}
