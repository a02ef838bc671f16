/* What a value does to its run. Scalars are the hot path. */
#include "base/bytes.h"
#include "model/source.h"
#include "stats/tags.h"

#include <math.h>

#define RARELY(condition) __builtin_expect(!!(condition), 0)
#define COLD __attribute__((cold, noinline))

enum {
  MAX_TAG_BYTES = 4096,
  ASSURED_TAGS = 32, /* a run's share, whatever the others have taken */
  SPARE_TAGS = 64,   /* beyond the limits, for losses and for NaNs */
  ALONE_S = 30,      /* see should_replace_clock */
  FUTURE_S = 86400,
};

static bool has_room(const struct mlt_run *run, size_t spare) {
  const struct mlt_context *context = run->job->context;
  size_t count = HASH_COUNT(run->series);
  return count < context->config->max.tags + spare &&
         (count < ASSURED_TAGS + spare ||
          context->tags < context->config->max.total_tags);
}

/* Progress and alerts need these tags even where there is no room. */
static bool deserves_spare(const struct mlt_value *value) {
  char tag[MAX_TAG_BYTES + 1];
  mlt_str_copy(tag, sizeof tag, value->tag);
  return value->shape == MLT_SHAPE_NUMBER &&
         (!isfinite(value->number) || mlt_tag_is_loss(tag));
}

COLD static struct mlt_series *add_series(struct mlt_run *run,
                                          const struct mlt_value *value) {
  struct mlt_context *context = run->job->context;
  bool fits = value->tag.len <= MAX_TAG_BYTES && has_room(run, 0);
  if (!fits) {
    mlt_drop(context, &run->told_tags, run->path,
             value->tag.len > MAX_TAG_BYTES
                 ? "a tag is over 4096 bytes long; it gets no series"
                 : "more tags than MaxTags or MaxTotalTags; the rest get no "
                   "series");
    if (value->tag.len > MAX_TAG_BYTES || !has_room(run, SPARE_TAGS) ||
        !deserves_spare(value))
      return NULL;
  }
  struct mlt_series *series = mlt_series_create(context->config, value->tag);
  if (series)
    HASH_ADD_KEYPTR(hh, run->series, series->tag, series->tag_len, series);
  if (!series || !MLT_ADDED(series)) {
    free(series);
    mlt_lacks_memory(context, run->path);
    return NULL;
  }
  context->tags++;
  series->is_selected &= fits;
  /* A new training tag in mid-run is the mark of a new phase. */
  if (value->shape == MLT_SHAPE_NUMBER && !series->is_evaluation &&
      !run->progress->slowdown.is_slow)
    run->progress->slowdown = (struct mlt_slowdown){0};
  return series;
}

__attribute__((noinline)) static struct mlt_series *
find_series(struct mlt_run *run, struct mlt_str tag) {
  struct mlt_series *series = NULL;
  if (tag.len <= MAX_TAG_BYTES)
    HASH_FIND(hh, run->series, tag.at, tag.len, series);
  return series;
}

/* Tags are short, and this is quicker than a call of memcmp. */
static inline bool has_tag(const struct mlt_series *series,
                           struct mlt_str tag) {
  uint64_t difference = 0;
  if (series->tag_len != tag.len)
    return false;
  for (size_t i = 0; tag.len < 8 && i < tag.len; i++)
    difference |= (uint8_t)(series->tag[i] ^ tag.at[i]);
  if (tag.len >= 8) {
    size_t last = tag.len - 8;
    difference = mlt_le64(series->tag + last) ^ mlt_le64(tag.at + last);
    for (size_t i = 0; i < last; i += 8)
      difference |= mlt_le64(series->tag + i) ^ mlt_le64(tag.at + i);
  }
  return difference == 0;
}

/* Tags come round in the same order at every step, so guess before hashing. */
static inline struct mlt_series *series_of(struct mlt_run *run,
                                           const struct mlt_value *value) {
  struct mlt_series *last = run->last_series;
  struct mlt_series *series = last ? last->follower : NULL;
  if (RARELY(!series || !has_tag(series, value->tag))) {
    if (!(series = find_series(run, value->tag)) &&
        !(series = add_series(run, value)))
      return NULL;
    if (last)
      last->follower = series;
  }
  return run->last_series = series;
}

COLD static void set_kind(struct mlt_run *run, struct mlt_series *series,
                          const struct mlt_value *value) {
  series->kind = value->kind;
  series->graph_flags = value->graph_flags;
  run->tag_counts[value->kind] += value->kind != MLT_KIND_UNTOLD;
  if (!(value->graph_flags & MLT_UNKNOWN_VERSION) || run->told_version)
    return;
  run->told_version = true;
  mlt_log(run->job->context, MLT_NOTICE, run->path,
          "tag \"%.100s\" has graph metadata of an unknown version; ignored",
          series->tag);
}

/* A file is the same as before if its first point is. */
COLD static void identify(struct mlt_source *source,
                          const struct mlt_value *value) {
  double figures[] = {(double)value->step, isnan(value->time) ? 0 : value->time,
                      isnan(value->number) ? 0 : value->number};
  uint64_t hash = mlt_hash(MLT_HASH_START, value->tag.at, value->tag.len);
  source->at.identity = mlt_hash(hash, figures, sizeof figures) | 1;
  if (source->at.identity != source->seen.identity) {
    if (source->seen.identity)
      source->id = ++source->run->job->context->last_source_id;
    source->is_repeating = false;
  }
  if (source->at.identity != source->delivered->identity)
    source->is_known = false;
  source->has_news |= !source->is_repeating && !source->is_known;
}

/* The clock is the training tag that advances most often, unless it has been
 * left behind by another, as when a new phase logs under new names. */
static inline bool should_replace_clock(const struct mlt_run *run,
                                        struct mlt_series *series,
                                        double time) {
  const struct mlt_series *clock = run->clock;
  if (RARELY(series->is_evaluation != clock->is_evaluation))
    return clock->is_evaluation;
  if (series->advances >
      clock->advances + clock->advances / 4 + !!clock->advances)
    return true;
  const struct mlt_steps *progress = run->progress;
  double alone_s = time - progress->time;
  if (!(alone_s > ALONE_S) ||
      alone_s * (double)progress->ticks <
          10 * (progress->time - progress->first_time)) {
    series->steps_alone = 0;
    return false;
  }
  return ++series->steps_alone >= 3;
}

/* False only if one more advance cannot make it the clock. */
static inline bool may_be_clock(const struct mlt_run *run,
                                const struct mlt_series *series, double time) {
  const struct mlt_series *clock = run->clock;
  return series == clock ||
         series->advances >= clock->advances + !!clock->advances ||
         series->is_evaluation < clock->is_evaluation ||
         time - run->progress->time > ALONE_S;
}

__attribute__((noinline)) static void tick(struct mlt_source *source,
                                           struct mlt_series *series,
                                           const struct mlt_value *value,
                                           bool is_first) {
  struct mlt_run *run = source->run;
  struct mlt_job *job = run->job;
  struct mlt_step_update tick = {
      .source = source->id,
      .pid = source->pid,
      .opened = source->opened,
      .is_first = is_first,
      .is_new_clock = run->clock && run->clock != series,
      .step_before = series->track.step,
      .step = value->step,
      .time_before = series->track.time,
      .time = value->time,
      .run_step = run->progress->step,
      .run_time = run->progress->source ? run->progress->time : NAN,
      .seconds = source->step_s};
  run->clock = series;
  if (!mlt_progress_tick(run->progress, job->context->config, &tick))
    return;
  run->clock_source = source;
  if (job->lead != run)
    mlt_job_consider_lead(job, run);
  if (job->checkpoints && job->lead == run)
    mlt_checkpoints_tick(job, &tick);
}

__attribute__((always_inline)) static inline void
follow_step(struct mlt_source *source, struct mlt_series *series,
            const struct mlt_value *value) {
  struct mlt_run *run = source->run;
  bool is_first = RARELY(series->track.source != source->id) &&
                  !mlt_series_switch_track(series, source->id);
  if (!is_first && value->step == series->track.step)
    return;
  series->advances += !is_first && value->step > series->track.step;
  if (RARELY(series == run->clock || !run->clock ||
             should_replace_clock(run, series, value->time)))
    tick(source, series, value, is_first);
  series->track.step = value->step;
  series->track.time = value->time;
}

COLD static void note_health(struct mlt_source *source,
                             struct mlt_series *series,
                             const struct mlt_value *value, bool is_finite) {
  struct mlt_run *run = source->run;
  const struct mlt_config *config = run->job->context->config;
  struct mlt_nonfinite news = {.run = run,
                               .series = series,
                               .step = value->step,
                               .value = value->histogram ? NAN : value->number};
  /* Hugging Face's state file tells again, later, what its events have told. */
  const struct mlt_run *lead = run->job->lead;
  bool is_retold = source->history_position && lead &&
                   !lead->progress->is_timeless &&
                   value->step <= lead->progress->step;
  run->nonfinite += !is_finite;
  if (is_finite || !mlt_patterns_match(&config->nonfinite_ignored, series->tag))
    mlt_job_taint(run->job, &series->taint, is_finite ? NULL : &news,
                  mlt_source_is_live(source) && !is_retold);
}

/* collectd drops a time that is not after the series' last, and one far in the
 * future would make it drop all that follow. */
__attribute__((noinline)) static void
send_point(struct mlt_source *source, struct mlt_series *series,
           const struct mlt_value *value) {
  const struct mlt_context *context = source->run->job->context;
  double time = isnan(value->time) ? source->modified : value->time;
  if (!(time >= 1 && time < context->now.wall + FUTURE_S))
    time = context->now.wall;
  series->point_time = fmax(time, series->point_time + 1e-6);
  if (source->is_known || source->was_refused)
    return;
  struct mlt_gauge gauge = {"mltrain_scalar", source->run->name,
                            "gauge",          series->name,
                            value->number,    series->point_time};
  if (context->output->point(context->output->context, &gauge))
    return;
  source->was_refused = true;
  *source->delivered = source->at;
  source->delivered->count--;
}

static void export_value(const struct mlt_source *source,
                         const struct mlt_value *value) {
  const struct mlt_output *output = source->run->job->context->output;
  if (RARELY(output->value) && !source->is_repeating)
    output->value(output->context, source->run->path, value);
}

static inline void keep_point(struct mlt_series *series,
                              const struct mlt_value *value) {
  size_t slot = series->points++ % MLT_RECENT_POINTS;
  series->recent[slot].step = series->track.step = value->step;
  series->recent[slot].value = value->number;
}

static inline void on_point(struct mlt_source *source,
                            struct mlt_series *series,
                            const struct mlt_value *value) {
  struct mlt_job *job = source->run->job;
  if (RARELY(!source->at.identity))
    identify(source, value);
  if (RARELY(source->is_known) &&
      source->at.position == source->delivered->position &&
      source->at.count >= source->delivered->count)
    source->is_known = false;
  source->at.count++;
  export_value(source, value);
  if (RARELY(!series))
    return;
  if (job->checkpoints)
    mlt_checkpoints_join(source, series, value);
  if (RARELY(source->is_repeating))
    return;

  follow_step(source, series, value);
  keep_point(series, value);
  bool is_finite = isfinite(value->number);
  if (RARELY(!is_finite || series->taint.is_tainted))
    note_health(source, series, value, is_finite);
  if (RARELY(series->ends_job))
    source->ending =
        (struct mlt_ending){MLT_OUTCOME_FINISHED, value->step, value->time + 5};
  if (RARELY(series->is_sampled) && is_finite &&
      !mlt_series_sample(series, job->context->config, value->number))
    mlt_lacks_memory(job->context, source->run->path);
  if (job->context->config->all_points && is_finite && series->is_selected)
    send_point(source, series, value);
  source->is_plain = !source->is_known && !job->context->output->value &&
                     !job->context->config->all_points;
  series->is_plain =
      !series->taint.is_tainted && !series->ends_job && !series->is_sampled;
}

COLD static void on_histogram(struct mlt_source *source,
                              struct mlt_series *series,
                              const struct mlt_value *value) {
  export_value(source, value);
  if (!series || source->is_repeating)
    return;
  bool is_finite = mlt_series_set_histogram(series, value->histogram);
  if (!series->extra)
    mlt_lacks_memory(source->run->job->context, source->run->path);
  if (!is_finite || series->taint.is_tainted)
    note_health(source, series, value, is_finite);
  /* Histograms tell the step only where no scalar does. */
  series->is_evaluation = true;
  follow_step(source, series, value);
}

__attribute__((noinline)) static void
on_any_value(struct mlt_observer *observer, const struct mlt_value *value) {
  struct mlt_source *source = mlt_source_of(observer);
  struct mlt_run *run = source->run;
  struct mlt_series *series = series_of(run, value);
  if (RARELY(series && series->kind == MLT_KIND_UNTOLD))
    set_kind(run, series, value);
  uint8_t kind = series ? series->kind : value->kind;
  if (kind == MLT_KIND_SCALARS && value->shape == MLT_SHAPE_NUMBER)
    on_point(source, series, value);
  else if (kind == MLT_KIND_HISTOGRAMS && value->shape == MLT_SHAPE_HISTOGRAM)
    on_histogram(source, series, value);
  else if (series && (series->graph_flags & MLT_PROFILE) &&
           value->shape == MLT_SHAPE_PROFILE && !source->is_repeating)
    run->profile_s = value->number;
}

/* Nearly every value is the next point of the expected tag, and asks nothing of
 * on_point but to be kept. Here that is done without a call. */
__attribute__((always_inline)) static inline void
on_value(struct mlt_observer *observer, const struct mlt_value *value) {
  struct mlt_source *source = mlt_source_of(observer);
  struct mlt_run *run = source->run;
  struct mlt_series *series =
      source->is_plain ? run->last_series->follower : NULL;
  if (RARELY(!series || !series->is_plain || value->shape != MLT_SHAPE_NUMBER ||
             !isfinite(value->number) || series->track.source != source->id ||
             value->step <= series->track.step ||
             may_be_clock(run, series, value->time) ||
             !mlt_checkpoints_pass(run->job->checkpoints, source->saved,
                                   value->step) ||
             !has_tag(series, value->tag))) {
    on_any_value(observer, value);
    return;
  }
  run->last_series = series;
  source->at.count++;
  series->advances++;
  series->steps_alone = 0;
  series->track.time = value->time;
  keep_point(series, value);
}

void mlt_source_on_value(struct mlt_observer *observer,
                         const struct mlt_value *value) {
  on_value(observer, value);
}

__attribute__((noinline)) static void
on_record_and_value(struct mlt_observer *observer, uint64_t position,
                    const struct mlt_value *value) {
  observer->record(observer, position, value->time);
  on_any_value(observer, value);
}

void mlt_source_on_lone_value(struct mlt_observer *observer, uint64_t position,
                              const struct mlt_value *value) {
  struct mlt_source *source = mlt_source_of(observer);
  if (RARELY(!source->is_plain)) {
    on_record_and_value(observer, position, value);
    return;
  }
  mlt_source_move(source, position, value->time);
  source->has_news = true;
  on_value(observer, value);
}

bool mlt_source_ignores(struct mlt_observer *observer, struct mlt_str tag) {
  const struct mlt_series *series =
      find_series(mlt_source_of(observer)->run, tag);
  return series && series->kind > MLT_KIND_HISTOGRAMS &&
         !(series->graph_flags & MLT_PROFILE);
}
