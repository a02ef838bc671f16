/* An alert as a collectd notification. */
#ifndef MLT_NOTIFY_H
#define MLT_NOTIFY_H
#include "output/output.h"

void mlt_notify(const struct mlt_config *config, const struct mlt_alert *alert);
#endif
