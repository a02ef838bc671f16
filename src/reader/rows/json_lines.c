/* Logs with a JSON object on each line: users' own, Detectron2's metrics.json
 * and MMEngine's scalars.json. */
#include "reader/list.h"
#include "reader/names.h"
#include "reader/rows/head.h"

#include <math.h>

enum {
  MAX_FIRST_ROWS = 8,  /* among which one must have a step */
  MAX_NOTE_BYTES = 200 /* a longer text is the mark of a data set */
};

struct row {
  struct mlt_arena *arena;
  mlt_metrics metrics;
  int64_t step;
  size_t step_rank;
  double time;
  bool is_object, has_bad_step, has_text, has_sample, has_quoted_loss;
};

static void take_step(struct row *row, size_t rank,
                      const struct mlt_json_item *item) {
  if (rank >= row->step_rank || item->type == MLT_JSON_NULL)
    return;
  if (mlt_json_integer(item, &row->step))
    row->step_rank = rank;
  else
    row->has_bad_step = true;
}

/* Recorded episodes have a step and a reward, as a log of training has. */
static bool is_sample(const struct mlt_json_item *item) {
  if (item->type == MLT_JSON_ARRAY &&
      mlt_name_is_any(item->path, MLT_WORDS("obs", "observation", "state",
                                            "action", "input_ids")))
    return true;
  return item->text.len > MAX_NOTE_BYTES;
}

static bool is_quoted_loss(const struct mlt_json_item *item) {
  double value;
  return item->type == MLT_JSON_STRING &&
         mlt_name_ends_in_any(item->path, MLT_WORDS("loss")) &&
         mlt_str_number(item->text, &value);
}

static int visit(void *context, const struct mlt_json_item *item) {
  struct row *row = context;
  if (item->type == MLT_JSON_END)
    return 0;
  if (item->depth == 0) {
    row->is_object = item->type == MLT_JSON_OBJECT;
    return row->is_object ? 0 : MLT_JSON_SKIP;
  }
  size_t rank = mlt_name_step_rank(item->path);
  if (rank < MLT_STEP_KEYS && item->type != MLT_JSON_OBJECT) {
    take_step(row, rank, item);
    return MLT_JSON_SKIP;
  }
  if (item->type != MLT_JSON_NUMBER && item->type != MLT_JSON_BOOLEAN) {
    if (item->type == MLT_JSON_STRING || item->type == MLT_JSON_ARRAY)
      row->has_text = true;
    if (is_sample(item))
      row->has_sample = true;
    if (is_quoted_loss(item))
      row->has_quoted_loss = true;
    return item->type == MLT_JSON_ARRAY ? MLT_JSON_SKIP : 0;
  }
  int status = mlt_keep_metric(row->arena, &row->metrics, item->path, item);
  if (status == 0 && isnan(row->time) &&
      mlt_name_is_clock(item->path, MLT_LAST(row->metrics).value))
    row->time = row->metrics.at[--row->metrics.len].value;
  return status;
}

static int parse(struct mlt_arena *arena, struct mlt_str line, struct row *row,
                 char why[MLT_WHY_SIZE]) {
  *row = (struct row){.arena = arena, .step_rank = MLT_STEP_KEYS, .time = NAN};
  return mlt_json_walk(line, false, visit, row, why);
}

static bool has_step(const struct row *row) {
  return row->step_rank < MLT_STEP_KEYS;
}

/* Choosing the files */

/* A data set's rows may have a step too, but among texts and with no loss. */
static bool is_row_of_metrics(const struct row *row) {
  if (!has_step(row) || !row->metrics.len || row->has_sample)
    return false;
  for (size_t i = 0; i < row->metrics.len; i++)
    if (mlt_name_is_metric(row->metrics.at[i].name))
      return true;
  return !row->has_text;
}

/* One of several lines. A row that was cut short seldom ends in this way. */
static bool begins_document(struct mlt_str line) {
  return (mlt_str_starts(line, "{") || mlt_str_starts(line, "[")) &&
         mlt_name_ends_in_any(line, MLT_WORDS("{", "[", ","));
}

static enum mlt_match judge_rows(struct mlt_arena *arena, struct mlt_str head,
                                 bool is_named_for_metrics) {
  for (size_t count = 0; count < MAX_FIRST_ROWS; count++) {
    struct mlt_str line;
    struct row row;
    char why[MLT_WHY_SIZE];
    bool is_whole = mlt_head_next_line(&head, &line);
    int status = parse(arena, line, &row, why);
    if (status == 0 && is_named_for_metrics && has_step(&row))
      return MLT_MATCH_YES;
    if (status == 0 && is_row_of_metrics(&row))
      return MLT_MATCH_YES;
    if (!is_whole || status == -ENOMEM)
      return MLT_MATCH_LATER;
    if (count == 0 && begins_document(mlt_str_trim(line)))
      return MLT_MATCH_NO;
  }
  return MLT_MATCH_NO;
}

static enum mlt_match judge_likely(struct mlt_arena *arena,
                                   struct mlt_str head) {
  return judge_rows(arena, head, true);
}

static enum mlt_match judge_any(struct mlt_arena *arena, struct mlt_str head) {
  return judge_rows(arena, head, false);
}

static enum mlt_match match(struct mlt_entry *entry) {
  if (mlt_entry_is_file_named(entry, "metrics.jsonl"))
    return MLT_MATCH_MAYBE;
  if (entry->type != MLT_REGULAR)
    return MLT_MATCH_NO;
  if (mlt_name_is_any(entry->name,
                      MLT_WORDS("metrics.json", "scalars.json", "log.json")))
    return mlt_head_match(entry, judge_likely);
  if (!mlt_name_ends_in_any(entry->name, MLT_WORDS(".jsonl", ".ndjson")))
    return MLT_MATCH_NO;
  bool is_likely = mlt_name_is_for_metrics(entry->name.at) &&
                   !strcasestr(entry->name.at, "data") &&
                   !mlt_entry_is_one_of_many(entry);
  entry->why_left =
      "none of its first rows has a step and a metric, as numbers";
  return mlt_head_match(entry, is_likely ? judge_likely : judge_any);
}

/* Rows */

static int read_line(struct mlt_reading *reading,
                     const struct mlt_record *record) {
  if (mlt_str_trim(record->data).len == 0)
    return 0;
  mlt_arena_reset(reading->scratch);
  struct row row;
  int status = parse(reading->scratch, record->data, &row, reading->why);
  if (status == -EBADMSG && record->end == MLT_RECORD_UNTERMINATED)
    return -EAGAIN;
  if (status < 0)
    return status;
  if (!row.is_object)
    return mlt_refuse(reading, "a row is not a JSON object");
  if (!has_step(&row) && row.has_bad_step)
    return mlt_refuse(reading, "a row has no whole number as its step");
  if (!has_step(&row))
    return 0;
  reading->observer->record(reading->observer, record->position, row.time);
  mlt_observe_metrics(reading->observer, row.metrics.at, row.metrics.len,
                      row.step, row.time);
  if (row.has_quoted_loss)
    return mlt_refuse(reading, "a loss is in quotes; write it as a number");
  return 0;
}

const struct mlt_reader mlt_reader_json_lines = {
    .name = "metrics in JSON Lines",
    .purpose = MLT_PURPOSE_METRICS,
    .framing = MLT_FRAMING_LINES,
    .may_repeat_tags = true,
    .match = match,
    .read = read_line,
    .peek = mlt_need_if_config,
};
