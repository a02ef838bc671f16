/* Alerts as Alertmanager's version 2 API writes them. No I/O, no state. */
#ifndef MLT_ALERTMANAGER_JSON_H
#define MLT_ALERTMANAGER_JSON_H
#include "base/text.h"
#include "relay/alertmanager.h"

#include <stdio.h>

/* Members of JSON objects, without the braces. Alertmanager takes two alerts
 * for the same one only if `identity` and `labels` are both equal. */
struct mlt_alert_json {
  char *identity; /* the labels that never change: alertname, instance, run */
  char *labels;   /* the others */
  char *annotations;
};

/* False, with nothing to free, if memory ran out. */
bool mlt_alert_json_make(const struct mlt_alertmanager_alert *alert,
                         struct mlt_alert_json *out);
void mlt_alert_json_free(struct mlt_alert_json *json);

/* Times are seconds since 1970. */
struct mlt_alert_times {
  double starts_at, ends_at;
  double ended_at; /* of an alert that is over but is posted as firing; or 0 */
};

/* Writes one element of the list that is posted. */
void mlt_alert_json_write(FILE *out, const struct mlt_alert_json *json,
                          struct mlt_alert_times times);

/* Calls `visit` for each of our alerts in the server's list. Returns 0, or a
 * negative errno if the text is no such list or memory ran out. */
typedef void mlt_alert_json_visitor(void *context,
                                    const struct mlt_alertmanager_alert *alert);
int mlt_alert_json_read(struct mlt_str text, mlt_alert_json_visitor *visit,
                        void *context);
#endif
