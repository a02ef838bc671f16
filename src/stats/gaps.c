#include "stats/gaps.h"

/* Gaps count as known once a job has run for this many times After: long
 * enough to have shown its evaluation pauses. */
enum { KNOWN_AFTERS = 36, KNOWN_COUNT = 10, UNKNOWN_FACTOR = 3 };
enum { PERIOD_S = 86400, PERIOD_GAPS = 20 };
/* A gap that raised an alarm may have been a hang, so it excuses only its
 * like. If it comes again it is within the timeout, and becomes usual. */
#define ODD_FACTOR 1.5

double mlt_gaps_excused(const struct mlt_gaps *gaps,
                        const struct mlt_alert_settings *rule) {
  return MLT_MAX(rule->factor * MLT_MAX(gaps->usual[0], gaps->usual[1]),
                 ODD_FACTOR * MLT_MAX(gaps->odd[0], gaps->odd[1]));
}

double mlt_gaps_timeout(const struct mlt_gaps *gaps,
                        const struct mlt_alert_settings *rule) {
  bool are_known = gaps->count >= KNOWN_COUNT &&
                   gaps->total_s >= KNOWN_AFTERS * rule->after_s;
  double least = rule->after_s * (are_known ? 1 : UNKNOWN_FACTOR);
  double excused = mlt_gaps_excused(gaps, rule);
  return MLT_MAX(least, excused);
}

void mlt_gaps_add(struct mlt_gaps *gaps, const struct mlt_alert_settings *rule,
                  double gap_s) {
  if (gap_s > gaps->usual[0]) {
    /* The first is the wait for the first step, which raises no alarm. */
    double *longest = !gaps->count || gap_s <= mlt_gaps_timeout(gaps, rule)
                          ? gaps->usual
                          : gaps->odd;
    *longest = MLT_MAX(*longest, gap_s);
  }
  gaps->count += gaps->count < KNOWN_COUNT;
  gaps->total_s += gap_s;
  gaps->period_s += gap_s;
  if (gaps->period_s > PERIOD_S &&
      gaps->period_s > PERIOD_GAPS * MLT_MAX(gaps->usual[0], gaps->odd[0])) {
    gaps->usual[1] = gaps->usual[0];
    gaps->odd[1] = gaps->odd[0];
    gaps->usual[0] = gaps->odd[0] = gaps->period_s = 0;
  }
}
