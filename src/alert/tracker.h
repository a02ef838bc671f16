/* Runs the rules, keeps which alerts are open, and sends their changes. Nothing
 * else decides whether to page. */
#ifndef MLT_TRACKER_H
#define MLT_TRACKER_H
#include "alert/rule.h"

/* The alerts of one job or Directory. All zeros has none open. */
struct mlt_alert_set {
  uint8_t open[MLT_ALERTS]; /* severities */
  char run[MLT_NAME_SIZE];  /* under which they were raised */
  double hold_until;        /* monotonic */
  void *states;             /* the rules' own */
};

/* Due before any check. False if memory ran out. */
bool mlt_alert_set_prepare(struct mlt_alert_set *set);
/* Frees the rules' states. Open alerts stay open. */
void mlt_alert_set_release(struct mlt_alert_set *set);

bool mlt_alert_set_has_open(const struct mlt_alert_set *set);
/* Takes up an alert that was open when collectd last ran. */
void mlt_alert_set_restore(struct mlt_alert_set *set, enum mlt_alert_kind kind,
                           enum mlt_severity severity, const char *run);
/* A job that has just been loaded may take a while to show the cause of an open
 * alert. Unless it makes progress, none ends before this monotonic time. */
void mlt_alert_set_hold(struct mlt_alert_set *set, double until);

/* Each returns true if it sent anything. */
bool mlt_alerts_check_job(struct mlt_alert_set *set,
                          const struct mlt_output *output,
                          const struct mlt_summary *job);
bool mlt_alerts_check_directory(struct mlt_alert_set *set,
                                const struct mlt_output *output,
                                const struct mlt_config *config,
                                const struct mlt_directory_summary *directory);
/* Sends an OKAY for each open alert. `job` is its last summary, or NULL. */
void mlt_alerts_end(struct mlt_alert_set *set, const struct mlt_output *output,
                    const struct mlt_summary *job, const char *reason);
#endif
