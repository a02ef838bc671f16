/* What the engine remembers of things that it does not hold just now: marks of
 * absent files, and alerts of jobs that are not loaded. The state file's ledger
 * comes in and goes out through here. */
#include "engine/tree.h"
#include "output/names.h"

#include <math.h>
#include <stdio.h>

/* Long enough for an unmounted share to come back. */
enum { ORPHAN_S = 3600, MAX_ORPHANS = 1000000 };

static uint64_t key_of(const struct mlt_item *item) {
  return mlt_hash_text(MLT_HASH_START, item->path);
}

static bool add_orphan(struct mlt_engine *engine,
                       struct mlt_saved_position saved) {
  struct mlt_orphan *orphan;
  HASH_FIND(hh, engine->orphans, &saved.file, sizeof saved.file, orphan);
  if (orphan || HASH_COUNT(engine->orphans) == MAX_ORPHANS)
    return true;
  if (!(orphan = calloc(1, sizeof *orphan)))
    return false;
  orphan->saved = saved;
  orphan->since = engine->poll ? engine->context.now.mono : -INFINITY;
  HASH_ADD(hh, engine->orphans, saved.file, sizeof saved.file, orphan);
  if (MLT_ADDED(orphan))
    return true;
  free(orphan);
  return false;
}

void mlt_remember_mark(struct mlt_engine *engine, const struct mlt_item *item) {
  if (item->delivered.identity && !engine->is_closing &&
      !add_orphan(engine,
                  (struct mlt_saved_position){key_of(item), item->delivered}))
    mlt_lacks_memory(&engine->context, item->path);
}

void mlt_recall_mark(struct mlt_engine *engine, struct mlt_item *item) {
  uint64_t key = engine->orphans ? key_of(item) : 0;
  struct mlt_orphan *orphan;
  HASH_FIND(hh, engine->orphans, &key, sizeof key, orphan);
  if (!orphan)
    return;
  item->delivered = orphan->saved.position;
  HASH_DEL(engine->orphans, orphan);
  free(orphan);
}

static bool add_standing(const struct mlt_job *job,
                         struct mlt_saved_state *ledger) {
  for (enum mlt_alert_kind kind = 0; kind < MLT_ALERTS; kind++) {
    if (!job->standing[kind])
      continue;
    struct mlt_open_alert open = {.severity = job->standing[kind]};
    memcpy(open.job, job->name, sizeof open.job);
    memcpy(open.run, job->alert_run, sizeof open.run);
    mlt_str_copy(open.alert, sizeof open.alert, mlt_str(mlt_alert_name(kind)));
    if (!MLT_PUSH(ledger->open, open))
      return false;
  }
  return true;
}

void mlt_remember_alerts(struct mlt_engine *engine, const struct mlt_job *job) {
  if (!add_standing(job, &engine->unclaimed))
    mlt_lacks_memory(&engine->context, job->path);
  engine->unclaimed.time = engine->context.now.mono;
}

bool mlt_is_remembered(const struct mlt_engine *engine,
                       const struct mlt_unit *unit) {
  char name[MLT_NAME_SIZE];
  if (engine->unclaimed.open.len)
    mlt_run_name(name, engine->context.config, unit->top->path);
  for (size_t i = 0; i < engine->unclaimed.open.len; i++)
    if (strcmp(engine->unclaimed.open.at[i].job, name) == 0)
      return true;
  return false;
}

/* MLT_ALERTS for a traceback, or an alert that is not a job's. */
static enum mlt_alert_kind kind_of(const struct mlt_open_alert *open) {
  for (enum mlt_alert_kind kind = 0; kind < MLT_ALERT_BLIND; kind++)
    if (strcmp(open->alert, mlt_alert_name(kind)) == 0)
      return kind;
  return MLT_ALERTS;
}

void mlt_recall_alerts(struct mlt_engine *engine, struct mlt_job *job) {
  __typeof__(engine->unclaimed.open) *list = &engine->unclaimed.open;
  for (size_t i = list->len; i-- > 0;) {
    const struct mlt_open_alert *open = &list->at[i];
    if (strcmp(open->job, job->name) != 0)
      continue;
    if (kind_of(open) != MLT_ALERTS) {
      job->standing[kind_of(open)] = (uint8_t)open->severity;
      memcpy(job->alert_run, open->run, sizeof job->alert_run);
      job->alerts_resume =
          engine->context.now.mono + engine->context.config->patience_s;
    }
    list->at[i] = list->at[--list->len];
  }
}

static void end_unclaimed(struct mlt_engine *engine) {
  const struct mlt_output *output = engine->context.output;
  for (size_t i = 0; output->alert && i < engine->unclaimed.open.len; i++) {
    const struct mlt_open_alert *open = &engine->unclaimed.open.at[i];
    char message[128];
    snprintf(message, sizeof message, "%s: the run is gone", open->run);
    if (kind_of(open) != MLT_ALERTS)
      output->alert(output->context,
                    &(struct mlt_alert){kind_of(open), MLT_SEVERITY_OKAY,
                                        open->run, message, NULL, "", -1, 0,
                                        MLT_NO_STEP});
  }
  engine->unclaimed.open.len = 0;
}

void mlt_forget_expired(struct mlt_engine *engine) {
  const struct mlt_context *context = &engine->context;
  /* Nothing is known to be gone while we cannot look. */
  double since = fmax(context->started, context->sighted_since);
  if (context->now.mono - fmax(since, engine->unclaimed.time) >
      context->config->patience_s)
    end_unclaimed(engine);
  struct mlt_orphan *orphan, *next;
  HASH_ITER (hh, engine->orphans, orphan, next) {
    if (context->now.mono - fmax(since, orphan->since) <= ORPHAN_S)
      break;
    HASH_DEL(engine->orphans, orphan);
    free(orphan);
  }
}

bool mlt_engine_restore(struct mlt_engine *engine,
                        const struct mlt_saved_state *ledger, bool own) {
  bool ok = true;
  if (own)
    engine->saved_time = ledger->time;
  engine->unclaimed.time = -INFINITY;
  for (size_t i = 0; own && i < ledger->delivered.len; i++)
    ok &= add_orphan(engine, ledger->delivered.at[i]);
  for (size_t i = 0; i < ledger->open.len; i++)
    if (own ? kind_of(&ledger->open.at[i]) != MLT_ALERTS
            : !ledger->open.at[i].alert[0])
      ok &= MLT_PUSH(engine->unclaimed.open, ledger->open.at[i]);
  return ok;
}

static bool save_item(const struct mlt_item *item,
                      struct mlt_saved_state *ledger) {
  return !item || !item->delivered.identity ||
         MLT_PUSH(ledger->delivered,
                  (struct mlt_saved_position){key_of(item), item->delivered});
}

static bool save_marks(const struct mlt_dir *dir,
                       struct mlt_saved_state *ledger) {
  bool ok = save_item(dir->history, ledger);
  for (size_t i = 0; ok && i < dir->items.len; i++)
    ok = save_item(dir->items.at[i], ledger);
  for (size_t i = 0; ok && i < dir->children.len; i++)
    ok = save_marks(dir->children.at[i], ledger);
  return ok;
}

bool mlt_engine_save(const struct mlt_engine *engine,
                     struct mlt_saved_state *ledger) {
  bool ok = true;
  ledger->time =
      engine->poll ? engine->scanned.wall : fmax(engine->saved_time, 0);
  const struct mlt_unit *unit;
  DL_FOREACH (engine->units, unit)
    ok = ok && (!unit->job || add_standing(unit->job, ledger));
  for (size_t i = 0; ok && i < engine->unclaimed.open.len; i++)
    if (engine->unclaimed.open.at[i].alert[0])
      ok = MLT_PUSH(ledger->open, engine->unclaimed.open.at[i]);
  /* With Points "latest", nothing that is delivered twice does any harm. */
  if (!engine->context.config->all_points)
    return ok;
  MLT_EACH (orphan, engine->orphans)
    ok = ok && MLT_PUSH(ledger->delivered, orphan->saved);
  return ok && (!engine->tree || save_marks(engine->tree, ledger));
}
