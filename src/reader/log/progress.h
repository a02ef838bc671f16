/* Decides which bars and lines of a log show training, and tells their steps.
 */
#ifndef MLT_LOG_PROGRESS_H
#define MLT_LOG_PROGRESS_H
#include "reader/log/bar.h"
#include "reader/log/counter.h"
#include "reader/log/line.h"
#include "reader/log/verdict.h"

/* It holds no memory of its own, so it may be copied. */
struct mlt_progress {
  mlt_log_step_fn *on_step;
  void *user;

  int64_t step; /* the last one told, or -1 */
  bool has_loss;
  /* Signatures of the names that have been told for `told_step`. */
  int64_t told_step;
  size_t told_count;
  uint32_t told[MLT_LOG_MAX_VALUES];

  struct mlt_counter bar; /* the one that is taken for training */
  enum mlt_bar_kind bar_kind;
  bool bar_shows_loss;   /* itself, and not in rows beside it */
  bool is_bar_overruled; /* printed lines count differently */
  /* A bar that was drawn after that one; its position is -1 if none. */
  struct mlt_log_place other_bar;
  bool is_on_bar_row; /* no line feed has come since the last bar */

  /* A bar counts the same work as the printed lines if it has gone on from
   * where it stood when one was printed. The position is -1 if none was. */
  int64_t bar_position_at_line;
  bool bar_runs_with_lines;
  bool is_line_last; /* a step was printed since the bar was drawn */

  struct mlt_counter lines;
  bool lines_show_steps; /* and not only epochs */
  int lines_rank;        /* whose line came first at this step, or -1 */

  int64_t heading_epoch; /* from the last line such as "Epoch 3/10", or -1 */
};

void mlt_progress_init(struct mlt_progress *progress, mlt_log_step_fn *on_step,
                       void *user);

/* These tell `verdict` of each move. */
void mlt_progress_add_bar(struct mlt_progress *progress,
                          struct mlt_verdict *verdict, uint64_t offset,
                          struct mlt_fields *fields, enum mlt_bar_kind kind);
static inline void mlt_progress_add_line_feed(struct mlt_progress *progress) {
  progress->is_on_bar_row = false;
}
/* For a line with no tqdm bar. Returns whether it showed a loss. */
bool mlt_progress_add_line(struct mlt_progress *progress,
                           struct mlt_verdict *verdict,
                           struct mlt_log_line line);
#endif
