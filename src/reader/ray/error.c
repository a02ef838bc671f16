/* Ray's error.txt: a block for each failure, holding Python tracebacks that
 * Ray has coloured, wrapped and cut. The last traceback is what ended it. */
#include "reader/list.h"

#include "base/pytrace.h"

/* Enough of a line for the longest exception that is kept, and its colour. */
enum { MAX_LINE_BYTES = 2 * MLT_PYTRACE_MAX_EXCEPTION_BYTES };

struct failure {
  uint64_t id; /* the hash of its heading, or 0 */
  struct mlt_pytrace trace;
  bool is_closed; /* its exception has been seen */
};

static enum mlt_match match(struct mlt_entry *entry) {
  return mlt_maybe_if(mlt_entry_is_file_named(entry, "error.txt"));
}

static bool contains(struct mlt_str text, const char *part) {
  return memmem(text.at, text.len, part, strlen(part)) != NULL;
}

static bool begins_traceback(struct mlt_str line) {
  if (mlt_str_starts(line, " "))
    return false;
  return mlt_str_starts(line, MLT_PYTRACE_HEADING) ||
         mlt_str_starts(line, "ray::") || contains(line, "): ray::");
}

static int read_line(struct failure *failure, struct mlt_str line) {
  bool is_heading = mlt_str_starts(line, "Failure # ");
  if (is_heading)
    failure->id = mlt_hash(MLT_HASH_START, line.at, line.len);
  /* Ray may have cut the line that begins the next traceback of a chain. */
  bool is_next = failure->is_closed &&
                 mlt_str_starts(line, MLT_PYTRACE_FRAME) &&
                 contains(line, "\", line ");
  if (is_heading || is_next || begins_traceback(line)) {
    mlt_pytrace_clear(&failure->trace);
    failure->is_closed = false;
    if (!is_next)
      return 0;
  }

  int is_indented = mlt_pytrace_add_line(&failure->trace, line);
  if (is_indented < 0)
    return is_indented;
  if (is_indented || failure->is_closed)
    return 0;
  failure->is_closed = true;
  return mlt_pytrace_set_exception(&failure->trace, line);
}

static int read_failure(struct mlt_reading *reading, struct failure *failure,
                        struct mlt_str text) {
  /* Of a file over MaxDocumentBytes only the end is given. What comes before
   * its first frame is then no exception. */
  bool is_cut = reading->file_stat->size > text.len;
  failure->is_closed = is_cut;
  struct mlt_str rest = mlt_text_without_bom(text);
  while (rest.len) {
    char plain[MAX_LINE_BYTES];
    struct mlt_str line = mlt_str_line(&rest);
    line.len = MLT_MIN(line.len, sizeof plain);
    if (read_line(failure, mlt_without_colour(plain, line)) < 0)
      return -ENOMEM;
  }

  if (!failure->id && !is_cut)
    return mlt_refuse(reading, "it has no \"Failure #\" line");
  if (!failure->trace.exception && is_cut)
    return mlt_refuse(reading,
                      "no exception in its last %zu bytes (MaxDocumentBytes)",
                      text.len);
  if (!failure->trace.exception)
    return mlt_refuse(reading, "its last traceback has no exception");
  /* With the heading cut off, the text itself tells one failure from the next.
   */
  if (!failure->id)
    failure->id = mlt_hash(MLT_HASH_START, text.at, text.len);
  return 0;
}

static int read_error(struct mlt_reading *reading,
                      const struct mlt_record *record) {
  struct failure failure = {0};
  int status = read_failure(reading, &failure, record->data);
  struct mlt_traceback *traceback =
      status == 0 ? mlt_pytrace_build(&failure.trace) : NULL;
  mlt_pytrace_clear(&failure.trace);
  if (status != 0)
    return status;
  if (!traceback)
    return -ENOMEM;
  traceback->id = failure.id;
  reading->observer->traceback(reading->observer, traceback);
  mlt_traceback_release(traceback);
  return 0;
}

const struct mlt_reader mlt_reader_ray_error = {
    .name = "Ray error log",
    .purpose = MLT_PURPOSE_STATUS,
    .framing = MLT_FRAMING_DOCUMENT_END,
    .match = match,
    .read = read_error,
};
