/* Ray's result.json: one JSON object a line, one line a report. */
#include "reader/list.h"

#include <math.h>

struct row {
  struct mlt_reading *reading;
  uint64_t position;
  mlt_metrics metrics;
  struct mlt_row facts;
  struct mlt_writer writer;
  bool is_done;
};

static bool matches(struct mlt_str name, enum mlt_file_type type) {
  return type != MLT_DIRECTORY && mlt_str_is(name, "result.json");
}

static int observe(struct row *row) {
  struct mlt_observer *observer = row->reading->observer;
  int64_t step = row->facts.step;
  if (step == MLT_NO_STEP)
    return mlt_refuse(row->reading,
                      "a row has no whole number as its training_iteration");
  observer->record(observer, row->position++, row->writer.since);
  observer->writer(observer, &row->writer);
  observer->row(observer, &row->facts);
  mlt_observe_metrics(observer, row->metrics.at, row->metrics.len, step,
                      row->writer.since);
  observer->ending(observer,
                   &(struct mlt_ending){row->is_done ? MLT_OUTCOME_FINISHED
                                                     : MLT_OUTCOME_NONE,
                                        step, NAN});
  return 0;
}

static bool is_bookkeeping(struct mlt_str key) {
  return mlt_str_is(key, "config") || mlt_str_starts(key, "config/") ||
         mlt_str_is(key, "should_checkpoint") ||
         mlt_str_is(key, "iterations_since_restore") ||
         mlt_str_is(key, "timesteps_since_restore") ||
         mlt_str_is(key, "time_since_restore") ||
         mlt_str_is(key, "warmup_time");
}

static int visit_key(struct row *row, const struct mlt_json_item *item) {
  struct mlt_arena *arena = row->reading->scratch;
  struct mlt_str key = item->path;
  if (mlt_str_is(key, "training_iteration")) {
    mlt_json_integer(item, &row->facts.step);
  } else if (mlt_str_is(key, "timestamp")) {
    row->writer.since = mlt_json_number(item);
  } else if (mlt_str_is(key, "pid")) {
    mlt_json_integer(item, &row->writer.pid);
  } else if (mlt_str_is(key, "done")) {
    row->is_done = mlt_str_is(item->text, "1");
  } else if (mlt_json_is(item, MLT_JSON_STRING, "hostname")) {
    row->writer.host.len = item->text.len;
    return mlt_keep_text(arena, item->text, &row->writer.host.at);
  } else if (mlt_str_is(key, "checkpoint_dir_name")) {
    row->facts.names_its_checkpoints = true;
    if (item->type == MLT_JSON_STRING)
      return mlt_keep_text(arena, item->text, &row->facts.saved);
  } else if (!is_bookkeeping(key)) {
    int status = mlt_keep_metric(arena, &row->metrics, key, item);
    if (status == 0 && mlt_json_is(item, MLT_JSON_NUMBER, "time_this_iter_s"))
      row->facts.seconds = MLT_LAST(row->metrics).value;
    return status;
  }
  return MLT_JSON_SKIP;
}

static int visit(void *context, const struct mlt_json_item *item) {
  struct row *row = context;
  if (item->depth > 1)
    return mlt_keep_metric(row->reading->scratch, &row->metrics, item->path,
                           item);
  if (item->depth == 1)
    return item->type == MLT_JSON_END ? 0 : visit_key(row, item);
  if (item->type == MLT_JSON_END)
    return observe(row);
  if (item->type != MLT_JSON_OBJECT)
    return mlt_refuse(row->reading, "a row is not a JSON object");
  mlt_arena_reset(row->reading->scratch);
  *row = (struct row){.reading = row->reading,
                      .position = row->position,
                      .facts = {.step = MLT_NO_STEP, .seconds = NAN},
                      .writer = {mlt_str(""), 0, NAN}};
  return 0;
}

static int read_line(struct mlt_reading *reading,
                     const struct mlt_record *record) {
  if (mlt_str_trim(record->data).len == 0)
    return 0;
  /* A line holds two rows if the first was left without its newline. */
  uint64_t position = record->position << 8;
  struct row row = {.reading = reading, .position = position};
  int status = mlt_json_walk(record->data, true, visit, &row, reading->why);
  bool may_grow =
      record->end == MLT_RECORD_UNTERMINATED && row.position == position;
  return status == -EBADMSG && may_grow ? -EAGAIN : status;
}

const struct mlt_reader mlt_reader_ray_result = {
    .name = "Ray results",
    .framing = MLT_LINES,
    .repeats_in_events = true,
    .has_common_name = true,
    .matches = matches,
    .read = read_line,
};
