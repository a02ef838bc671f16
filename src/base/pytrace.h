/* Collects one Python traceback from its printed lines. The caller removes
 * colour and prefixes, and decides where a traceback begins and which line is
 * its exception, since every program that wraps Python does those its way. */
#ifndef MLT_PYTRACE_H
#define MLT_PYTRACE_H
#include "base/containers.h"
#include "base/traceback.h"

/* A deeper stack loses frames from its middle. Longer texts are cut. */
enum {
  MLT_PYTRACE_MAX_FRAMES = 200,
  MLT_PYTRACE_MAX_TEXT_BYTES = 512,
  MLT_PYTRACE_MAX_EXCEPTION_BYTES = 4096,
};

#define MLT_PYTRACE_HEADING "Traceback (most recent call last)"
#define MLT_PYTRACE_FRAME "  File \""

struct mlt_pytrace_frame {
  char *file, *function;
  char *code; /* NULL if it was not printed */
  int line;
};

/* All zeros is empty. */
struct mlt_pytrace {
  MLT_ARRAY(struct mlt_pytrace_frame) frames; /* as printed */
  char *exception;                            /* NULL until it is set */
  bool is_innermost_first;                    /* as faulthandler prints */
  bool wants_code;
};

/* Takes a frame, its source line or the marks under that. Returns 1 if the line
 * is indented or empty, as those are; 0 if it is not; or -ENOMEM. */
int mlt_pytrace_add_line(struct mlt_pytrace *trace, struct mlt_str line);
/* These return 0, or -ENOMEM. A copy that failed is left empty. */
int mlt_pytrace_set_exception(struct mlt_pytrace *trace, struct mlt_str line);
int mlt_pytrace_copy(struct mlt_pytrace *to, const struct mlt_pytrace *from);
void mlt_pytrace_drop_frames(struct mlt_pytrace *trace);
/* Frees what it holds, and leaves it empty. */
void mlt_pytrace_clear(struct mlt_pytrace *trace);

/* Returns a traceback with one holder and no id yet, or NULL. */
struct mlt_traceback *mlt_pytrace_build(const struct mlt_pytrace *trace);

/* The dotted name that begins a line of the form "Type" or "Type: message".
 * Empty if the line has another form. */
struct mlt_str mlt_pytrace_exception_type(struct mlt_str line);

/* Copies `text` without a terminal's escape sequences, and without control
 * codes other than tab and line ends. `out` needs text.len bytes. */
struct mlt_str mlt_without_colour(char *out, struct mlt_str text);
#endif
