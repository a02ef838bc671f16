#include "report/status_alerts.h"

#include <math.h>

struct mlt_status_entry {
  UT_hash_handle hh;
  uint64_t key;
  bool is_open; /* false if only the former status tells of it */
  struct mlt_status_alert row;
  char texts[];
};

/* The addresses of the texts that a row must own. */
#define TEXTS_OF(row)                                                          \
  {                                                                            \
    &(row).alert, &(row).severity, &(row).message, &(row).directory,           \
        &(row).run, &(row).path, &(row).job_id                                 \
  }

static uint64_t key_of(const struct mlt_status_alert *row) {
  uint64_t key = mlt_hash_text(MLT_HASH_START, row->directory);
  return mlt_hash_text(mlt_hash_text(key, row->run), row->alert);
}

static struct mlt_status_entry *find(const struct mlt_status_alerts *alerts,
                                     const struct mlt_status_alert *row) {
  uint64_t key = key_of(row);
  struct mlt_status_entry *entry;
  HASH_FIND(hh, alerts->entries, &key, sizeof key, entry);
  return entry;
}

static void forget(struct mlt_status_alerts *alerts,
                   struct mlt_status_entry *entry) {
  if (!entry)
    return;
  HASH_DEL(alerts->entries, entry);
  free(entry);
}

/* Keeps a copy of the row, in place of any earlier one of the same alert. */
static bool keep(struct mlt_status_alerts *alerts, struct mlt_status_alert row,
                 bool is_open) {
  const char **texts[] = TEXTS_OF(row);
  size_t bytes = 0;
  for (size_t i = 0; i < MLT_LEN(texts); i++)
    bytes += *texts[i] ? strlen(*texts[i]) + 1 : 0;
  struct mlt_status_entry *entry = calloc(1, sizeof *entry + bytes);
  if (!entry)
    return false;
  char *next = entry->texts;
  for (size_t i = 0; i < MLT_LEN(texts); i++) {
    const char *original = *texts[i];
    if (!original)
      continue;
    *texts[i] = next;
    next = mempcpy(next, original, strlen(original) + 1);
  }
  entry->key = key_of(&row);
  entry->is_open = is_open;
  entry->row = row;
  entry->row.owner = NULL;
  forget(alerts, find(alerts, &row));
  MLT_ADD_OR_FREE(alerts->entries, entry, &entry->key, sizeof entry->key);
  return entry != NULL;
}

static const char *severity_name(int severity) {
  return severity == MLT_SEVERITY_FAILURE ? "FAILURE" : "WARNING";
}

bool mlt_status_alerts_recall(struct mlt_status_alerts *alerts,
                              const struct mlt_status *former) {
  for (size_t i = 0; i < former->alerts.len; i++) {
    const struct mlt_status_alert *row = &former->alerts.at[i];
    if (row->directory && row->run && row->alert && !keep(alerts, *row, false))
      return false;
  }
  return true;
}

bool mlt_status_alerts_restore(struct mlt_status_alerts *alerts,
                               const struct mlt_config *config,
                               const struct mlt_saved_state *saved) {
  for (size_t i = 0; i < saved->open.len; i++) {
    const struct mlt_open_alert *open = &saved->open.at[i];
    enum mlt_alert_kind kind = mlt_alert_named(open->alert);
    if (kind == MLT_ALERTS || open->severity == MLT_SEVERITY_OKAY)
      continue;
    struct mlt_status_alert row = {.alert = mlt_alert_name(kind),
                                   .directory = config->path,
                                   .run = open->run,
                                   .uid = NAN,
                                   .since = NAN};
    const struct mlt_status_entry *former = find(alerts, &row);
    if (former)
      row = former->row;
    row.severity = severity_name(open->severity);
    if (!keep(alerts, row, true))
      return false;
  }
  return true;
}

bool mlt_status_alerts_note(struct mlt_status_alerts *alerts,
                            const struct mlt_config *config,
                            const struct mlt_alert *alert, double now) {
  struct mlt_status_alert row = {
      .alert = mlt_alert_name(alert->kind),
      .severity = severity_name((int)alert->severity),
      .message = alert->message,
      .directory = config->path,
      .run = alert->instance,
      .job_id = *alert->job_id ? alert->job_id : NULL,
      .uid = alert->owner < 0 ? NAN : (double)alert->owner,
      .since = now};
  struct mlt_status_entry *earlier = find(alerts, &row);
  if (alert->severity == MLT_SEVERITY_OKAY) {
    forget(alerts, earlier);
    return true;
  }
  if (earlier && earlier->is_open)
    row.since = earlier->row.since;
  char path[MLT_FULL_PATH_SIZE];
  if (alert->path)
    row.path = mlt_config_full_path(config, alert->path, path);
  return keep(alerts, row, true);
}

bool mlt_status_alerts_copy(const struct mlt_status_alerts *alerts,
                            struct mlt_status *status) {
  MLT_EACH (entry, alerts->entries) {
    if (!entry->is_open)
      continue;
    struct mlt_status_alert row = entry->row;
    const char **texts[] = TEXTS_OF(row);
    for (size_t i = 0; i < MLT_LEN(texts); i++)
      if (!mlt_status_copy_text(status->texts, texts[i]))
        return false;
    if (!MLT_PUSH(status->alerts, row))
      return false;
  }
  return true;
}

void mlt_status_alerts_clear(struct mlt_status_alerts *alerts) {
  MLT_CLEAR(alerts->entries, free);
}
