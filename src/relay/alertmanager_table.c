#include "relay/alertmanager_table.h"

#include "base/containers.h"

#include <math.h>

enum {
  BATCH_ALERTS = 64,       /* as Prometheus posts them */
  BATCH_BYTES = 256 << 10, /* well within the 1 MiB that nginx takes */
  LIFETIME_S = 15 * 60,    /* outlasts a restart of collectd, or a reboot */
  LIFETIME_PERIODS = 4,
  /* Alertmanager tells nobody of an alert that is resolved before its group is
   * next looked at, which by default is every five minutes. So one that ended
   * before the server had it fires for this many posts, a period apart. */
  LATE_POSTS = 7,
};

enum posted_as { NOT_POSTED, FIRING, RESOLVED };

/* An alert under one set of labels. To the server, each is another alert. */
struct version {
  char *labels, *annotations;
  double started_at, ended_at; /* wall time; ended_at is 0 while it is open */
  double due;                  /* monotonic; INFINITY while it is in flight */
  enum posted_as in_flight;
  unsigned late_posts; /* still to be made as firing, though it has ended */
  bool is_failure;
  bool is_restored;  /* its labels may be incomplete */
  bool is_delivered; /* the server has had it as firing */
  bool is_queued;    /* the server lacks its latest change */
  bool has_failed;
  struct version *next;
};

enum lookup { LOOKUP_NONE, LOOKUP_NEEDED, LOOKUP_BEGUN };

struct mlt_tracked_alert {
  char *identity, *instance;
  enum lookup lookup;
  struct version *versions; /* at most one is open */
  UT_hash_handle hh;
};

static bool is_open(const struct version *version) {
  return version->ended_at == 0;
}

static bool is_firing(const struct version *version) {
  return is_open(version) || version->late_posts > 0;
}

/* Under incomplete labels, a restored alert would be a second page. */
static bool waits_for_lookup(const struct mlt_tracked_alert *alert,
                             const struct version *version) {
  return version->is_restored && alert->lookup != LOOKUP_NONE;
}

static struct version *open_version(const struct mlt_tracked_alert *alert) {
  struct version *version;
  LL_FOREACH (alert->versions, version)
    if (is_open(version))
      return version;
  return NULL;
}

static struct version *version_with(const struct mlt_tracked_alert *alert,
                                    const char *labels) {
  struct version *version;
  LL_FOREACH (alert->versions, version)
    if (strcmp(version->labels, labels) == 0)
      return version;
  return NULL;
}

static struct mlt_tracked_alert *find_alert(const struct mlt_alert_table *table,
                                            const char *identity) {
  struct mlt_tracked_alert *alert;
  HASH_FIND_STR(table->alerts, identity, alert);
  return alert;
}

static void free_version(struct version *version) {
  free(version->labels);
  free(version->annotations);
  free(version);
}

static void free_alert(struct mlt_tracked_alert *alert) {
  struct version *version, *next;
  LL_FOREACH_SAFE (alert->versions, version, next)
    free_version(version);
  free(alert->identity);
  free(alert->instance);
  free(alert);
}

void mlt_alert_table_clear(struct mlt_alert_table *table) {
  MLT_CLEAR(table->alerts, free_alert);
  table->len = 0;
}

static void remove_version(struct mlt_alert_table *table,
                           struct mlt_tracked_alert *alert,
                           struct version *version) {
  LL_DELETE(alert->versions, version);
  free_version(version);
  table->len--;
}

static void remove_if_empty(struct mlt_alert_table *table,
                            struct mlt_tracked_alert *alert) {
  if (alert->versions)
    return;
  HASH_DEL(table->alerts, alert);
  free_alert(alert);
}

/* What a full table keeps, from the least to the most important. An end comes
 * lowest, since the server ends a forgotten alert by itself. */
enum priority { AN_END, A_PAST_WARNING, A_WARNING, A_PAST_FAILURE, A_FAILURE };

static enum priority priority_of(const struct version *version) {
  if (is_open(version))
    return version->is_failure ? A_FAILURE : A_WARNING;
  if (is_firing(version) && !version->is_delivered)
    return version->is_failure ? A_PAST_FAILURE : A_PAST_WARNING;
  return AN_END;
}

/* If the table is full, drops the version of the lowest priority, provided that
 * it is below this one. */
static bool make_room(struct mlt_alert_table *table, enum priority priority) {
  if (table->len < table->max_alerts)
    return true;
  struct mlt_tracked_alert *holder = NULL;
  struct version *least = NULL, *version;
  MLT_EACH (alert, table->alerts) {
    LL_FOREACH (alert->versions, version) {
      if (priority_of(version) < priority) {
        priority = priority_of(version);
        holder = alert;
        least = version;
      }
    }
  }
  if (!least)
    return false;
  remove_version(table, holder, least);
  remove_if_empty(table, holder);
  table->dropped++;
  return true;
}

static struct mlt_tracked_alert *add_alert(struct mlt_alert_table *table,
                                           const char *identity,
                                           const char *instance) {
  struct mlt_tracked_alert *alert = calloc(1, sizeof *alert);
  if (!alert)
    return NULL;
  alert->identity = strdup(identity);
  alert->instance = strdup(instance ? instance : "");
  if (alert->identity && alert->instance) {
    HASH_ADD_STR(table->alerts, identity, alert);
    if (MLT_ADDED(alert))
      return alert;
  }
  free_alert(alert);
  return NULL;
}

/* Adds an open version, which takes over the labels of `json`. Returns NULL,
 * and counts the loss, if there is no room or no memory. */
static struct version *add_version(struct mlt_alert_table *table,
                                   const struct mlt_alertmanager_alert *given,
                                   struct mlt_alert_json *json,
                                   struct mlt_time now) {
  bool is_failure = strcmp(given->severity, "failure") == 0;
  struct version *version = malloc(sizeof *version);
  struct mlt_tracked_alert *alert = NULL;
  if (version && make_room(table, is_failure ? A_FAILURE : A_WARNING)) {
    alert = find_alert(table, json->identity);
    if (!alert)
      alert = add_alert(table, json->identity, given->instance);
  }
  if (!alert) {
    free(version);
    table->dropped++;
    return NULL;
  }
  *version = (struct version){.labels = json->labels,
                              .annotations = json->annotations,
                              .started_at = now.wall,
                              .is_failure = is_failure,
                              .is_queued = true};
  json->labels = json->annotations = NULL;
  /* In front, so that the server has the new labels before the old ones end. */
  LL_PREPEND(alert->versions, version);
  table->len++;
  return version;
}

static void queue_change(struct version *version) {
  version->is_queued = true;
  version->due = 0;
}

/* With `must_page`, it must reach a person even if the server has not had it.
 */
static void end_version(struct version *version, bool must_page, double wall) {
  version->ended_at = wall;
  if (must_page && !version->is_delivered && !version->is_restored)
    version->late_posts = LATE_POSTS;
  queue_change(version);
}

static void update_version(struct version *version, struct mlt_alert_json *json,
                           double wall) {
  if (is_open(version) && !version->is_restored &&
      strcmp(version->annotations, json->annotations) == 0)
    return;
  if (!is_firing(version)) {
    version->started_at = wall;
    version->is_delivered = false;
  }
  free(version->annotations);
  version->annotations = json->annotations;
  json->annotations = NULL;
  version->ended_at = 0;
  version->late_posts = 0;
  version->is_restored = false;
  queue_change(version);
}

static void restore(struct mlt_alert_table *table,
                    const struct mlt_alertmanager_alert *given,
                    struct mlt_alert_json *json, struct mlt_time now) {
  struct mlt_tracked_alert *alert = find_alert(table, json->identity);
  if (alert && open_version(alert))
    return;
  struct version *version = alert ? version_with(alert, json->labels) : NULL;
  if (version)
    update_version(version, json, now.wall);
  else
    version = add_version(table, given, json, now);
  if (!version)
    return;
  version->is_restored = true;
  version->due = now.mono + table->period_s;
  find_alert(table, json->identity)->lookup = LOOKUP_NEEDED;
}

static void open_or_change(struct mlt_alert_table *table,
                           const struct mlt_alertmanager_alert *given,
                           struct mlt_alert_json *json, struct mlt_time now) {
  struct mlt_tracked_alert *alert = find_alert(table, json->identity);
  struct version *former = alert ? open_version(alert) : NULL;
  struct version *same = alert ? version_with(alert, json->labels) : NULL;
  if (former && former != same) {
    /* The new labels page for the old ones too, unless a failure has become a
     * warning. */
    bool has_eased =
        former->is_failure && strcmp(given->severity, "failure") != 0;
    end_version(former, has_eased, now.wall);
  }
  if (same)
    update_version(same, json, now.wall);
  else
    add_version(table, given, json, now);
}

void mlt_alert_table_set(struct mlt_alert_table *table,
                         const struct mlt_alertmanager_alert *given,
                         struct mlt_time now) {
  struct mlt_alert_json json;
  if (!mlt_alert_json_make(given, &json)) {
    table->dropped++;
    return;
  }
  if (strcmp(given->severity, "okay") == 0) {
    struct mlt_tracked_alert *alert = find_alert(table, json.identity);
    struct version *version = alert ? open_version(alert) : NULL;
    if (version)
      end_version(version, true, now.wall);
  } else if (given->is_restored) {
    restore(table, given, &json, now);
  } else {
    open_or_change(table, given, &json, now);
  }
  mlt_alert_json_free(&json);
}

struct mlt_alert_table_summary
mlt_alert_table_summary(const struct mlt_alert_table *table) {
  struct mlt_alert_table_summary summary = {.due = INFINITY};
  const struct version *version;
  MLT_EACH (alert, table->alerts) {
    if (alert->lookup != LOOKUP_NONE)
      summary.needs_lookup = true;
    LL_FOREACH (alert->versions, version) {
      summary.open += is_open(version);
      summary.queued += version->is_queued;
      if (version->has_failed)
        summary.has_failures = true;
      if (!waits_for_lookup(alert, version))
        summary.due = fmin(summary.due, version->due);
    }
  }
  return summary;
}

const char *mlt_alert_table_begin_lookup(struct mlt_alert_table *table) {
  const char *instance = NULL;
  MLT_EACH (alert, table->alerts) {
    if (alert->lookup == LOOKUP_NONE)
      continue;
    if (!instance)
      instance = alert->instance;
    bool is_covered = strcmp(alert->instance, instance) == 0;
    alert->lookup = is_covered ? LOOKUP_BEGUN : LOOKUP_NEEDED;
  }
  return instance;
}

/* A restored alert goes on under the labels that the server has, if their
 * severity is right. Under any others, it is resolved. */
static void adopt(struct mlt_alert_table *table,
                  const struct mlt_alertmanager_alert *found,
                  struct mlt_alert_json *json, struct mlt_time now) {
  struct mlt_tracked_alert *alert = find_alert(table, json->identity);
  if (!alert || alert->lookup != LOOKUP_BEGUN)
    return;
  struct version *open = open_version(alert);
  struct version *same = version_with(alert, json->labels);
  bool is_failure = strcmp(found->severity, "failure") == 0;
  if (open && open->is_restored && open->is_failure == is_failure &&
      (!same || same == open)) {
    free(open->labels);
    open->labels = json->labels;
    json->labels = NULL;
    update_version(open, json, now.wall);
    open->is_delivered = true;
  } else if (same) {
    same->is_delivered = true;
  } else {
    struct version *stale = add_version(table, found, json, now);
    if (stale)
      end_version(stale, false, now.wall);
  }
}

void mlt_alert_table_found(struct mlt_alert_table *table,
                           const struct mlt_alertmanager_alert *found,
                           struct mlt_time now) {
  struct mlt_alert_json json;
  if (!mlt_alert_json_make(found, &json)) {
    table->dropped++;
    return;
  }
  adopt(table, found, &json, now);
  mlt_alert_json_free(&json);
}

void mlt_alert_table_end_lookup(struct mlt_alert_table *table) {
  MLT_EACH (alert, table->alerts)
    if (alert->lookup == LOOKUP_BEGUN)
      alert->lookup = LOOKUP_NONE;
}

static struct mlt_alert_times times_of(const struct version *version,
                                       double expires_at, double skew_s) {
  struct mlt_alert_times times = {.starts_at = version->started_at + skew_s,
                                  .ends_at = expires_at + skew_s};
  if (!is_firing(version))
    times.ends_at = version->ended_at + skew_s;
  else if (!is_open(version))
    times.ended_at = version->ended_at + skew_s;
  return times;
}

void mlt_alert_table_write_batch(struct mlt_alert_table *table, FILE *out,
                                 struct mlt_time now, double skew_s) {
  double expires_at =
      now.wall + fmax(LIFETIME_S, LIFETIME_PERIODS * table->period_s);
  size_t count = 0;
  struct version *version;
  fputc('[', out);
  MLT_EACH (alert, table->alerts) {
    LL_FOREACH (alert->versions, version) {
      if (version->due > now.mono || waits_for_lookup(alert, version))
        continue;
      if (count == BATCH_ALERTS || ftell(out) > BATCH_BYTES)
        break;
      if (count++)
        fputc(',', out);
      struct mlt_alert_json json = {alert->identity, version->labels,
                                    version->annotations};
      mlt_alert_json_write(out, &json, times_of(version, expires_at, skew_s));
      version->in_flight = is_firing(version) ? FIRING : RESOLVED;
      version->due = INFINITY;
    }
  }
  fputc(']', out);
}

/* Returns true if the server now has it as resolved, so that it can go. */
static bool note_taken(struct mlt_alert_table *table, struct version *version,
                       double next_repeat) {
  enum posted_as posted_as = version->in_flight;
  version->in_flight = NOT_POSTED;
  version->has_failed = false;
  if (posted_as == FIRING)
    version->is_delivered = true;

  bool has_changed_since = version->due != INFINITY;
  if (has_changed_since)
    return false;
  table->sent += version->is_queued;
  version->is_queued = false;
  version->due = next_repeat;
  if (version->late_posts > 0)
    version->late_posts--;
  return posted_as == RESOLVED;
}

void mlt_alert_table_batch_taken(struct mlt_alert_table *table,
                                 double next_repeat) {
  struct mlt_tracked_alert *alert, *next_alert;
  struct version *version, *next;
  HASH_ITER (hh, table->alerts, alert, next_alert) {
    LL_FOREACH_SAFE (alert->versions, version, next) {
      if (version->in_flight == NOT_POSTED)
        continue;
      if (note_taken(table, version, next_repeat))
        remove_version(table, alert, version);
    }
    remove_if_empty(table, alert);
  }
}

void mlt_alert_table_batch_failed(struct mlt_alert_table *table,
                                  double retry_at) {
  struct version *version;
  MLT_EACH (alert, table->alerts) {
    LL_FOREACH (alert->versions, version) {
      if (version->in_flight == NOT_POSTED)
        continue;
      version->in_flight = NOT_POSTED;
      version->has_failed = true;
      version->due = fmin(version->due, retry_at);
    }
  }
}

void mlt_alert_table_hurry(struct mlt_alert_table *table) {
  struct version *version;
  MLT_EACH (alert, table->alerts)
    LL_FOREACH (alert->versions, version)
      if (version->is_queued)
        version->due = 0;
}
