/* Finds a job's tracebacks, and sends each to the output once. */
#include "job/private.h"

void mlt_job_send_exceptions(struct mlt_job *job) {
  MLT_EACH_INPUT (input, job) {
    if (!input->traceback || input->traceback->cause != MLT_CAUSE_EXCEPTION ||
        input->is_traceback_sent)
      continue;
    input->is_traceback_sent = true;
    mlt_run_send(input->run, input->traceback);
  }
}

const struct mlt_input *mlt_job_find_stack(const struct mlt_job *job,
                                           const struct mlt_input *writer) {
  const struct mlt_input *found = NULL;
  if (!writer)
    return NULL;
  MLT_EACH_INPUT (input, job) {
    if (!input->traceback || input->traceback->cause != MLT_CAUSE_STALL ||
        input->pid != writer->pid || !mlt_input_is_local(input))
      continue;
    if (!found || input->modified > found->modified)
      found = input;
  }
  return found;
}

/* Once for each stall, and under the same id after a restart of collectd. */
void mlt_job_send_stack(struct mlt_job *job, bool is_due) {
  if (!is_due)
    job->is_stack_sent = false;
  if (!is_due || job->is_stack_sent)
    return;
  const struct mlt_input *input =
      mlt_job_find_stack(job, mlt_job_find_writer(job));
  if (!input)
    return;
  struct mlt_traceback *copy = mlt_traceback_create(MLT_CAUSE_STALL);
  if (copy && mlt_traceback_set_origin(copy, input->traceback->origin)) {
    int64_t step = mlt_job_step(job);
    copy->time = input->traceback->time;
    copy->id = mlt_hash(input->traceback_id, &step, sizeof step);
    mlt_run_send(input->run, copy);
    job->is_stack_sent = true;
  }
  mlt_traceback_release(copy);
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
