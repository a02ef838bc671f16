/* Splits one line of a table into its cells, with libcsv. */
#ifndef MLT_CELLS_H
#define MLT_CELLS_H
#include "reader/list.h"

/* Each cell is terminated, and has no spaces around it. */
typedef MLT_ARRAY(struct mlt_str) mlt_cells;

/* Returns 0, -ENOMEM, or -EBADMSG for a misplaced or unclosed quote. */
int mlt_cells_split(struct mlt_arena *arena, struct mlt_str line,
                    unsigned char separator, mlt_cells *cells);
#endif
