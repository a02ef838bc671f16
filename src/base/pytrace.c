#include "base/pytrace.h"

#include <errno.h>

static char *copy_cut(struct mlt_str text, size_t max_bytes) {
  text.len = MLT_MIN(text.len, max_bytes);
  return mlt_str_dup(text);
}

static void free_frame(struct mlt_pytrace_frame *frame) {
  free(frame->file);
  free(frame->function);
  free(frame->code);
}

/* The outer frames are mostly the user's, and the inner ones show the fault. */
static void drop_middle_frame(struct mlt_pytrace *trace) {
  size_t middle = trace->frames.len / 2;
  struct mlt_pytrace_frame *dropped = &trace->frames.at[middle];
  free_frame(dropped);
  trace->frames.len--;
  memmove(dropped, dropped + 1, (trace->frames.len - middle) * sizeof *dropped);
}

static int push_frame(struct mlt_pytrace *trace, struct mlt_str file, int line,
                      struct mlt_str function) {
  if (trace->frames.len == MLT_PYTRACE_MAX_FRAMES)
    drop_middle_frame(trace);
  struct mlt_pytrace_frame frame = {
      .file = copy_cut(file, MLT_PYTRACE_MAX_TEXT_BYTES),
      .function = copy_cut(function, MLT_PYTRACE_MAX_TEXT_BYTES),
      .line = line,
  };
  if (frame.file && frame.function && MLT_PUSH(trace->frames, frame))
    return 0;
  free_frame(&frame);
  return -ENOMEM;
}

static int set_code(struct mlt_pytrace *trace, struct mlt_str code) {
  struct mlt_pytrace_frame *frame = &trace->frames.at[trace->frames.len - 1];
  frame->code = copy_cut(code, MLT_PYTRACE_MAX_TEXT_BYTES);
  return frame->code ? 0 : -ENOMEM;
}

/* The line is `  File "PATH", line N, in FUNCTION`. faulthandler leaves out the
 * last comma, and a SyntaxError has no function. */
static int add_frame(struct mlt_pytrace *trace, struct mlt_str line) {
  static const char middle[] = "\", line ";
  struct mlt_str file = mlt_str_from(line, strlen(MLT_PYTRACE_FRAME));
  const char *end = memmem(file.at, file.len, middle, strlen(middle));
  if (!end)
    return 0;
  struct mlt_str rest =
      mlt_str_from(file, (size_t)(end - file.at) + strlen(middle));
  file.len = (size_t)(end - file.at);
  int64_t number = mlt_str_digits(&rest);
  if (mlt_str_starts(rest, ","))
    rest = mlt_str_from(rest, 1);
  rest = mlt_str_from(rest, mlt_str_starts(rest, " in ") ? 4 : rest.len);

  int status = push_frame(trace, file, (int)MLT_MIN(number, INT32_MAX),
                          mlt_str_trim(rest));
  trace->wants_code = status == 0;
  return status;
}

static bool is_underline(struct mlt_str line) {
  for (size_t i = 0; i < line.len; i++)
    if (line.at[i] != ' ' && line.at[i] != '^' && line.at[i] != '~')
      return false;
  return true;
}

int mlt_pytrace_add_line(struct mlt_pytrace *trace, struct mlt_str line) {
  bool wants_code = trace->wants_code;
  trace->wants_code = false;
  if (is_underline(line))
    return 1;
  if (line.at[0] != ' ')
    return 0;

  int status = 0;
  if (mlt_str_starts(line, MLT_PYTRACE_FRAME))
    status = add_frame(trace, line);
  else if (wants_code)
    status = set_code(trace, mlt_str_trim(line));
  return status < 0 ? status : 1;
}

int mlt_pytrace_set_exception(struct mlt_pytrace *trace, struct mlt_str line) {
  char *exception = copy_cut(line, MLT_PYTRACE_MAX_EXCEPTION_BYTES);
  if (!exception)
    return -ENOMEM;
  free(trace->exception);
  trace->exception = exception;
  return 0;
}

int mlt_pytrace_copy(struct mlt_pytrace *to, const struct mlt_pytrace *from) {
  *to = (struct mlt_pytrace){.is_innermost_first = from->is_innermost_first,
                             .wants_code = from->wants_code};
  int status = 0;
  if (from->exception)
    status = mlt_pytrace_set_exception(to, mlt_str(from->exception));
  for (size_t i = 0; i < from->frames.len && status == 0; i++) {
    const struct mlt_pytrace_frame *frame = &from->frames.at[i];
    status = push_frame(to, mlt_str(frame->file), frame->line,
                        mlt_str(frame->function));
    if (status == 0 && frame->code)
      status = set_code(to, mlt_str(frame->code));
  }
  if (status < 0)
    mlt_pytrace_clear(to);
  return status;
}

void mlt_pytrace_drop_frames(struct mlt_pytrace *trace) {
  for (size_t i = 0; i < trace->frames.len; i++)
    free_frame(&trace->frames.at[i]);
  trace->frames.len = 0;
  trace->wants_code = false;
}

void mlt_pytrace_clear(struct mlt_pytrace *trace) {
  mlt_pytrace_drop_frames(trace);
  free(trace->frames.at);
  free(trace->exception);
  *trace = (struct mlt_pytrace){0};
}

struct mlt_traceback *mlt_pytrace_build(const struct mlt_pytrace *trace) {
  struct mlt_stack_frame frames[MLT_PYTRACE_MAX_FRAMES];
  size_t len = trace->frames.len;
  for (size_t i = 0; i < len; i++) {
    const struct mlt_pytrace_frame *frame = &trace->frames.at[i];
    frames[trace->is_innermost_first ? len - 1 - i : i] =
        (struct mlt_stack_frame){.file = frame->file,
                                 .function = frame->function,
                                 .code = frame->code ? frame->code : "",
                                 .line = frame->line};
  }

  struct mlt_traceback *traceback = mlt_traceback_create(MLT_CAUSE_EXCEPTION);
  if (!traceback)
    return NULL;
  if (trace->exception)
    traceback->exception =
        mlt_arena_text(traceback->arena, mlt_str(trace->exception));
  if (traceback->exception &&
      mlt_traceback_set_origin(traceback, (struct mlt_stack){frames, len}))
    return traceback;
  mlt_traceback_release(traceback);
  return NULL;
}

static bool begins_name(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
}

/* A class that is defined in a function is named main.<locals>.Error. */
static bool continues_name(char c) {
  return begins_name(c) || (c >= '0' && c <= '9') || c == '.' || c == '<' ||
         c == '>';
}

struct mlt_str mlt_pytrace_exception_type(struct mlt_str line) {
  struct mlt_str none = {line.at, 0}, type = none;
  if (line.len == 0 || !begins_name(line.at[0]))
    return none;
  while (type.len < line.len && continues_name(line.at[type.len]))
    type.len++;
  struct mlt_str rest = mlt_str_from(line, type.len);
  if (mlt_str_ends(type, "."))
    return none;
  if (rest.len == 0 || mlt_str_is(rest, ":") || mlt_str_starts(rest, ": "))
    return type;
  return none;
}

struct mlt_str mlt_without_colour(char *out, struct mlt_str text) {
  size_t len = 0;
  for (size_t i = 0; i < text.len; i++) {
    unsigned char c = (unsigned char)text.at[i];
    if (c >= ' ' || c == '\t' || c == '\n' || c == '\r') {
      out[len++] = (char)c;
    } else if (mlt_str_starts(mlt_str_from(text, i), "\x1b[")) {
      /* This stops on the sequence's final letter, which is skipped too. */
      i += 2;
      while (i < text.len && text.at[i] >= '0' && text.at[i] <= '?')
        i++;
    }
  }
  return (struct mlt_str){out, len};
}
