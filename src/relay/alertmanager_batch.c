/* Which of the table's alerts are due, and what becomes of them once posted. */
#include "relay/alertmanager_versions.h"

#include <math.h>

enum {
  BATCH_ALERTS = 64,       /* as Prometheus posts them */
  BATCH_BYTES = 256 << 10, /* well within the 1 MiB that nginx takes */
  LIFETIME_S = 15 * 60,    /* outlasts a restart of collectd, or a reboot */
  LIFETIME_PERIODS = 4,
};

/* Under incomplete labels, a restored alert would be a second page. */
static bool waits_for_lookup(const struct mlt_tracked_alert *alert,
                             const struct mlt_alert_version *version) {
  return version->is_restored && alert->lookup != MLT_LABELS_KNOWN;
}

struct mlt_alert_table_summary
mlt_alert_table_summary(const struct mlt_alert_table *table) {
  struct mlt_alert_table_summary summary = {.due = INFINITY};
  const struct mlt_alert_version *version;
  MLT_EACH (alert, table->alerts) {
    if (alert->lookup != MLT_LABELS_KNOWN)
      summary.needs_lookup = true;
    LL_FOREACH (alert->versions, version) {
      summary.open += mlt_version_is_open(version);
      summary.queued += version->is_queued;
      if (version->has_failed)
        summary.has_failures = true;
      if (!waits_for_lookup(alert, version))
        summary.due = fmin(summary.due, version->due);
    }
  }
  return summary;
}

static struct mlt_alert_times times_of(const struct mlt_alert_version *version,
                                       double expires_at, double skew_s) {
  struct mlt_alert_times times = {.starts_at = version->started_at + skew_s,
                                  .ends_at = expires_at + skew_s};
  if (!mlt_version_is_firing(version))
    times.ends_at = version->ended_at + skew_s;
  else if (!mlt_version_is_open(version))
    times.ended_at = version->ended_at + skew_s;
  return times;
}

void mlt_alert_table_write_batch(struct mlt_alert_table *table, FILE *out,
                                 struct mlt_time now, double skew_s) {
  double expires_at =
      now.wall + fmax(LIFETIME_S, LIFETIME_PERIODS * table->period_s);
  size_t count = 0;
  struct mlt_alert_version *version;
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
      version->in_flight = mlt_version_is_firing(version) ? MLT_POSTED_FIRING
                                                          : MLT_POSTED_RESOLVED;
      version->due = INFINITY;
    }
  }
  fputc(']', out);
}

/* Returns true if the server now has it as resolved, so that it can go. */
static bool note_taken(struct mlt_alert_table *table,
                       struct mlt_alert_version *version, double next_repeat) {
  enum mlt_posted_as posted_as = version->in_flight;
  version->in_flight = MLT_NOT_POSTED;
  version->has_failed = false;
  if (posted_as == MLT_POSTED_FIRING)
    version->is_delivered = true;

  bool has_changed_since = version->due != INFINITY;
  if (has_changed_since)
    return false;
  table->sent += version->is_queued;
  version->is_queued = false;
  version->due = next_repeat;
  if (version->late_posts > 0)
    version->late_posts--;
  return posted_as == MLT_POSTED_RESOLVED;
}

void mlt_alert_table_batch_taken(struct mlt_alert_table *table,
                                 double next_repeat) {
  struct mlt_tracked_alert *alert, *next_alert;
  struct mlt_alert_version *version, *next;
  HASH_ITER (hh, table->alerts, alert, next_alert) {
    LL_FOREACH_SAFE (alert->versions, version, next) {
      if (version->in_flight == MLT_NOT_POSTED)
        continue;
      if (note_taken(table, version, next_repeat))
        mlt_alert_table_remove_version(table, alert, version);
    }
    mlt_alert_table_remove_if_empty(table, alert);
  }
}

void mlt_alert_table_batch_failed(struct mlt_alert_table *table,
                                  double retry_at) {
  struct mlt_alert_version *version;
  MLT_EACH (alert, table->alerts) {
    LL_FOREACH (alert->versions, version) {
      if (version->in_flight == MLT_NOT_POSTED)
        continue;
      version->in_flight = MLT_NOT_POSTED;
      version->has_failed = true;
      version->due = fmin(version->due, retry_at);
    }
  }
}

void mlt_alert_table_hurry(struct mlt_alert_table *table) {
  struct mlt_alert_version *version;
  MLT_EACH (alert, table->alerts)
    LL_FOREACH (alert->versions, version)
      if (version->is_queued)
        version->due = 0;
}
