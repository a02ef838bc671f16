/* A job's series. collectd-mltrain(5) lists them, and their names are a
 * promise.
 */
#include "model/job.h"
#include "output/names.h"

#include <math.h>

enum { MAX_OP_TYPES = 64, MAX_CHECKPOINT_METRICS = 64, FIGURE_ROOM = 5 };

/* The series of one plugin for one run. */
struct group {
  const struct mlt_context *context;
  const char *plugin, *run;
};

static void emit(const struct group *group, const char *type, const char *name,
                 double value) {
  mlt_emit(group->context, group->plugin, group->run, type, name, value);
}

static void emit_named(const struct group *group, const char *type,
                       const char *prefix, struct mlt_str text, double value) {
  char name[MLT_NAME_SIZE];
  emit(group, type, mlt_name_between(name, prefix, text, 0, ""), value);
}

static double as_number(int64_t step) {
  return step == MLT_NO_STEP ? NAN : (double)step;
}

static void report_histogram(const struct mlt_run *run,
                             const struct mlt_series *series) {
  struct group group = {run->job->context, "mltrain_histogram", run->name};
  const struct mlt_histogram_figures *histogram = &series->extra->histogram;
  const struct {
    const char *type, *suffix;
    double value;
  } figures[] = {
      {"count", "", histogram->count},   {"gauge", "_min", histogram->min},
      {"gauge", "_max", histogram->max}, {"gauge", "_mean", histogram->mean},
      {"gauge", "_p50", histogram->p50}, {"gauge", "_p95", histogram->p95}};
  char name[MLT_NAME_SIZE];
  for (size_t i = 0; i < MLT_LEN(figures); i++)
    emit(&group, figures[i].type,
         mlt_name_between(name, "", mlt_series_tag(series), FIGURE_ROOM,
                          figures[i].suffix),
         figures[i].value);
}

static void report_tags(const struct mlt_run *run) {
  const struct mlt_context *context = run->job->context;
  struct group scalars = {context, "mltrain_scalar", run->name};
  struct group graphs = {context, "mltrain_graph", run->name};
  bool has_graphs = run->has_run_graph;
  MLT_EACH (series, run->series) {
    const struct mlt_series_extra *extra = series->extra;
    unsigned flags = series->graph_flags & ~MLT_UNKNOWN_VERSION;
    has_graphs |= flags != 0;
    for (size_t i = 0; extra && i < extra->samplers.len; i++)
      mlt_sampler_report(extra->samplers.at[i], context, run->name);
    if (!series->is_selected)
      continue;
    if (series->points && !context->config->all_points)
      emit(&scalars, "gauge", series->name,
           series->recent[mlt_series_slot(series, 0)].value);
    if (extra && extra->has_histogram)
      report_histogram(run, series);
    if (flags) {
      struct mlt_str tag = mlt_series_tag(series);
      emit_named(&graphs, "bool", "op_graph_", tag, !!(flags & MLT_OP_GRAPH));
      emit_named(&graphs, "bool", "conceptual_graph_", tag,
                 !!(flags & MLT_CONCEPTUAL_GRAPH));
      emit_named(&graphs, "bool", "profile_", tag, !!(flags & MLT_PROFILE));
    }
  }
  if (has_graphs) {
    emit(&graphs, "bool", "run_graph", run->has_run_graph);
    emit(&graphs, "duration", "profile", run->profile_s);
  }
}

/* An earlier attempt shares the job's progress, but stopped at its own step. */
static bool is_superseded(const struct mlt_run *run) {
  return run->progress == run->job->attempts &&
         (!run->clock_source || run->clock_source->id != run->progress->source);
}

int64_t mlt_run_step(const struct mlt_run *run) {
  if (!run->clock)
    return strcmp(run->path, run->job->path) ? MLT_NO_STEP
                                             : mlt_job_step(run->job);
  return is_superseded(run) ? run->clock->track.step : run->progress->step;
}

static void report_progress(const struct mlt_run *run) {
  static const char *const kinds[MLT_KINDS] = {
      NULL,           "tags_scalars", "tags_histograms",
      "tags_images",  "tags_audio",   "tags_text",
      "tags_hparams", "tags_graphs",  "tags_other"};
  const struct mlt_job *job = run->job;
  struct group group = {job->context, "mltrain_run", run->name};
  emit(&group, "count", "step", as_number(mlt_run_step(run)));
  emit(&group, "duration", "silence", job->silence_s);
  emit(&group, "count", "nonfinite", (double)run->nonfinite);
  for (enum mlt_job_state state = 0; state < MLT_JOB_STATES; state++)
    emit(&group, "bool", mlt_job_state_name(state), state == job->state);
  for (size_t kind = MLT_KIND_SCALARS; kind < MLT_KINDS; kind++)
    if (run->tag_counts[kind])
      emit(&group, "count", kinds[kind], run->tag_counts[kind]);

  const struct mlt_steps *progress = run->progress;
  if (!run->clock || is_superseded(run))
    return;
  emit(&group, "duration", "step", mlt_progress_step_s(progress));
  emit(&group, "count", "restarts", (double)progress->restarts);
  emit(&group, "count", "redone_steps", progress->redone_steps);
  emit(&group, "percent", "goodput",
       100 * mlt_progress_goodput(
                 progress, job->state == MLT_JOB_STALLED ? job->silence_s : 0));
  mlt_sampler_report(progress->sampler, job->context, run->name);
}

/* Of the dumps of one run, only the newest process's functions are current. */
static void report_op_types(const struct group *group,
                            const struct mlt_dump *dump) {
  size_t count = 0;
  MLT_EACH (entry, dump->op_types)
    if (count++ < MAX_OP_TYPES)
      emit_named(group, "count", "op_", mlt_str(mlt_dump_key(entry)),
                 (double)((const struct mlt_dump_count *)entry)->count);
}

static void report_dumps(const struct mlt_run *run) {
  static const char *const names[] = {
      "executions",  "traces",  "graphs",       "ops",
      "retraces",    "devices", "source_files", "stack_frames",
      "bad_tensors", "nan",     "inf"};
  struct group group = {run->job->context, "mltrain_debug", run->name};
  uint64_t totals[MLT_LEN(names)] = {0};
  for (const struct mlt_dump *dump = run->dumps.list; dump; dump = dump->next) {
    uint64_t counts[MLT_LEN(names)] = {dump->executions,
                                       dump->traces,
                                       dump->graph_count,
                                       dump->ops,
                                       dump->retraces,
                                       HASH_COUNT(dump->devices),
                                       HASH_COUNT(dump->files),
                                       dump->frame_count,
                                       dump->bad_tensors,
                                       dump->nan,
                                       dump->inf};
    for (size_t i = 0; i < MLT_LEN(names); i++)
      totals[i] += counts[i];
    if (!dump->next)
      report_op_types(&group, dump);
  }
  for (size_t i = 0; i < MLT_LEN(names); i++)
    emit(&group, "count", names[i], (double)totals[i]);
  mlt_sampler_report(run->dumps.tracing, group.context, run->name);
}

static void report_metrics(const struct group *group, const struct mlt_job *job,
                           const struct mlt_checkpoint *checkpoint,
                           const char *prefix) {
  size_t count = mlt_checkpoint_metric_count(job, checkpoint), sent = 0;
  for (size_t i = 0; i < count; i++) {
    const struct mlt_metric *metric = &checkpoint->metrics.at[i];
    if (mlt_metric_decides_best(job->context->config, metric->name) ||
        (mlt_config_selects_tag(job->context->config, metric->name) &&
         sent++ < MAX_CHECKPOINT_METRICS))
      emit_named(group, "gauge", prefix, mlt_str(metric->name), metric->value);
  }
}

static void report_checkpoints(const struct mlt_job *job) {
  const struct mlt_checkpoints *checkpoints = job->checkpoints;
  const struct mlt_checkpoint *latest = checkpoints->latest;
  const struct mlt_checkpoint *best = checkpoints->best_kept;
  struct group group = {job->context, "mltrain_checkpoint", job->name};
  if (!checkpoints->unfinished && isinf(checkpoints->saved_time))
    return;
  emit(&group, "count", "kept", (double)checkpoints->kept.len);
  emit(&group, "bytes", "kept", (double)checkpoints->kept_bytes);
  if (checkpoints->interval_count)
    emit(&group, "duration", "interval",
         checkpoints->intervals_s[(checkpoints->interval_count - 1) %
                                  MLT_SAVE_INTERVALS]);
  mlt_sampler_report(checkpoints->sampler, job->context, job->name);
  if (!latest)
    return;
  emit(&group, "count", "step", as_number(mlt_checkpoint_step(job, latest)));
  emit(&group, "count", "unsaved_steps", mlt_checkpoints_unsaved_steps(job));
  emit(&group, "duration", "age",
       fmax(job->context->now.wall - latest->save.time, 0));
  emit(&group, "bytes", "latest", (double)latest->save.bytes);
  report_metrics(&group, job, latest, "latest_");
  if (!best)
    return;
  emit(&group, "count", "best_step", as_number(mlt_checkpoint_step(job, best)));
  report_metrics(&group, job, best, "best_");
}

void mlt_job_report(struct mlt_job *job) {
  for (const struct mlt_run *run = job->runs; run; run = run->next) {
    if (!run->is_real)
      continue;
    report_tags(run);
    report_progress(run);
    if (run->dumps.list)
      report_dumps(run);
    MLT_EACH (sampler, run->job_samplers)
      mlt_tally_report(sampler, job->context, run->name);
  }
  if (job->checkpoints)
    report_checkpoints(job);
}
