/* Measures the room for a job's next checkpoint, for the `space` rule. */
#include "job/private.h"

/* NaN if it cannot be told. */
static double measure(const struct mlt_config *config, const char *checkpoint) {
  struct mlt_root root = {.follow_symlinks = config->follow_symlinks};
  double bytes;
  int status = mlt_root_open(&root, config->path);
  if (status == 0)
    status = mlt_root_free_bytes(&root, mlt_path_parent(checkpoint), &bytes);
  mlt_root_close(&root);
  return status == 0 ? bytes : NAN;
}

/* A network file system asks its servers for this, so we ask only for jobs that
 * may save again, after each save and otherwise once in Patience. */
void mlt_job_summarize_space(struct mlt_job *job) {
  const struct mlt_config *config = job->context->config;
  const struct mlt_checkpoints *checkpoints = job->checkpoints;
  struct mlt_summary *summary = &job->summary;
  summary->free_bytes = NAN;
  if (!job->alerts[MLT_ALERT_SPACE].enabled || !checkpoints ||
      !checkpoints->latest || summary->state != MLT_JOB_RUNNING ||
      !job->liveness.has_progressed)
    return;
  double now = summary->now.mono;
  if (!job->has_measured_space || checkpoints->saved_mono > job->space_time ||
      now - job->space_time >= config->patience_s) {
    job->free_bytes = measure(config, checkpoints->latest->path);
    job->space_time = now;
    job->has_measured_space = true;
  }
  summary->free_bytes = job->free_bytes;
}
