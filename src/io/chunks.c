/* Hands a growing file on as it comes, for a reader that frames it itself. */
#include "io/window.h"

static int read_chunk(struct mlt_window *window) {
  const struct mlt_feed *feed = window->feed;
  uint64_t offset = window->tail->offset;
  struct mlt_str seen = mlt_window_at(window, offset, 1);
  if (seen.len == 0)
    return MLT_TAIL_END;
  int status = feed->take(
      feed->context, &(struct mlt_record){seen, offset, MLT_RECORD_COMPLETE});
  if (status < 0)
    status = feed->reject(feed->context, offset, status, NULL);
  if (status < 0)
    return status;
  /* A sparse file's holes are passed over, so the next position may leap. */
  if (seen.at[0] == 0 && memcmp(seen.at, seen.at + 1, seen.len - 1) == 0)
    mlt_window_skip_zeros(window, seen.len);
  else
    mlt_window_advance(window, seen.len);
  return MLT_TAIL_MORE;
}

int mlt_tail_chunks(struct mlt_tail *tail, const struct mlt_feed *feed) {
  return mlt_window_run(tail, feed, read_chunk);
}
