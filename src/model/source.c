#include "model/source.h"

#include <math.h>

/* A file this much newer than its last record is a copy, not news. */
enum { COPY_AGE_S = 3600 };

/* A record newer than all up to the mark is not one of them, wherever it is. */
static bool is_within(const struct mlt_position *at,
                      const struct mlt_position *mark) {
  return at->position <= mark->position && !(at->time > mark->time);
}

static void on_record(struct mlt_observer *observer, uint64_t position,
                      double time) {
  struct mlt_source *source = mlt_source_of(observer);
  mlt_source_move(source, position, time);
  if (__builtin_expect(source->is_known || source->is_repeating, 0)) {
    if (isnan(source->opened))
      source->opened = time;
    source->is_recognised = source->run->is_real = true;
    source->is_repeating &= is_within(&source->at, &source->seen);
    source->is_known &= is_within(&source->at, source->delivered);
    if (source->is_repeating || (source->is_known && !source->is_history))
      return;
  }
  source->has_news = true;
}

/* The later written of two documents stands. Among those found together, a
 * copy may have shuffled the times, so there the longer one is preferred. */
static bool on_history(struct mlt_observer *observer, uint64_t position,
                       double written) {
  struct mlt_source *source = mlt_source_of(observer);
  bool goes_back = position < source->history_position;
  double later_s = written - source->history_time;
  if (goes_back ? later_s <= (source->run->job->is_caught_up ? 0 : COPY_AGE_S)
                : later_s < -COPY_AGE_S)
    return false;
  source->history_time = written;
  mlt_source_rewind(source);
  if (goes_back) { /* resumed from an earlier checkpoint: this step is news */
    source->seen.position = source->delivered->position = position;
    source->delivered->count = UINT32_MAX;
  }
  source->history_position = position;
  source->is_recognised = source->run->is_real = true;
  return true;
}

static void on_run_graph(struct mlt_observer *observer) {
  struct mlt_run *run = mlt_source_of(observer)->run;
  run->tag_counts[MLT_KIND_GRAPHS] += !run->has_run_graph;
  run->has_run_graph = true;
}

static void on_row(struct mlt_observer *observer, const struct mlt_row *row) {
  struct mlt_source *source = mlt_source_of(observer);
  source->step_s = row->seconds;
  if (row->names_its_checkpoints)
    source->saved =
        mlt_checkpoints_link_row(source->run, row->saved, row->step);
}

void mlt_source_set_writer(struct mlt_source *source,
                           const struct mlt_writer *writer) {
  struct mlt_time now = source->run->job->context->now;
  if (writer->pid != source->pid || !(source->since <= writer->since)) {
    source->since = writer->since;
    source->since_mono = now.mono - (now.wall - writer->since);
  }
  source->pid = MLT_MAX(writer->pid, 0);
  mlt_str_copy(source->host, sizeof source->host, writer->host);
}

static void on_writer(struct mlt_observer *observer,
                      const struct mlt_writer *writer) {
  struct mlt_source *source = mlt_source_of(observer);
  source->is_recognised = source->run->is_real = true;
  source->states_its_writer = true;
  if (!source->is_repeating)
    mlt_source_set_writer(source, writer);
}

static void on_ending(struct mlt_observer *observer,
                      const struct mlt_ending *ending) {
  struct mlt_source *source = mlt_source_of(observer);
  if (source->ending.outcome != ending->outcome)
    source->is_ending_news = !source->is_history;
  if (!source->is_repeating || ending->step >= source->ending.step)
    source->ending = *ending;
}

static void on_saves(struct mlt_observer *observer,
                     const struct mlt_checkpoint_info *saves, size_t count) {
  mlt_checkpoints_set(mlt_source_of(observer), saves, count);
}

static void on_links(struct mlt_observer *observer,
                     const struct mlt_reference *links, size_t count,
                     const struct mlt_preference *best) {
  struct mlt_source *source = mlt_source_of(observer);
  source->is_recognised = source->run->is_real = true;
  mlt_checkpoints_link(source->run->job, source->run->path, links, count, best);
}

static void on_traceback(struct mlt_observer *observer,
                         struct mlt_traceback *traceback) {
  struct mlt_source *source = mlt_source_of(observer);
  source->is_recognised = source->run->is_real = true;
  bool is_same = source->traceback && source->traceback_id == traceback->id &&
                 source->traceback->cause == traceback->cause;
  source->is_traceback_sent &= is_same;
  source->traceback_id = traceback->id;
  mlt_traceback_release(source->traceback);
  source->traceback = mlt_traceback_hold(traceback);
}

static void on_cell(struct mlt_observer *observer,
                    const struct mlt_sampler_reading *cell) {
  struct mlt_source *source = mlt_source_of(observer);
  struct mlt_run *run = source->run;
  if (!mlt_job_samplers_update(&run->job_samplers, source->id, cell))
    mlt_drop(run->job->context, &run->told_samplers, run->path,
             "too many sampler cells, or one too large; it is left out");
}

static void on_debug(struct mlt_observer *observer,
                     const struct mlt_debug_record *record) {
  struct mlt_source *source = mlt_source_of(observer);
  mlt_dumps_add(source->run, record, mlt_source_is_live(source));
}

struct mlt_source *mlt_source_create(struct mlt_run *run,
                                     struct mlt_position *delivered,
                                     bool is_history) {
  struct mlt_source *source = malloc(sizeof *source);
  if (!source)
    return NULL;
  *source =
      (struct mlt_source){.observer = {.record = on_record,
                                       .history = on_history,
                                       .value = mlt_source_on_value,
                                       .lone_value = mlt_source_on_lone_value,
                                       .ignores = mlt_source_ignores,
                                       .run_graph = on_run_graph,
                                       .row = on_row,
                                       .writer = on_writer,
                                       .ending = on_ending,
                                       .checkpoints = on_saves,
                                       .references = on_links,
                                       .traceback = on_traceback,
                                       .cell = on_cell,
                                       .debug = on_debug},
                          .run = run,
                          .id = ++run->job->context->last_source_id,
                          .delivered = delivered,
                          .is_known = true,
                          .is_history = is_history,
                          .opened = NAN,
                          .step_s = NAN,
                          .since = NAN,
                          .ending = {MLT_OUTCOME_NONE, MLT_NO_STEP, NAN}};
  DL_APPEND(run->sources, source);
  return source;
}

void mlt_source_free(struct mlt_source *source) {
  struct mlt_run *run = source->run;
  mlt_checkpoints_set(source, NULL, 0);
  if (run->clock_source == source)
    run->clock_source = NULL;
  if (run->job->writer == source)
    run->job->writer = NULL;
  DL_DELETE(run->sources, source);
  mlt_traceback_release(source->traceback);
  free(source);
}

static void note_delivered(struct mlt_source *source) {
  if (!source->is_repeating && !source->is_known && !source->was_refused)
    *source->delivered = source->at;
}

void mlt_source_rewind(struct mlt_source *source) {
  note_delivered(source);
  if (!source->is_repeating)
    source->seen = source->at;
  source->at = (struct mlt_position){0};
  source->opened = NAN;
  source->is_repeating = source->is_known = true;
  source->is_plain = false;
}

void mlt_source_rest(struct mlt_source *source, bool is_at_end) {
  double modified = source->modified;
  struct mlt_run *run = source->run;
  struct mlt_job *job = run->job;
  struct mlt_context *context = job->context;
  note_delivered(source);
  if (is_at_end && run->clock_source == source)
    mlt_progress_date(run->progress, context->config, modified);

  if (run->progress->lacked_memory)
    mlt_lacks_memory(context, run->path);
  run->progress->lacked_memory = false;

  /* Ray recopies files that have not grown, so its rows' own times count. */
  double written = source->at.time;
  if (!(written > 0) ||
      (!source->states_its_writer && written > modified - COPY_AGE_S))
    written = modified;
  if (source->has_news)
    mlt_job_note_progress(job, source, context->now.wall - written);
  if (!job->was_judged)
    job->active = fmax(job->active, context->now.mono -
                                        fmax(context->now.wall - modified, 0));
  source->has_news = false;
  source->is_history &= !is_at_end;
}
