/* Lightning's metrics.csv: a header, then sparse rows with a step and no time.
 * It is rewritten when a column appears, so a row's position is its number. */
#include "reader/list.h"

#include <csv.h>
#include <math.h>

enum { MAX_HEADER_BYTES = 1 << 20, MAX_SHOWN = 60 };

struct table {
  mlt_buffer open_header; /* its lines so far, while a quoted name goes on */
  struct mlt_arena *names;
  MLT_ARRAY(const char *) columns;
  size_t step_column;
  unsigned char separator;
  uint64_t rows;
};

struct cells {
  struct mlt_arena *arena;
  MLT_ARRAY(struct mlt_str) list;
  int status;
};

static enum mlt_match match(struct mlt_entry *entry) {
  return mlt_maybe_if(mlt_entry_is_file_named(entry, "metrics.csv"));
}

static void forget(void *state) {
  struct table *table = state;
  mlt_arena_release(table->names);
  free(table->open_header.at);
  free(table);
}

static void on_cell(void *text, size_t len, void *context) {
  struct cells *cells = context;
  if (cells->status == 0)
    cells->status = MLT_APPEND(cells->arena, cells->list);
  if (cells->status < 0)
    return;
  MLT_LAST(cells->list) = (struct mlt_str){"", len};
  if (len)
    cells->status = mlt_keep_text(cells->arena, (struct mlt_str){text, len},
                                  &MLT_LAST(cells->list).at);
}

static int is_blank(unsigned char c) { return c == ' '; }

static int split(struct mlt_reading *reading, struct mlt_str line,
                 unsigned char separator, struct cells *cells) {
  *cells = (struct cells){.arena = reading->scratch};
  struct csv_parser parser;
  csv_init(&parser, CSV_STRICT | CSV_STRICT_FINI);
  csv_set_delim(&parser, separator);
  csv_set_space_func(&parser, is_blank);
  csv_set_blk_size(&parser, line.len + 2);
  bool ok =
      csv_parse(&parser, line.at, line.len, on_cell, NULL, cells) == line.len &&
      csv_fini(&parser, on_cell, NULL, cells) == 0;
  bool no_memory = csv_error(&parser) == CSV_ENOMEM || cells->status < 0;
  csv_free(&parser);
  if (no_memory)
    return -ENOMEM;
  return ok ? 0 : mlt_refuse(reading, "a misplaced or unclosed quote");
}

static bool is_word(struct mlt_str cell, const char *word) {
  return strcasecmp(cell.at, word) == 0;
}

/* Takes the cells as the header if one is "step". Returns 1 if none is. */
static int try_header(struct table *table, const struct cells *cells) {
  size_t step = cells->list.len;
  for (size_t i = 0; i < cells->list.len; i++)
    if (mlt_str_is(cells->list.at[i], "step") ||
        (step == cells->list.len && is_word(cells->list.at[i], "step")))
      step = i;
  if (step == cells->list.len)
    return 1;
  table->step_column = step;
  for (size_t i = 0; i < cells->list.len; i++) {
    if (MLT_APPEND(table->names, table->columns) < 0 ||
        mlt_keep_text(table->names, cells->list.at[i],
                      &MLT_LAST(table->columns)) < 0) {
      table->columns.len = 0;
      return -ENOMEM;
    }
  }
  return 0;
}

static int read_header(struct mlt_reading *reading, struct table *table,
                       struct mlt_str line) {
  mlt_buffer *open = &table->open_header;
  if (open->len + line.len > MAX_HEADER_BYTES) {
    open->len = 0;
    return mlt_refuse(reading, "a header over %d bytes", MAX_HEADER_BYTES);
  }
  if (!MLT_RESERVE(*open, line.len + 1))
    return -ENOMEM;
  bool is_open = open->len > 0;
  for (size_t i = 0; i < line.len; i++)
    is_open ^= (open->at[open->len++] = line.at[i]) == '"';
  if (is_open)
    return 0;
  struct mlt_str header = {open->at, open->len};
  open->len = 0;

  for (const char *separator = ",;\t|"; *separator; separator++) {
    struct cells cells;
    table->separator = (unsigned char)*separator;
    int status = split(reading, header, table->separator, &cells);
    if (status == 0)
      status = try_header(table, &cells);
    if (status == 0 || status == -ENOMEM)
      return status;
  }
  return mlt_refuse(reading, "no header with a \"step\" column");
}

static int refuse_cell(struct mlt_reading *reading, const char *column,
                       struct mlt_str cell, const char *wanted) {
  return mlt_refuse(reading, "\"%.*s\" in column \"%.*s\" is not %s", MAX_SHOWN,
                    cell.at, MAX_SHOWN, column, wanted);
}

static bool read_number(struct mlt_str cell, double *value) {
  *value = is_word(cell, "true");
  return *value || is_word(cell, "false") || mlt_str_number(cell, value);
}

static int read_row(struct mlt_reading *reading, struct table *table,
                    const struct cells *cells) {
  const struct mlt_str *cell = cells->list.at;
  size_t used = cells->list.len;
  while (used && cell[used - 1].len == 0)
    used--;
  if (used == 0 ||
      (table->step_column < used && is_word(cell[table->step_column], "step")))
    return 0; /* an empty row, or the header again */
  table->rows++;
  if (used > table->columns.len || cells->list.len < table->columns.len)
    return mlt_refuse(reading, "%zu cells under a header of %zu",
                      cells->list.len, table->columns.len);
  int64_t step;
  if (!mlt_str_integer(cell[table->step_column], &step))
    return refuse_cell(reading, "step", cell[table->step_column],
                       "a whole number");

  struct mlt_metric *metrics =
      mlt_arena_zeroed(reading->scratch, used, sizeof *metrics);
  if (!metrics)
    return -ENOMEM;
  size_t count = 0;
  int status = 0;
  for (size_t i = 0; i < used; i++) {
    const char *name = metrics[count].name = table->columns.at[i];
    if (i == table->step_column || cell[i].len == 0 || !*name)
      continue;
    if (read_number(cell[i], &metrics[count].value))
      count++;
    else
      status = refuse_cell(reading, name, cell[i], "a number such as 1234.5");
  }
  reading->observer->record(reading->observer, table->rows, NAN);
  mlt_observe_metrics(reading->observer, metrics, count, step, NAN);
  return status;
}

static int read_line(struct mlt_reading *reading,
                     const struct mlt_record *record) {
  struct table *table = *reading->state;
  if (!table && !(table = *reading->state = calloc(1, sizeof *table)))
    return -ENOMEM;
  if (!table->names && !(table->names = mlt_arena_create(32u << 20)))
    return -ENOMEM;
  mlt_arena_reset(reading->scratch);
  if (!table->open_header.len && mlt_str_trim(record->data).len == 0)
    return 0;
  if (!table->columns.len)
    return read_header(reading, table, record->data);

  struct cells cells;
  int status = split(reading, record->data, table->separator, &cells);
  if (status < 0)
    return status;
  if (record->end == MLT_RECORD_UNTERMINATED &&
      cells.list.len < table->columns.len) {
    mlt_refuse(reading, "the last row is cut short");
    return -EAGAIN;
  }
  return read_row(reading, table, &cells);
}

const struct mlt_reader mlt_reader_lightning_csv = {
    .name = "Lightning metrics",
    .purpose = MLT_PURPOSE_METRICS,
    .framing = MLT_FRAMING_LINES,
    .match = match,
    .read = read_line,
    .forget = forget,
};
