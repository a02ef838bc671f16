/* How long a job usually goes without writing, and so when it has stalled. */
#ifndef MLT_GAPS_H
#define MLT_GAPS_H
#include "config/directory.h"

/* All zeros knows nothing. Each pair is this period and the one before. */
struct mlt_gaps {
  double usual[2]; /* the longest that was within the timeout of its day */
  double odd[2];   /* the longest that was not */
  double period_s, total_s;
  uint32_t count;
};

void mlt_gaps_add(struct mlt_gaps *gaps, const struct mlt_alert_settings *rule,
                  double gap_s);
/* The silence that the gaps alone would excuse. */
double mlt_gaps_excused(const struct mlt_gaps *gaps,
                        const struct mlt_alert_settings *rule);
double mlt_gaps_timeout(const struct mlt_gaps *gaps,
                        const struct mlt_alert_settings *rule);
#endif
