/* What goes to collectd at once, with no pacing. */
#ifndef MLT_NOTIFY_H
#define MLT_NOTIFY_H
#include "output/output.h"

/* Sends an alert as a notification. */
void mlt_notify(const struct mlt_config *config, const struct mlt_alert *alert);
/* Sends one figure of the health of a Sink or an Alertmanager. */
void mlt_dispatch_health(const char *instance, const char *type,
                         const char *name, double value);
#endif
