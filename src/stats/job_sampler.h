/* A cell of one of the job's own samplers, summed over its processes. */
#ifndef MLT_JOB_SAMPLER_H
#define MLT_JOB_SAMPLER_H
#include "stats/sampler.h"

struct mlt_job_sampler {
  UT_hash_handle hh;
  struct mlt_sampler_reading total;
  const char *series_text; /* the name, then each label's value */
  struct mlt_arena *arena; /* holds everything here */
  struct mlt_process_counts *shares;
  double *counts, *recent, recent_sum, recent_num;
};

/* Takes a process's newest reading. False if it was left out, at a limit or
 * for lack of memory. */
bool mlt_job_samplers_update(struct mlt_job_sampler **job_samplers,
                             uint32_t source,
                             const struct mlt_sampler_reading *cell);
void mlt_job_samplers_clear(struct mlt_job_sampler **job_samplers);
void mlt_tally_report(const struct mlt_job_sampler *sampler,
                      const struct mlt_context *context, const char *run);
#endif
