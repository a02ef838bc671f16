/* Dispatches the mltrain_sampler series. */
#ifndef MLT_REPORT_SAMPLERS_H
#define MLT_REPORT_SAMPLERS_H
#include "stats/job_sampler.h"

/* The room that a type instance keeps for a suffix such as "_mean". */
enum { MLT_FIGURE_ROOM = 5 };

/* Accepts a NULL sampler, which has had no value yet. */
void mlt_report_sampler(const struct mlt_context *context, const char *run,
                        struct mlt_sampler *sampler);
void mlt_report_job_sampler(const struct mlt_context *context, const char *run,
                            const struct mlt_job_sampler *sampler);
#endif
