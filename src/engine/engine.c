#include "engine/tree.h"
#include "output/names.h"

#include <errno.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>

/* What one record or document may take once it is decoded. */
enum { SCRATCH_BYTES = 256 << 20 };

void mlt_explain(const struct mlt_engine *engine, const char *path,
                 const char *format, ...) {
  const struct mlt_output *output = engine->context.output;
  if (!output->explain || !path)
    return;
  char verdict[512];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(verdict, sizeof verdict, format, arguments);
  va_end(arguments);
  output->explain(output->context, mlt_shown(path), verdict);
}

static const char *describe(int error) {
  static const char *const limits[] = {
      "more entries than MaxEntries; the rest are not looked at",
      "more files than MaxFiles; the rest are not read",
      "it is MaxDepth deep; its directories are not entered",
      "more directories than MaxDirectories; some here are not entered",
      "more live jobs than MaxRuns; this one is not read"};
  const char *text = error >= MLT_EENTRIES ? limits[error - MLT_EENTRIES]
                                           : strerrordesc_np(error);
  return text ? text : "unknown error";
}

void mlt_set_error(struct mlt_engine *engine, const char *path, int *error,
                   int status) {
  struct mlt_context *context = &engine->context;
  int now = status < 0 ? -status : 0;
  if (now == *error)
    return;
  *error = now;
  context->denials += now == EACCES || now == EPERM;
  context->drops += now >= MLT_EENTRIES;
  if (!now) {
    mlt_log(context, MLT_NOTICE, path, "can be read again");
    return;
  }
  mlt_log(context, MLT_WARNING, path, "%s%s", describe(now),
          now >= MLT_EENTRIES ? "" : "; will try again");
  mlt_explain(engine, path, "left: %s", describe(now));
}

void mlt_note_hidden(struct mlt_engine *engine, const char *path, int error) {
  if (engine->hidden++)
    return;
  char shown[128];
  snprintf(engine->hidden_example, sizeof engine->hidden_example, "\"%s\": %s",
           mlt_text_printable(shown, sizeof shown, mlt_str(mlt_shown(path))),
           describe(error));
}

static bool split_path(struct mlt_engine *engine) {
  const struct mlt_config *config = engine->context.config;
  struct mlt_str root = mlt_config_root(config);
  if (!(engine->root_path = mlt_str_dup(root.len ? root : mlt_str("."))))
    return false;
  for (const char *at = config->path + root.len; *(at += strspn(at, "/"));) {
    struct mlt_str name = {at, strcspn(at, "/")};
    if (!MLT_RESERVE(engine->pattern, 1) ||
        !(engine->pattern.at[engine->pattern.len++] = mlt_str_dup(name)))
      return false;
    at += name.len;
  }
  return true;
}

struct mlt_engine *mlt_engine_create(const struct mlt_config *config,
                                     const struct mlt_output *output) {
  struct mlt_engine *engine = calloc(1, sizeof *engine);
  if (!engine)
    return NULL;
  engine->context = (struct mlt_context){
      .config = config, .output = output, .sighted_since = -INFINITY};
  engine->root.follow_symlinks = config->follow_symlinks;
  engine->saved_time = engine->first_sight = NAN;
  engine->scratch = mlt_arena_create(
      MLT_MAX((size_t)SCRATCH_BYTES, 4 * MLT_MAX(config->max.record_bytes,
                                                 config->max.document_bytes)));
  if (engine->scratch && split_path(engine))
    return engine;
  mlt_engine_free(engine);
  return NULL;
}

void mlt_engine_free(struct mlt_engine *engine) {
  static const struct mlt_output silent;
  if (!engine)
    return;
  engine->context.output = &silent; /* alerts stand: the state file has them */
  engine->is_closing = true;
  mlt_dir_free(engine, engine->tree);
  for (size_t i = 0; i < engine->pattern.len; i++)
    free(engine->pattern.at[i]);
  MLT_CLEAR(engine->orphans, free);
  mlt_arena_release(engine->scratch);
  free(engine->pattern.at);
  free(engine->experiments.at);
  mlt_saved_state_clear(&engine->unclaimed);
  free(engine->buffer.at);
  free(engine->root_path);
  free(engine);
}

void mlt_engine_scan(struct mlt_engine *engine, struct mlt_time now) {
  struct mlt_context *context = &engine->context;
  context->now = engine->scanned = now;
  if (engine->poll++ == 0) {
    context->started = now.mono;
    context->downtime_s = fmax(now.wall - engine->saved_time, 0);
  }
  engine->hidden = 0;
  engine->experiments.len = 0;
  mlt_scan(engine);
}

void mlt_engine_resume(struct mlt_engine *engine, struct mlt_time now) {
  engine->context.sighted_since = now.mono;
}

void mlt_engine_report(struct mlt_engine *engine) {
  engine->context.now = engine->scanned;
  struct mlt_unit *unit;
  DL_FOREACH (engine->units, unit) {
    struct mlt_job *job = unit->job;
    if (!job || !job->is_caught_up)
      continue;
    if (!mlt_proceed(engine))
      return;
    mlt_job_assess(job);
    mlt_job_alert(job);
    if (mlt_job_may_retire(job)) {
      mlt_unit_unload(engine, unit, "the run is retired");
      unit->is_retired = true;
    } else if (engine->context.output->gauge) {
      mlt_job_report(job);
    }
  }
  mlt_forget_expired(engine);
}

struct mlt_health_figures mlt_engine_health(const struct mlt_engine *engine) {
  const struct mlt_context *context = &engine->context;
  struct mlt_health_figures health = {.damaged = context->damaged,
                                      .denials = context->denials,
                                      .drops = context->drops,
                                      .calls = engine->root.calls,
                                      .hidden = engine->hidden,
                                      .root_error = engine->root_error};
  memcpy(health.hidden_example, engine->hidden_example,
         sizeof health.hidden_example);
  const struct mlt_unit *unit;
  DL_FOREACH (engine->units, unit) {
    const struct mlt_job *job = unit->job;
    health.elsewhere += unit->is_ours ? 0 : unit->members.len;
    health.retired += unit->is_ours && unit->is_retired ? unit->members.len : 0;
    if (!job)
      continue;
    size_t *count =
        job->was_judged ? &health.runs[job->state] : &health.loading;
    for (const struct mlt_run *run = job->runs; run; run = run->next)
      *count += run->is_real;
    health.loading += !job->runs;
    for (size_t i = unit->cursor; job->has_backlog && i < unit->items.len;
         i++) {
      const struct mlt_item *item = unit->items.at[i];
      if (item->is_dirty && mlt_is_tailed(item) &&
          item->file_stat.size > item->tail.offset)
        health.backlog_bytes += item->file_stat.size - item->tail.offset;
    }
  }
  return health;
}

void mlt_engine_report_health(const struct mlt_engine *engine, double poll_s) {
  struct mlt_health_figures health = mlt_engine_health(engine);
  const struct {
    const char *type, *name;
    double value;
  } figures[] = {
      {"count", "runs_running", (double)health.runs[MLT_JOB_RUNNING]},
      {"count", "runs_stalled", (double)health.runs[MLT_JOB_STALLED]},
      {"count", "runs_finished", (double)health.runs[MLT_JOB_FINISHED]},
      {"count", "runs_failed", (double)health.runs[MLT_JOB_FAILED]},
      {"count", "runs_quiet", (double)health.runs[MLT_JOB_QUIET]},
      {"count", "runs_loading", (double)health.loading},
      {"count", "runs_retired", (double)health.retired},
      {"count", "runs_elsewhere", (double)health.elsewhere},
      {"bytes", "backlog", (double)health.backlog_bytes},
      {"duration", "poll", poll_s},
      {"count", "damaged_records", (double)health.damaged},
      {"count", "denials", (double)health.denials},
      {"count", "drops", (double)health.drops},
      {"count", "hidden", (double)health.hidden},
      {"count", "file_calls", (double)health.calls}};
  char name[MLT_NAME_SIZE];
  mlt_directory_name(name, engine->context.config);
  for (size_t i = 0; i < MLT_LEN(figures); i++)
    mlt_emit(&engine->context, "mltrain", name, figures[i].type,
             figures[i].name, figures[i].value);
}

void mlt_engine_each_job(const struct mlt_engine *engine,
                         void (*visit)(void *context,
                                       const struct mlt_job *job),
                         void *context) {
  const struct mlt_unit *unit;
  DL_FOREACH (engine->units, unit)
    if (unit->job && unit->job->was_judged && mlt_job_is_real(unit->job))
      visit(context, unit->job);
}
