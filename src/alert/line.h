/* An alert's message as it is sent:
 *
 *     /srv/runs/llm: failed at step 7 [owner alice, job 4211, host node7]
 *
 * Meta data does not cross collectd's network plugin, so this line must be
 * enough to act on. */
#ifndef MLT_ALERT_LINE_H
#define MLT_ALERT_LINE_H
#include "alert/message.h"
#include "output/output.h"

/* Writes one printable line about `subject`, which is a path or a run's name.
 * If it is too long, first the path is shortened and then the end of `text` is
 * cut. The owner, job id, container and host of `alert` always stay. Returns
 * `out`. */
char *mlt_alert_line(char out[MLT_ALERT_MESSAGE_SIZE], const char *subject,
                     const char *text, const struct mlt_alert *alert);
#endif
