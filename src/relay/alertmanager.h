/* Keeps one Alertmanager told of the open alerts, from a thread of its own.
 * Only mlt_alertmanager_stop waits for the network. */
#ifndef MLT_ALERTMANAGER_H
#define MLT_ALERTMANAGER_H
#include "base/log.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
  MLT_ALERTMANAGER_PERIOD_S = 60,
  MLT_ALERTMANAGER_TIMEOUT_S = 10,
  MLT_ALERTMANAGER_MAX_ALERTS = 10000,
  MLT_ALERTMANAGER_MAX_ANNOTATIONS = 16, /* beside message and path */
};

/* All but `url` may be NULL or 0. Each request reads the files anew. */
struct mlt_alertmanager_config {
  char *url; /* http[s]://host[:port][/prefix] */
  char *ca_cert, *client_cert, *client_key;
  char *token_file;      /* holds a bearer token */
  char *basic_auth_file; /* holds user:password */
  double period_s;       /* between two posts of an open alert */
  double timeout_s;      /* of one request */
  size_t max_alerts;
};

/* One whose name is not a Prometheus label name is left out. */
struct mlt_annotation {
  const char *name, *value;
};

/* An alert is known by its name, instance and run. Any string but the name and
 * the severity may be NULL or empty, and is then left out. Labels are cut at
 * 255 bytes and annotations at 1023; control codes become \xNN. */
struct mlt_alertmanager_alert {
  const char *name;     /* "stall", for the label alertname="mltrain_stall" */
  const char *severity; /* "failure", "warning", or "okay" to end it */
  const char *instance, *run, *owner, *job_id; /* the other labels */
  const char *message, *path;
  const struct mlt_annotation *annotations;
  size_t annotation_count;
  /* It was open before collectd restarted, and its other labels are not known.
   * They are asked of the server. If that has none, the alert waits one period
   * to be set again, and is then posted as it is. */
  bool is_restored;
};

struct mlt_alertmanager_health {
  uint64_t open;    /* alerts that have not ended */
  uint64_t queued;  /* openings, changes and ends that the server lacks */
  uint64_t sent;    /* those that it has taken; repeats do not count */
  uint64_t dropped; /* those lost to max_alerts, or for want of memory */
  bool reachable;
};

/* Called only on the client's own thread, with no lock held. */
struct mlt_alertmanager_log {
  void *context;
  void (*write)(void *context, enum mlt_level level, const char *message);
};

struct mlt_alertmanager;

/* NULL if the settings can work, or else what is wrong with them. */
const char *
mlt_alertmanager_check(const struct mlt_alertmanager_config *config);

/* Starts the thread. The strings of `config` outlive the client. Returns NULL
 * on failure. */
struct mlt_alertmanager *
mlt_alertmanager_start(const struct mlt_alertmanager_config *config,
                       struct mlt_alertmanager_log log);

/* Opens, changes or ends an alert, from any thread. The strings are copied. If
 * a label has changed, the alert is resolved under its former labels. */
void mlt_alertmanager_set(struct mlt_alertmanager *client,
                          const struct mlt_alertmanager_alert *alert);

struct mlt_alertmanager_health
mlt_alertmanager_health(struct mlt_alertmanager *client);

/* Tries once more to send what is queued, until `deadline` on mlt_mono's clock
 * at most, and frees the client. Open alerts go on firing for 15 minutes. */
void mlt_alertmanager_stop(struct mlt_alertmanager *client, double deadline);
#endif
