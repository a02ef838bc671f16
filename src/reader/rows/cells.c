#include "reader/rows/cells.h"

#include <csv.h>

struct splitting {
  struct mlt_arena *arena;
  mlt_cells *cells;
  int status;
};

static void on_cell(void *text, size_t len, void *context) {
  struct splitting *splitting = context;
  if (splitting->status == 0)
    splitting->status = MLT_APPEND(splitting->arena, *splitting->cells);
  if (splitting->status < 0)
    return;
  struct mlt_str *cell = &MLT_LAST(*splitting->cells);
  *cell = (struct mlt_str){"", len};
  if (len)
    splitting->status =
        mlt_keep_text(splitting->arena, (struct mlt_str){text, len}, &cell->at);
}

static int is_blank(unsigned char c) { return c == ' '; }

int mlt_cells_split(struct mlt_arena *arena, struct mlt_str line,
                    unsigned char separator, mlt_cells *cells) {
  *cells = (mlt_cells){0};
  struct splitting splitting = {arena, cells, 0};
  struct csv_parser parser;
  csv_init(&parser, CSV_STRICT | CSV_STRICT_FINI);
  csv_set_delim(&parser, separator);
  csv_set_space_func(&parser, is_blank);
  csv_set_blk_size(&parser, line.len + 2);
  bool ok = csv_parse(&parser, line.at, line.len, on_cell, NULL, &splitting) ==
                line.len &&
            csv_fini(&parser, on_cell, NULL, &splitting) == 0;
  bool no_memory = csv_error(&parser) == CSV_ENOMEM || splitting.status < 0;
  csv_free(&parser);
  if (no_memory)
    return -ENOMEM;
  return ok ? 0 : -EBADMSG;
}
