#include "reader/log/weave.h"

#include <errno.h>

/* A traceback is given up, or taken as complete, after this many stray lines.
 */
enum { MAX_STRAYS = 100 };

bool mlt_weave_names_exception(struct mlt_str line) {
  static const char *const endings[] = {"Error", "Exception", "Interrupt"};
  struct mlt_str type = mlt_pytrace_exception_type(line);
  if (mlt_str_is(type, "Error"))
    return false;
  for (size_t i = 0; i < MLT_LEN(endings); i++)
    if (mlt_str_ends(type, endings[i]))
      return true;
  return false;
}

/* True for StopIteration and socket.timeout, and false for INFO and wandb. */
static bool may_name_exception(struct mlt_str line) {
  struct mlt_str type = mlt_pytrace_exception_type(line);
  if (type.len < 2)
    return false;
  if (memchr(type.at, '.', type.len))
    return true;
  if (mlt_str_is(type, "Epoch") || mlt_str_is(type, "Warning"))
    return false;
  return type.at[0] <= 'Z' && type.at[type.len - 1] >= 'a';
}

static bool follows_level(const struct mlt_weave_line *line, size_t prefix_len,
                          const char *level) {
  return mlt_log_find(line->previous, level) ||
         mlt_log_find((struct mlt_str){line->text.at, prefix_len}, level);
}

/* Whether `text` begins with the prefix, but for the digits of a time stamp. */
static bool has_like_prefix(const struct mlt_strand *strand,
                            struct mlt_str text) {
  if (text.len < strand->prefix_len)
    return false;
  for (size_t i = 0; i < strand->prefix_len; i++) {
    char ours = strand->prefix[i], theirs = text.at[i];
    if (ours != theirs && !(mlt_is_digit(ours) && mlt_is_digit(theirs)))
      return false;
  }
  return true;
}

static bool has_same_prefix(const struct mlt_strand *strand,
                            struct mlt_str text) {
  return text.len >= strand->prefix_len &&
         memcmp(text.at, strand->prefix, strand->prefix_len) == 0;
}

/* The longest prefix wins, and then an exact one: digits may be a pid. */
static struct mlt_strand *find_strand(struct mlt_weave *weave,
                                      const struct mlt_weave_line *line) {
  struct mlt_strand *best = NULL;
  size_t best_score = 0;
  for (size_t i = 0; i < weave->strands.len; i++) {
    struct mlt_strand *strand = &weave->strands.at[i];
    if (strand->label != line->label || !has_like_prefix(strand, line->text))
      continue;
    size_t score = 2 * strand->prefix_len + has_same_prefix(strand, line->text);
    if (!best || score >= best_score) {
      best = strand;
      best_score = score;
    }
  }
  return best;
}

/* A heading may be glued to a bar or a message, and so lack the prefix and the
 * labels of its frames. This finds one that still waits for its first frame. */
static struct mlt_strand *find_bare_heading(struct mlt_weave *weave,
                                            int label) {
  struct mlt_strand *found = NULL;
  for (size_t i = 0; i < weave->strands.len; i++) {
    struct mlt_strand *strand = &weave->strands.at[i];
    if (strand->state != MLT_STRAND_OPEN || strand->trace.frames.len)
      continue;
    if (strand->label == label)
      return strand;
    if (strand->label < 0)
      found = strand;
  }
  return found;
}

static void remove_strand(struct mlt_weave *weave, struct mlt_strand *strand) {
  mlt_pytrace_clear(&strand->trace);
  weave->strands.len--;
  size_t after = weave->strands.len - (size_t)(strand - weave->strands.at);
  memmove(strand, strand + 1, after * sizeof *strand);
}

static void set_prefix(struct mlt_strand *strand,
                       const struct mlt_weave_line *line, size_t len) {
  strand->prefix_len = len <= sizeof strand->prefix ? len : 0;
  memcpy(strand->prefix, line->text.at, strand->prefix_len);
  strand->label = line->label;
  if (strand->rank < 0)
    strand->rank = line->label;
}

/* The newest finished one goes, since the oldest may be the cause, and its
 * chain may go on. */
static bool make_room(struct mlt_weave *weave) {
  if (weave->strands.len < MLT_WEAVE_MAX_STRANDS)
    return true;
  for (size_t i = weave->strands.len; i-- > 0;) {
    if (weave->strands.at[i].state == MLT_STRAND_CLOSED) {
      remove_strand(weave, &weave->strands.at[i]);
      return true;
    }
  }
  return false;
}

/* Leaves `*opened` NULL if too many are being followed. */
static int open_strand(struct mlt_weave *weave,
                       const struct mlt_weave_line *line, size_t prefix_len,
                       struct mlt_strand **opened) {
  *opened = NULL;
  if (!make_room(weave))
    return 0;
  struct mlt_strand strand = {
      .offset = line->offset,
      .number = ++weave->chains,
      .rank = -1,
      .is_harmless = line->follows_harmless,
      .is_logged = follows_level(line, prefix_len, "ERROR"),
      .is_warned = follows_level(line, prefix_len, "WARNING"),
  };
  set_prefix(&strand, line, prefix_len);
  if (!MLT_PUSH(weave->strands, strand))
    return -ENOMEM;
  *opened = &weave->strands.at[weave->strands.len - 1];
  return 0;
}

static void mark_own_line(struct mlt_strand *strand) {
  strand->was_last = true;
  strand->strays = 0;
}

static int add_heading(struct mlt_weave *weave, struct mlt_strand *strand,
                       const struct mlt_weave_line *line, size_t at) {
  bool is_same_writer =
      strand && strand->prefix_len == at && has_same_prefix(strand, line->text);
  /* A DataLoader's worker: its frames go on from those of the main loop. */
  bool is_worker =
      strand && mlt_str_ends((struct mlt_str){line->text.at, at}, "Original ");
  /* Ranks with no labels cannot be told apart, so they share a strand. */
  bool is_shared =
      is_same_writer && strand->state == MLT_STRAND_OPEN && strand->has_heading;

  if (strand && strand->state == MLT_STRAND_CHAINED) {
    mlt_pytrace_clear(&strand->trace);
  } else if (!is_worker && !is_shared) {
    if (is_same_writer)
      remove_strand(weave, strand);
    if (open_strand(weave, line, at, &strand) < 0)
      return -ENOMEM;
  }
  if (strand) {
    strand->state = MLT_STRAND_OPEN;
    strand->has_heading = true;
    mark_own_line(strand);
  }
  return MLT_WEAVE_HEADING;
}

static int add_frame(struct mlt_weave *weave, struct mlt_strand *strand,
                     const struct mlt_weave_line *line, size_t at) {
  bool is_open = strand && strand->state == MLT_STRAND_OPEN;
  if (!is_open || strand->prefix_len != at) {
    struct mlt_strand *heading = find_bare_heading(weave, line->label);
    if (heading) {
      strand = heading;
      set_prefix(strand, line, at);
    } else if (!is_open && open_strand(weave, line, at, &strand) < 0) {
      return -ENOMEM;
    }
  }
  if (!strand)
    return MLT_WEAVE_PART;
  mark_own_line(strand);
  if (mlt_pytrace_add_line(&strand->trace, mlt_str_from(line->text, at)) < 0)
    return -ENOMEM;
  return MLT_WEAVE_PART;
}

/* Ranks that raise at once print "KeyErrorKeyError: : 11". This keeps the last
 * of the names. */
static struct mlt_str without_repeated_type(struct mlt_str text) {
  struct mlt_str type = mlt_pytrace_exception_type(text);
  for (size_t len = strlen("Error"); 2 * len <= type.len; len++)
    if (type.len % len == 0 &&
        memcmp(type.at, type.at + len, type.len - len) == 0)
      return mlt_str_from(text, type.len - len);
  return text;
}

static int close_strand(struct mlt_strand *strand, struct mlt_str exception) {
  strand->state = MLT_STRAND_CLOSED;
  mark_own_line(strand);
  if (strand->trace.frames.len) {
    struct mlt_str outermost = mlt_str(strand->trace.frames.at[0].function);
    strand->is_uncaught = mlt_str_is(outermost, "<module>") ||
                          mlt_str_is(outermost, "_run_module_as_main");
  }
  if (strand->is_warned && !strand->is_uncaught)
    strand->is_logged = true;
  exception = without_repeated_type(mlt_str_trim(exception));
  if (mlt_pytrace_set_exception(&strand->trace, exception) < 0)
    return -ENOMEM;
  return MLT_WEAVE_EXCEPTION;
}

static bool is_exception_of(const struct mlt_strand *strand,
                            struct mlt_str text, bool is_step) {
  if (strand->state != MLT_STRAND_OPEN)
    return false;
  if (mlt_weave_names_exception(text))
    return true;
  return strand->has_heading && strand->was_last && !is_step &&
         may_name_exception(text);
}

static bool announces_another(struct mlt_strand *strand, struct mlt_str text) {
  /* torch.multiprocessing.spawn quotes the traceback of its child. */
  if (mlt_str_starts(text, "-- Process ")) {
    strand->rank = mlt_log_rank_after(text, "-- Process ");
    return true;
  }
  return mlt_str_starts(text, "The above exception was the direct cause") ||
         mlt_str_starts(text, "During handling of the above exception");
}

static int add_other_line(struct mlt_strand *strand, struct mlt_str text) {
  if (strand->state != MLT_STRAND_OPEN) {
    if (!announces_another(strand, text))
      return MLT_WEAVE_STRAY;
    strand->state = MLT_STRAND_CHAINED;
    mark_own_line(strand);
    return MLT_WEAVE_PART;
  }

  /* The rich library draws a box around the frames. */
  if (mlt_str_starts(text, "│") || mlt_str_starts(text, "╰")) {
    mark_own_line(strand);
    return MLT_WEAVE_PART;
  }
  /* Only the line right after a frame is source code. Others that are indented
   * may be anyone's output. */
  bool is_code = strand->trace.wants_code && mlt_str_starts(text, "    ");
  if (!is_code)
    strand->trace.wants_code = false;
  int is_indented = mlt_pytrace_add_line(&strand->trace, text);
  if (is_indented < 0)
    return -ENOMEM;
  if (!is_indented)
    strand->was_last = false;
  return is_code ? MLT_WEAVE_PART : MLT_WEAVE_STRAY;
}

static void count_stray(struct mlt_weave *weave) {
  for (size_t i = weave->strands.len; i-- > 0;)
    if (++weave->strands.at[i].strays > MAX_STRAYS)
      remove_strand(weave, &weave->strands.at[i]);
  if (weave->strands.len == 0)
    mlt_weave_clear(weave);
}

/* A traceback that is quoted on one line, with its line ends escaped, is only
 * some program's data. */
static const char *find_heading(struct mlt_str text) {
  if (mlt_str_starts(mlt_log_after(text, MLT_PYTRACE_HEADING), ":\\"))
    return NULL;
  return mlt_log_find(text, MLT_PYTRACE_HEADING);
}

int mlt_weave_add(struct mlt_weave *weave, const struct mlt_weave_line *line,
                  const struct mlt_strand **closed) {
  struct mlt_str text = line->text, own = text;
  struct mlt_strand *strand = find_strand(weave, line);
  if (strand)
    own = mlt_str_from(text, strand->prefix_len);
  if (strand && is_exception_of(strand, own, line->is_step)) {
    *closed = strand;
    return close_strand(strand, own);
  }

  const char *heading = find_heading(text);
  if (heading)
    return add_heading(weave, strand, line, (size_t)(heading - text.at));
  const char *frame = mlt_log_find(text, MLT_PYTRACE_FRAME);
  if (frame)
    return add_frame(weave, strand, line, (size_t)(frame - text.at));

  /* A heading with no frames may have had another prefix than its exception. */
  if (!strand && mlt_weave_names_exception(text)) {
    strand = find_bare_heading(weave, line->label);
    *closed = strand;
    if (strand)
      return close_strand(strand, text);
  }
  int result = strand ? add_other_line(strand, own) : MLT_WEAVE_STRAY;
  if (result == MLT_WEAVE_STRAY)
    count_stray(weave);
  return result;
}

int mlt_weave_copy(struct mlt_weave *to, const struct mlt_weave *from) {
  *to = (struct mlt_weave){.chains = from->chains};
  if (!MLT_RESERVE(to->strands, from->strands.len))
    return -ENOMEM;
  for (size_t i = 0; i < from->strands.len; i++) {
    struct mlt_strand *strand = &to->strands.at[to->strands.len++];
    *strand = from->strands.at[i];
    if (mlt_pytrace_copy(&strand->trace, &from->strands.at[i].trace) < 0)
      return -ENOMEM;
  }
  return 0;
}

void mlt_weave_clear(struct mlt_weave *weave) {
  for (size_t i = 0; i < weave->strands.len; i++)
    mlt_pytrace_clear(&weave->strands.at[i].trace);
  free(weave->strands.at);
  *weave = (struct mlt_weave){.chains = weave->chains};
}
