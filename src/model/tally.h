/* A cell of one of the job's own samplers, summed over its processes. */
#ifndef MLT_TALLY_H
#define MLT_TALLY_H
#include "model/sampler.h"

struct mlt_tally {
  UT_hash_handle hh;
  struct mlt_cell total;
  const char *series_text; /* the name, then each label's value */
  struct mlt_arena *arena; /* holds everything here */
  struct mlt_share *shares;
  double *counts, *recent, recent_sum, recent_num;
};

/* Takes a process's newest reading. False if it was left out, at a limit or
 * for lack of memory. */
bool mlt_tallies_update(struct mlt_tally **tallies, uint32_t source,
                        const struct mlt_cell *cell);
void mlt_tallies_clear(struct mlt_tally **tallies);
void mlt_tally_report(const struct mlt_tally *tally,
                      const struct mlt_context *context, const char *run);
#endif
