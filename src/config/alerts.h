/* The alerts' names and settings. What each one does is in alert/rules/. */
#ifndef MLT_CONFIG_ALERTS_H
#define MLT_CONFIG_ALERTS_H
#include "config/patterns.h"

enum mlt_alert_kind {
#define MLT_ALERT(constant, ...) MLT_ALERT_##constant,
#include "config/alerts.def"
#undef MLT_ALERT
  MLT_ALERTS
};

enum { MLT_MAX_COUNT = 100, MLT_ALERT_NAME_SIZE = 16 };

/* One <Alert> block. */
struct mlt_alert_settings {
  bool enabled;
  double after_s, idle_after_s, factor;
  size_t count;
  bool takes_tags; /* it has the options below */
  mlt_patterns tags, ignored_tags;
};

const char *mlt_alert_name(enum mlt_alert_kind kind);
/* In any letter case. MLT_ALERTS if there is no such alert. */
enum mlt_alert_kind mlt_alert_named(const char *name);
struct mlt_alert_settings mlt_alert_defaults(enum mlt_alert_kind kind);
#endif
