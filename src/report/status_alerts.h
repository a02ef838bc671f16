/* The alerts that are open, each with its message and the time at which it
 * opened. It has no lock. A function returns false if memory ran out. */
#ifndef MLT_STATUS_ALERTS_H
#define MLT_STATUS_ALERTS_H
#include "report/saved_state.h"
#include "report/status.h"

/* All zeros is empty. */
struct mlt_status_alerts {
  struct mlt_status_entry *entries;
};

/* After a restart, the state file says which alerts are open, and the former
 * status has the rest. The first call takes the former status, and the second
 * opens the alerts of one saved state. */
bool mlt_status_alerts_recall(struct mlt_status_alerts *alerts,
                              const struct mlt_status *former);
bool mlt_status_alerts_restore(struct mlt_status_alerts *alerts,
                               const struct mlt_config *config,
                               const struct mlt_saved_state *saved);

/* Opens, changes or ends an alert. `now` is in Unix seconds. */
bool mlt_status_alerts_note(struct mlt_status_alerts *alerts,
                            const struct mlt_config *config,
                            const struct mlt_alert *alert, double now);
/* Adds the open alerts to a status, with their texts in its arena. */
bool mlt_status_alerts_copy(const struct mlt_status_alerts *alerts,
                            struct mlt_status *status);
void mlt_status_alerts_clear(struct mlt_status_alerts *alerts);
#endif
