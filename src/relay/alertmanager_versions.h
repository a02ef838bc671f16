/* What is in an mlt_alert_table, for the two files that implement it. */
#ifndef MLT_ALERTMANAGER_VERSIONS_H
#define MLT_ALERTMANAGER_VERSIONS_H
#include "base/containers.h"
#include "relay/alertmanager_table.h"

enum mlt_posted_as { MLT_NOT_POSTED, MLT_POSTED_FIRING, MLT_POSTED_RESOLVED };

/* An alert under one set of labels. To the server, each is another alert. */
struct mlt_alert_version {
  char *labels, *annotations;
  double started_at, ended_at; /* wall time; ended_at is 0 while it is open */
  double due;                  /* monotonic; INFINITY while it is in flight */
  enum mlt_posted_as in_flight;
  unsigned late_posts; /* still to be made as firing, though it has ended */
  bool is_failure;
  bool is_restored;  /* its labels may be incomplete */
  bool is_delivered; /* the server has had it as firing */
  bool is_queued;    /* the server lacks its latest change */
  bool has_failed;
  struct mlt_alert_version *next;
};

enum mlt_label_lookup {
  MLT_LABELS_KNOWN,
  MLT_LABELS_NEED_LOOKUP,
  MLT_LABELS_IN_LOOKUP
};

struct mlt_tracked_alert {
  char *instance;
  enum mlt_label_lookup lookup;
  struct mlt_alert_version *versions; /* at most one is open */
  UT_hash_handle hh;
  char identity[];
};

static inline bool
mlt_version_is_open(const struct mlt_alert_version *version) {
  return version->ended_at == 0;
}

static inline bool
mlt_version_is_firing(const struct mlt_alert_version *version) {
  return mlt_version_is_open(version) || version->late_posts > 0;
}

void mlt_alert_table_remove_version(struct mlt_alert_table *table,
                                    struct mlt_tracked_alert *alert,
                                    struct mlt_alert_version *version);
/* Removes and frees the alert, if it has no version left. */
void mlt_alert_table_remove_if_empty(struct mlt_alert_table *table,
                                     struct mlt_tracked_alert *alert);
#endif
