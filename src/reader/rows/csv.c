/* Tables of metrics: a header, then a row for each step or epoch. Lightning,
 * Keras and Ultralytics write them, and so do users. Lightning rewrites its
 * file when a column appears, so a row's position is its number. */
#include "reader/names.h"
#include "reader/rows/cells.h"
#include "reader/rows/head.h"

#include <math.h>

#define LIGHTNING_NAME "metrics.csv"
enum {
  MAX_HEADER_BYTES = 1 << 20,
  NAMES_BYTES = 32 << 20,
  MAX_SHOWN = 60,
  MAX_TITLE_LINES = 2,
  EPOCH_RANK = MLT_STEP_KEYS,
  NO_RANK,
};

struct header {
  mlt_cells columns; /* empty until it is found */
  size_t step_column;
  unsigned char separator;
};

struct table {
  mlt_buffer open_header; /* its lines so far, while a quoted name goes on */
  struct mlt_arena *names;
  struct header header;
  uint64_t rows;
};

/* Headers */

static size_t step_rank(struct mlt_str column) {
  size_t rank = mlt_name_step_rank(column);
  if (rank < MLT_STEP_KEYS)
    return rank;
  return mlt_name_is_any(column, MLT_WORDS("epoch")) ? EPOCH_RANK : NO_RANK;
}

static bool has_metric(const mlt_cells *columns) {
  for (size_t i = 0; i < columns->len; i++)
    if (mlt_name_is_metric(columns->at[i].at))
      return true;
  return false;
}

/* Data sets have columns named "step" and "epoch" too, but no loss. */
static bool is_header(struct header *header, bool is_lightning) {
  size_t best = NO_RANK;
  for (size_t i = 0; i < header->columns.len; i++) {
    size_t rank = step_rank(header->columns.at[i]);
    if (rank < best || mlt_str_is(header->columns.at[i], "step")) {
      best = rank;
      header->step_column = i;
    }
  }
  if (is_lightning && best == 0)
    return true;
  return best != NO_RANK && header->columns.len > 1 &&
         has_metric(&header->columns);
}

/* Returns 1 if the line is a header, 0 if not, or -ENOMEM. */
static int parse_header(struct mlt_arena *arena, struct mlt_str line,
                        bool is_lightning, struct header *header) {
  /* Keras takes any separator, and always begins with the epoch. A space is
   * left out, since it would make a header of "epoch 1 loss 0.5". */
  char separators[] = ",;\t|,";
  if (mlt_str_starts(line, "epoch") && line.len > strlen("epoch") &&
      strchr(":!#&~^", line.at[strlen("epoch")]))
    separators[strlen(separators) - 1] = line.at[strlen("epoch")];
  for (const char *separator = separators; *separator; separator++) {
    header->separator = (unsigned char)*separator;
    int status =
        mlt_cells_split(arena, line, header->separator, &header->columns);
    if (status == -ENOMEM)
      return status;
    if (status == 0 && is_header(header, is_lightning))
      return 1;
  }
  return 0;
}

/* Choosing the files */

static enum mlt_match match_lightning(struct mlt_entry *entry) {
  return mlt_maybe_if(mlt_entry_is_file_named(entry, LIGHTNING_NAME));
}

/* A line of a job's output may have these words too, among its numbers. */
static bool has_only_names(const mlt_cells *columns) {
  for (size_t i = 0; i < columns->len; i++) {
    const char *name = columns->at[i].at;
    const char *space = strrchr(name, ' ');
    double number;
    if (mlt_str_number(mlt_str(space ? space + 1 : name), &number))
      return false;
  }
  return true;
}

static enum mlt_match judge_head(struct mlt_arena *arena, struct mlt_str head) {
  for (size_t count = 0; count <= MAX_TITLE_LINES; count++) {
    struct mlt_str line;
    struct header header;
    bool is_whole = mlt_head_next_line(&head, &line);
    int status = parse_header(arena, line, false, &header);
    if (status < 0)
      return MLT_MATCH_LATER;
    if (status == 1 && has_only_names(&header.columns))
      return MLT_MATCH_YES;
    if (!is_whole)
      return count == 0 ? MLT_MATCH_LATER : MLT_MATCH_NO;
  }
  return MLT_MATCH_NO;
}

static bool may_be_table(const struct mlt_entry *entry) {
  /* Ray's only repeats its result.json. */
  if (mlt_str_is(entry->name, "progress.csv") &&
      (mlt_entry_has_sibling(entry, "result.json") ||
       mlt_entry_has_sibling(entry, "params.json")))
    return false;
  if (mlt_name_ends_in_any(entry->name, MLT_WORDS(".csv", ".tsv", ".log")))
    return true;
  return mlt_name_ends_in_any(entry->name, MLT_WORDS(".txt")) &&
         mlt_name_is_for_metrics(entry->name.at);
}

static enum mlt_match match_table(struct mlt_entry *entry) {
  if (entry->type != MLT_REGULAR || !may_be_table(entry))
    return MLT_MATCH_NO;
  if (mlt_name_ends_in_any(entry->name, MLT_WORDS(".csv", ".tsv")))
    entry->why_left = "it has no header with a step or an epoch, and a metric";
  enum mlt_match match = mlt_head_match(entry, judge_head);
  /* Keras's training.log is empty for an epoch, and is no job's output. */
  if (match == MLT_MATCH_LATER && !entry->error &&
      mlt_entry_head(entry).len == 0 && mlt_name_is_for_metrics(entry->name.at))
    return MLT_MATCH_WAIT;
  return match;
}

/* Rows */

static void forget(void *state) {
  struct table *table = state;
  mlt_arena_release(table->names);
  free(table->open_header.at);
  free(table);
}

static bool is_lightning(const struct mlt_reading *reading) {
  return strcmp(reading->name, LIGHTNING_NAME) == 0;
}

static int read_header(struct mlt_reading *reading, struct table *table,
                       struct mlt_str line) {
  mlt_buffer *open = &table->open_header;
  struct header header;
  /* A stray quote in a title must not swallow the header after it. */
  if (open->len && !memchr(line.at, '"', line.len) &&
      parse_header(reading->scratch, line, is_lightning(reading), &header) == 1)
    open->len = 0;
  if (open->len + line.len > MAX_HEADER_BYTES) {
    open->len = 0;
    return mlt_refuse(reading, "a header over %d bytes", MAX_HEADER_BYTES);
  }
  if (!MLT_RESERVE(*open, line.len + 1))
    return -ENOMEM;
  bool is_open = open->len > 0;
  for (size_t i = 0; i < line.len; i++) {
    open->at[open->len++] = line.at[i];
    if (line.at[i] == '"')
      is_open = !is_open;
  }
  if (is_open)
    return 0;
  struct mlt_str text = {open->at, open->len};
  open->len = 0;

  int status =
      parse_header(reading->scratch, text, is_lightning(reading), &header);
  if (status == 0)
    return mlt_refuse(reading, "no header with a \"step\" column, or with "
                               "\"epoch\" and a loss");
  if (status > 0)
    status =
        mlt_cells_split(table->names, text, header.separator, &header.columns);
  if (status == 0)
    table->header = header;
  return status;
}

static int refuse_cell(struct mlt_reading *reading, const char *column,
                       struct mlt_str cell, const char *wanted) {
  return mlt_refuse(reading, "\"%.*s\" in column \"%.*s\" is not %s", MAX_SHOWN,
                    cell.at, MAX_SHOWN, column, wanted);
}

static bool read_number(struct mlt_str cell, double *value) {
  if (mlt_str_number(cell, value))
    return true;
  *value = mlt_name_is_any(cell, MLT_WORDS("true"));
  return mlt_name_is_any(cell, MLT_WORDS("true", "false"));
}

/* Users' tables have columns of dates and names, which are no fault. */
static bool should_be_number(const struct mlt_reading *reading,
                             const char *column, struct mlt_str cell) {
  if (mlt_name_is_any(cell, MLT_WORDS("NA", "N/A", "None", "null", "-")))
    return false;
  bool has_decimal_comma =
      strchr(cell.at, ',') && strspn(cell.at, "0123456789,.+-eE ") == cell.len;
  return is_lightning(reading) || has_decimal_comma ||
         mlt_name_is_metric(column);
}

static int observe_row(struct mlt_reading *reading, const struct table *table,
                       const struct mlt_str *cells, size_t used, int64_t step) {
  struct mlt_metric *metrics =
      mlt_arena_zeroed(reading->scratch, used, sizeof *metrics);
  if (!metrics)
    return -ENOMEM;
  size_t count = 0;
  double time = NAN, value;
  int status = 0;
  for (size_t i = 0; i < used; i++) {
    struct mlt_str column = table->header.columns.at[i];
    if (i == table->header.step_column || !cells[i].len || !column.at[0])
      continue;
    if (!read_number(cells[i], &value)) {
      if (should_be_number(reading, column.at, cells[i]))
        status = refuse_cell(reading, column.at, cells[i],
                             "a number such as 1234.5");
    } else if (mlt_name_is_clock(column, value) && !is_lightning(reading)) {
      time = value;
    } else {
      metrics[count++] = (struct mlt_metric){column.at, value};
    }
  }
  reading->observer->record(reading->observer, table->rows, time);
  mlt_observe_metrics(reading->observer, metrics, count, step, time);
  return status;
}

static int read_row(struct mlt_reading *reading, struct table *table,
                    const mlt_cells *cells) {
  const struct header *header = &table->header;
  const char *step_name = header->columns.at[header->step_column].at;
  size_t used = cells->len;
  while (used && cells->at[used - 1].len == 0)
    used--;
  if (used == 0)
    return 0;
  if (header->step_column < used &&
      strcasecmp(cells->at[header->step_column].at, step_name) == 0)
    return 0; /* the header again */
  table->rows++;
  if (used > header->columns.len || cells->len < header->columns.len)
    return mlt_refuse(reading, "%zu cells under a header of %zu", cells->len,
                      header->columns.len);
  int64_t step;
  if (!mlt_str_integer(cells->at[header->step_column], &step))
    return refuse_cell(reading, step_name, cells->at[header->step_column],
                       "a whole number");
  return observe_row(reading, table, cells->at, used, step);
}

static int read_line(struct mlt_reading *reading,
                     const struct mlt_record *record) {
  if (!*reading->state)
    *reading->state = calloc(1, sizeof(struct table));
  struct table *table = *reading->state;
  if (table && !table->names)
    table->names = mlt_arena_create(NAMES_BYTES);
  if (!table || !table->names)
    return -ENOMEM;
  mlt_arena_reset(reading->scratch);
  if (!table->open_header.len && mlt_str_trim(record->data).len == 0)
    return 0;
  if (!table->header.columns.len)
    return read_header(reading, table, record->data);

  mlt_cells cells;
  int status = mlt_cells_split(reading->scratch, record->data,
                               table->header.separator, &cells);
  if (status == -EBADMSG)
    return mlt_refuse(reading, "a misplaced or unclosed quote");
  if (status < 0)
    return status;
  if (record->end == MLT_RECORD_UNTERMINATED &&
      cells.len < table->header.columns.len) {
    mlt_refuse(reading, "the last row is cut short");
    return -EAGAIN;
  }
  return read_row(reading, table, &cells);
}

const struct mlt_reader mlt_reader_lightning_csv = {
    .name = "Lightning metrics",
    .purpose = MLT_PURPOSE_METRICS,
    .framing = MLT_FRAMING_LINES,
    .match = match_lightning,
    .read = read_line,
    .forget = forget,
};

const struct mlt_reader mlt_reader_table = {
    .name = "a table of metrics",
    .purpose = MLT_PURPOSE_METRICS,
    .framing = MLT_FRAMING_LINES,
    .may_repeat_tags = true,
    .match = match_table,
    .read = read_line,
    .forget = forget,
};
