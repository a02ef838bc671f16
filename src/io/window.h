/* The part of a tailed file that is in memory: shared by the framings. */
#ifndef MLT_WINDOW_H
#define MLT_WINDOW_H
#include "io/tail.h"

enum { MLT_WINDOW_SMALL = 2048, MLT_WINDOW_LARGE = 128 << 10 };

struct mlt_window {
  struct mlt_tail *tail;
  const struct mlt_feed *feed;
  uint64_t start; /* the offset of the buffer's first byte */
  size_t ahead;   /* how much the next read takes */
  int error;
};

struct mlt_str mlt_window_fill(struct mlt_window *window, uint64_t offset,
                               size_t least);

/* All that is in memory from `offset` on. It is shorter than `least` only at
 * the end of the file or on an error, and lasts until the next call. */
static inline struct mlt_str mlt_window_at(struct mlt_window *window,
                                           uint64_t offset, size_t least) {
  const mlt_buffer *buffer = window->feed->buffer;
  uint64_t skip = offset - window->start;
  if (offset >= window->start && skip < buffer->len &&
      buffer->len - skip >= least)
    return (struct mlt_str){buffer->at + skip, buffer->len - skip};
  return mlt_window_fill(window, offset, least);
}

static inline void mlt_window_advance(struct mlt_window *window, uint64_t len) {
  window->tail->offset += len;
  window->tail->is_waiting = false;
  *window->feed->budget -= (int64_t)MLT_MIN(len, (uint64_t)INT32_MAX);
}

/* Passes over `zeros` bytes of zeros, and any hole that follows them. */
void mlt_window_skip_zeros(struct mlt_window *window, size_t zeros);

/* True while what is at the offset still has time to be filled in. */
bool mlt_window_should_wait(struct mlt_window *window);

/* Rewinds if the file is not the one we read, calls `step` until it returns
 * anything but MLT_TAIL_MORE or the budget is spent, and notes the place. */
int mlt_window_run(struct mlt_tail *tail, const struct mlt_feed *feed,
                   int (*step)(struct mlt_window *));
#endif
