/* Ray's error.txt: a block for each failure, holding Python tracebacks that
 * Ray has coloured, wrapped and cut. The last traceback is what ended it. */
#include "reader/list.h"

#include <math.h>

enum { MAX_FRAMES = 1000, MAX_EXCEPTION_BYTES = 4096 };

struct failure {
  struct mlt_arena *arena;
  struct mlt_str heading, exception;
  MLT_ARRAY(struct mlt_stack_frame) frames;
  bool wants_code, is_closed; /* closed: its exception has been seen */
};

static enum mlt_match match(struct mlt_entry *entry) {
  return mlt_maybe_if(mlt_entry_is_file_named(entry, "error.txt"));
}

static struct mlt_str without_colour(char *out, struct mlt_str text) {
  size_t len = 0;
  for (size_t i = 0; i < text.len; i++) {
    if (!mlt_str_starts(mlt_str_from(text, i), "\x1b[")) {
      out[len++] = text.at[i];
      continue;
    }
    for (i += 2; i < text.len && text.at[i] >= '0' && text.at[i] <= ';';)
      i++;
  }
  return (struct mlt_str){out, len};
}

static bool contains(struct mlt_str text, const char *part) {
  return memmem(text.at, text.len, part, strlen(part)) != NULL;
}

/*   File "PATH", line N, in FUNCTION */
static int add_frame(struct failure *failure, struct mlt_str line) {
  static const char middle[] = "\", line ";
  struct mlt_str file = mlt_str_from(line, strlen("  File \""));
  const char *end = memmem(file.at, file.len, middle, strlen(middle));
  if (!end)
    return 0;
  struct mlt_str rest =
      mlt_str_from(file, (size_t)(end - file.at) + strlen(middle));
  file.len = (size_t)(end - file.at);
  int64_t number = mlt_str_digits(&rest);
  rest = mlt_str_from(rest, mlt_str_starts(rest, ", in ") ? 5 : rest.len);

  if (failure->is_closed || failure->frames.len == MAX_FRAMES)
    failure->frames.len = 0;
  failure->is_closed = false;
  failure->wants_code = true;
  if (MLT_APPEND(failure->arena, failure->frames) < 0)
    return -ENOMEM;
  struct mlt_stack_frame *frame = &MLT_LAST(failure->frames);
  frame->line = (int)MLT_MIN(number, INT32_MAX);
  frame->code = "";
  return mlt_keep_text(failure->arena, file, &frame->file) < 0
             ? -ENOMEM
             : mlt_keep_text(failure->arena, mlt_str_trim(rest),
                             &frame->function);
}

static bool is_underline(struct mlt_str line) {
  while (line.len && strchr(" ^~", line.at[0]))
    line = mlt_str_from(line, 1);
  return line.len == 0;
}

static int read_line(struct failure *failure, struct mlt_str line) {
  bool wants_code = failure->wants_code;
  failure->wants_code = false;
  if (mlt_str_starts(line, "Failure # ")) {
    *failure = (struct failure){.arena = failure->arena, .heading = line};
  } else if (mlt_str_starts(line, "  File \"")) {
    return add_frame(failure, line);
  } else if (is_underline(line) || mlt_str_starts(line, " ")) {
    if (wants_code && !is_underline(line))
      return mlt_keep_text(failure->arena, mlt_str_trim(line),
                           &MLT_LAST(failure->frames).code);
  } else if (mlt_str_starts(line, "Traceback (most recent call last)") ||
             mlt_str_starts(line, "ray::") || contains(line, "): ray::")) {
    failure->frames.len = 0; /* another traceback begins */
    failure->is_closed = false;
  } else if (!failure->is_closed) {
    failure->exception = line;
    failure->is_closed = true;
  }
  return 0;
}

static int read_error(struct mlt_reading *reading,
                      const struct mlt_record *record) {
  struct failure failure = {.arena = reading->scratch};
  char *plain = mlt_arena_zeroed(reading->scratch, record->data.len, 1);
  if (!plain)
    return -ENOMEM;
  struct mlt_str rest =
      without_colour(plain, mlt_text_without_bom(record->data));
  while (rest.len)
    if (read_line(&failure, mlt_str_line(&rest)) < 0)
      return -ENOMEM;
  if (!failure.heading.len)
    return mlt_refuse(reading, "it has no \"Failure #\" line");
  if (!failure.is_closed)
    return mlt_refuse(reading, "its last traceback has no exception");

  struct mlt_traceback *traceback = mlt_traceback_create(MLT_CAUSE_EXCEPTION);
  failure.exception.len =
      MLT_MIN(failure.exception.len, (size_t)MAX_EXCEPTION_BYTES);
  bool built =
      traceback &&
      mlt_keep_text(traceback->arena, failure.exception,
                    &traceback->exception) == 0 &&
      mlt_traceback_set_origin(
          traceback, (struct mlt_stack){failure.frames.at, failure.frames.len});
  if (built) {
    traceback->id =
        mlt_hash(MLT_HASH_START, failure.heading.at, failure.heading.len);
    reading->observer->traceback(reading->observer, traceback);
  }
  mlt_traceback_release(traceback);
  return built ? 0 : -ENOMEM;
}

const struct mlt_reader mlt_reader_ray_error = {
    .name = "Ray error log",
    .purpose = MLT_PURPOSE_STATUS,
    .framing = MLT_FRAMING_DOCUMENT_END,
    .max_bytes = 1 << 20,
    .match = match,
    .read = read_error,
};
