/* Line framing. A piece is a line with its end: LF, CRLF or a lone CR. */
#include "io/window.h"

#include <errno.h>

/* The length of the first line with its end, or 0 if it has none yet. */
static size_t line_length(struct mlt_str seen) {
  /* In blocks, so that text with no LF at all is not searched over and over. */
  for (size_t at = 0; at < seen.len; at += 4096) {
    size_t block = MLT_MIN(seen.len - at, (size_t)4096);
    const char *start = seen.at + at, *lf = memchr(start, '\n', block);
    const char *cr = memchr(start, '\r', lf ? (size_t)(lf - start) : block);
    if (cr) {
      size_t len = (size_t)(cr - seen.at) + 1;
      return len == seen.len ? 0 : len + (seen.at[len] == '\n');
    }
    if (lf)
      return (size_t)(lf - seen.at) + 1;
  }
  return 0;
}

static int reject(struct mlt_window *window, int cause, const char *why) {
  const struct mlt_feed *feed = window->feed;
  int status = feed->reject(feed->context, window->tail->line + 1, cause, why);
  return status < 0 ? status : MLT_TAIL_MORE;
}

/* Looks for the end of a line that was given up, or of zeros within it. */
static int pass_over(struct mlt_window *window, struct mlt_str seen) {
  size_t len = line_length(seen);
  const char *zero = memrchr(seen.at, '\0', len ? len : seen.len);
  if (!len && zero == seen.at + seen.len - 1) {
    mlt_window_skip_zeros(window, seen.len);
    return MLT_TAIL_MORE;
  }
  if (zero) /* a whole line may begin where the zeros end */
    len = (size_t)(zero - seen.at) + 1;
  else
    window->tail->line += len > 0;
  window->tail->is_lost = len == 0;
  mlt_window_advance(window, len ? len : seen.len);
  return MLT_TAIL_MORE;
}

/* Reads on until `seen` holds the end of the line or of the file, or more than
 * `max_bytes`. Returns as line_length does. */
static size_t find_end(struct mlt_window *window, struct mlt_str *seen,
                       size_t max_bytes) {
  size_t len, had = 0;
  while (!(len = line_length(*seen)) && seen->len > had &&
         seen->len <= max_bytes) {
    had = seen->len;
    *seen = mlt_window_at(window, window->tail->offset,
                          MLT_MIN(had * 2, max_bytes + 1));
  }
  return len;
}

static bool is_needed_in_full(const struct mlt_window *window,
                              struct mlt_str seen) {
  const struct mlt_feed *feed = window->feed;
  struct mlt_record head = {{seen.at, feed->max_record_bytes},
                            window->tail->line + 1,
                            MLT_RECORD_HEAD_ONLY};
  return feed->peek && !memchr(head.data.at, '\0', head.data.len) &&
         feed->peek(feed->context, &head, seen.len) == MLT_NEED_ALL;
}

static int read_line(struct mlt_window *window) {
  struct mlt_tail *tail = window->tail;
  const struct mlt_feed *feed = window->feed;
  struct mlt_str seen = mlt_window_at(window, tail->offset, 1);
  if (seen.len == 0)
    return MLT_TAIL_END;
  if (tail->is_lost)
    return pass_over(window, seen);

  size_t max_bytes = feed->max_record_bytes;
  size_t len = find_end(window, &seen, max_bytes);
  if ((len ? len : seen.len) > max_bytes && is_needed_in_full(window, seen)) {
    max_bytes *= MLT_LONG_LINE_FACTOR;
    len = find_end(window, &seen, max_bytes);
  }
  struct mlt_record record = {{seen.at, len ? len : seen.len},
                              tail->line + 1,
                              len ? MLT_RECORD_COMPLETE
                                  : MLT_RECORD_UNTERMINATED};
  if (tail->offset == 0 && mlt_text_is_utf16(record.data))
    return reject(window, -EILSEQ, "it is UTF-16; save it as UTF-8");
  bool zeros = memchr(seen.at, '\0', record.data.len) != NULL;
  bool too_long = record.data.len > max_bytes;
  if ((zeros || (!len && !too_long)) && mlt_window_should_wait(window))
    return MLT_TAIL_WAITING;
  if (zeros || too_long) {
    tail->is_lost = true;
    return zeros ? reject(window, -EBADMSG, "zeros")
                 : reject(window, -EFBIG, "longer than MaxLineBytes");
  }

  size_t span = record.data.len;
  if (tail->offset == 0)
    record.data = mlt_text_without_bom(record.data);
  int status = feed->take(feed->context, &record);
  if (status < 0 && (status = reject(window, status, NULL)) < 0)
    return status == -EAGAIN ? MLT_TAIL_END : status;
  tail->line += len > 0;
  mlt_window_advance(window, span);
  return MLT_TAIL_MORE;
}

int mlt_tail_lines(struct mlt_tail *tail, const struct mlt_feed *feed) {
  return mlt_window_run(tail, feed, read_line);
}
