/* Picks whole tracebacks out of a log in which they carry prefixes, and are
 * woven with each other and with other output. */
#ifndef MLT_LOG_WEAVE_H
#define MLT_LOG_WEAVE_H
#include "base/pytrace.h"
#include "reader/log/line.h"

/* While this many are unfinished, further ones are not followed. */
enum { MLT_WEAVE_MAX_STRANDS = 8, MLT_WEAVE_MAX_PREFIX_BYTES = 160 };

enum mlt_strand_state {
  MLT_STRAND_OPEN,    /* its exception has not come yet */
  MLT_STRAND_CLOSED,  /* more of the message may follow */
  MLT_STRAND_CHAINED, /* another traceback is announced, and will replace it */
};

/* The traceback that one process is printing. */
struct mlt_strand {
  struct mlt_pytrace trace;
  enum mlt_strand_state state;
  uint64_t offset;   /* of the first line of its chain */
  uint64_t number;   /* of its chain, from 1 */
  int label;         /* the rank in the labels of its lines, or -1 */
  int rank;          /* the same, unless its text names another */
  bool has_heading;  /* without one, it may be a mere stack */
  bool is_harmless;  /* of a thread or a destructor */
  bool is_logged;    /* it follows a message of the logging module */
  bool is_warned;    /* likewise, but that may be chance */
  bool is_uncaught;  /* it begins at the top of the program */
  bool was_last;     /* no stray line has come since its last one */
  unsigned strays;   /* lines of no traceback since its last one */
  size_t prefix_len; /* what is between the labels and Python's own text */
  char prefix[MLT_WEAVE_MAX_PREFIX_BYTES];
};

/* All zeros is empty. */
struct mlt_weave {
  MLT_ARRAY(struct mlt_strand) strands;
  uint64_t chains;
};

/* One rank's part of a line. */
struct mlt_weave_line {
  struct mlt_str text; /* without its labels */
  uint64_t offset;
  int label;
  struct mlt_str previous; /* the start of the line before it */
  bool is_step;
  bool follows_harmless; /* such as "Exception in thread" */
};

enum mlt_weave_result {
  MLT_WEAVE_STRAY,     /* the line is no part of a traceback */
  MLT_WEAVE_HEADING,   /* it begins one */
  MLT_WEAVE_PART,      /* it is within one */
  MLT_WEAVE_EXCEPTION, /* it completes `*closed`, valid until the next call */
};

/* Returns one of those, or -ENOMEM. */
int mlt_weave_add(struct mlt_weave *weave, const struct mlt_weave_line *line,
                  const struct mlt_strand **closed);
/* Returns 0 or -ENOMEM. `to` must be cleared in either case. */
int mlt_weave_copy(struct mlt_weave *to, const struct mlt_weave *from);
void mlt_weave_clear(struct mlt_weave *weave);

/* Whether the line begins with a name that only an exception would have. */
bool mlt_weave_names_exception(struct mlt_str line);
#endif
