/* Which alerts there are, and under which labels. */
#include "relay/alertmanager_versions.h"

/* Alertmanager tells nobody of an alert that is resolved before its group is
 * next looked at, which by default is every five minutes. So one that ended
 * before the server had it fires for this many posts, a period apart. */
enum { LATE_POSTS = 7 };

static struct mlt_alert_version *
open_version(const struct mlt_tracked_alert *alert) {
  struct mlt_alert_version *version;
  LL_FOREACH (alert->versions, version)
    if (mlt_version_is_open(version))
      return version;
  return NULL;
}

static struct mlt_alert_version *
version_with(const struct mlt_tracked_alert *alert, const char *labels) {
  struct mlt_alert_version *version;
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

static void free_version(struct mlt_alert_version *version) {
  free(version->labels);
  free(version->annotations);
  free(version);
}

static void free_alert(struct mlt_tracked_alert *alert) {
  struct mlt_alert_version *version, *next;
  LL_FOREACH_SAFE (alert->versions, version, next)
    free_version(version);
  free(alert->instance);
  free(alert);
}

void mlt_alert_table_clear(struct mlt_alert_table *table) {
  MLT_CLEAR(table->alerts, free_alert);
  table->len = 0;
}

void mlt_alert_table_remove_version(struct mlt_alert_table *table,
                                    struct mlt_tracked_alert *alert,
                                    struct mlt_alert_version *version) {
  LL_DELETE(alert->versions, version);
  free_version(version);
  table->len--;
}

void mlt_alert_table_remove_if_empty(struct mlt_alert_table *table,
                                     struct mlt_tracked_alert *alert) {
  if (alert->versions)
    return;
  HASH_DEL(table->alerts, alert);
  free_alert(alert);
}

/* What a full table keeps, from the least to the most important. An end comes
 * lowest, since the server ends a forgotten alert by itself. */
enum priority { AN_END, A_PAST_WARNING, A_WARNING, A_PAST_FAILURE, A_FAILURE };

static enum priority priority_of(const struct mlt_alert_version *version) {
  if (mlt_version_is_open(version))
    return version->is_failure ? A_FAILURE : A_WARNING;
  if (mlt_version_is_firing(version) && !version->is_delivered)
    return version->is_failure ? A_PAST_FAILURE : A_PAST_WARNING;
  return AN_END;
}

/* If the table is full, drops the version of the lowest priority, provided that
 * it is below this one. */
static bool make_room(struct mlt_alert_table *table, enum priority priority) {
  if (table->len < table->max_alerts)
    return true;
  struct mlt_tracked_alert *holder = NULL;
  struct mlt_alert_version *least = NULL, *version;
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
  mlt_alert_table_remove_version(table, holder, least);
  mlt_alert_table_remove_if_empty(table, holder);
  table->dropped++;
  return true;
}

static struct mlt_tracked_alert *add_alert(struct mlt_alert_table *table,
                                           const char *identity,
                                           const char *instance) {
  char *copy = strdup(instance ? instance : "");
  struct mlt_tracked_alert *alert =
      copy ? MLT_ADD_NAMED(table->alerts, identity, mlt_str(identity)) : NULL;
  if (alert)
    alert->instance = copy;
  else
    free(copy);
  return alert;
}

/* Adds an open version, which takes over the labels of `json`. Returns NULL,
 * and counts the loss, if there is no room or no memory. */
static struct mlt_alert_version *
add_version(struct mlt_alert_table *table,
            const struct mlt_alertmanager_alert *given,
            struct mlt_alert_json *json, struct mlt_time now) {
  bool is_failure = strcmp(given->severity, "failure") == 0;
  struct mlt_alert_version *version = malloc(sizeof *version);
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
  *version = (struct mlt_alert_version){.labels = json->labels,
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

static void queue_change(struct mlt_alert_version *version) {
  version->is_queued = true;
  version->due = 0;
}

/* With `must_page`, it must reach a person even if the server has not had it.
 */
static void end_version(struct mlt_alert_version *version, bool must_page,
                        double wall) {
  version->ended_at = wall;
  if (must_page && !version->is_delivered && !version->is_restored)
    version->late_posts = LATE_POSTS;
  queue_change(version);
}

static void update_version(struct mlt_alert_version *version,
                           struct mlt_alert_json *json, double wall) {
  if (mlt_version_is_open(version) && !version->is_restored &&
      strcmp(version->annotations, json->annotations) == 0)
    return;
  if (!mlt_version_is_firing(version)) {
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
  struct mlt_alert_version *version =
      alert ? version_with(alert, json->labels) : NULL;
  if (version)
    update_version(version, json, now.wall);
  else
    version = add_version(table, given, json, now);
  if (!version)
    return;
  version->is_restored = true;
  version->due = now.mono + table->period_s;
  find_alert(table, json->identity)->lookup = MLT_LABELS_NEED_LOOKUP;
}

static void open_or_change(struct mlt_alert_table *table,
                           const struct mlt_alertmanager_alert *given,
                           struct mlt_alert_json *json, struct mlt_time now) {
  struct mlt_tracked_alert *alert = find_alert(table, json->identity);
  struct mlt_alert_version *former = alert ? open_version(alert) : NULL;
  struct mlt_alert_version *same =
      alert ? version_with(alert, json->labels) : NULL;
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
    struct mlt_alert_version *version = alert ? open_version(alert) : NULL;
    if (version)
      end_version(version, true, now.wall);
  } else if (given->is_restored) {
    restore(table, given, &json, now);
  } else {
    open_or_change(table, given, &json, now);
  }
  mlt_alert_json_free(&json);
}

const char *mlt_alert_table_begin_lookup(struct mlt_alert_table *table) {
  const char *instance = NULL;
  MLT_EACH (alert, table->alerts) {
    if (alert->lookup == MLT_LABELS_KNOWN)
      continue;
    if (!instance)
      instance = alert->instance;
    bool is_covered = strcmp(alert->instance, instance) == 0;
    alert->lookup = is_covered ? MLT_LABELS_IN_LOOKUP : MLT_LABELS_NEED_LOOKUP;
  }
  return instance;
}

/* A restored alert goes on under the labels that the server has, if their
 * severity is right. Under any others, it is resolved. */
static void adopt(struct mlt_alert_table *table,
                  const struct mlt_alertmanager_alert *found,
                  struct mlt_alert_json *json, struct mlt_time now) {
  struct mlt_tracked_alert *alert = find_alert(table, json->identity);
  if (!alert || alert->lookup != MLT_LABELS_IN_LOOKUP)
    return;
  struct mlt_alert_version *open = open_version(alert);
  struct mlt_alert_version *same = version_with(alert, json->labels);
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
    struct mlt_alert_version *stale = add_version(table, found, json, now);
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
    if (alert->lookup == MLT_LABELS_IN_LOOKUP)
      alert->lookup = MLT_LABELS_KNOWN;
}
