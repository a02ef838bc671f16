/* The alerts that one Alertmanager has to be told of, and when. No I/O and no
 * lock. Time is an argument. */
#ifndef MLT_ALERTMANAGER_TABLE_H
#define MLT_ALERTMANAGER_TABLE_H
#include "base/clock.h"
#include "relay/alertmanager_json.h"

/* Starts as zeros, but for the first two. */
struct mlt_alert_table {
  size_t max_alerts;
  double period_s;
  struct mlt_tracked_alert *alerts;
  size_t len; /* an alert counts once for each set of labels */
  uint64_t sent, dropped;
};

void mlt_alert_table_clear(struct mlt_alert_table *table);

void mlt_alert_table_set(struct mlt_alert_table *table,
                         const struct mlt_alertmanager_alert *alert,
                         struct mlt_time now);

struct mlt_alert_table_summary {
  uint64_t open, queued;
  double due;        /* of the next post, or INFINITY */
  bool needs_lookup; /* a restored alert waits for the server's list */
  bool has_failures; /* the latest post of some alert failed */
};
struct mlt_alert_table_summary
mlt_alert_table_summary(const struct mlt_alert_table *table);

/* A lookup learns under which labels the restored alerts of one instance are
 * firing. It begins with the first call, which returns that instance until the
 * table next changes. It ends when the list was read, or cannot be had. */
const char *mlt_alert_table_begin_lookup(struct mlt_alert_table *table);
void mlt_alert_table_found(struct mlt_alert_table *table,
                           const struct mlt_alertmanager_alert *alert,
                           struct mlt_time now);
void mlt_alert_table_end_lookup(struct mlt_alert_table *table);

/* Writes a JSON list of some of the alerts that are due, perhaps of none. The
 * server's clock is `skew_s` ahead of ours. One of the next two calls follows
 * before the next batch, and alerts may be set meanwhile. */
void mlt_alert_table_write_batch(struct mlt_alert_table *table, FILE *out,
                                 struct mlt_time now, double skew_s);
void mlt_alert_table_batch_taken(struct mlt_alert_table *table,
                                 double next_repeat);
void mlt_alert_table_batch_failed(struct mlt_alert_table *table,
                                  double retry_at);

/* Makes every change that the server lacks due at once. */
void mlt_alert_table_hurry(struct mlt_alert_table *table);
#endif
