/* A traceback as the requests of tensorflow.EventListener. No I/O, no state.
 * Every string comes out as valid UTF-8, since one bad byte fails a call. */
#ifndef MLT_MESSAGE_H
#define MLT_MESSAGE_H
#include "base/traceback.h"

#define MLT_MESSAGE_WHOLE SIZE_MAX

struct mlt_message_options {
  size_t max_bytes; /* MLT_MESSAGE_WHOLE, or from mlt_message_next_limit */
  bool with_code;   /* the text of each frame's line */
  const atomic_bool *cancel; /* another thread may set it; or NULL */
};

struct mlt_message {
  uint8_t *bytes; /* the caller frees them */
  size_t len;
  bool trimmed;
};

/* The two encoders return 0, -ENOMEM, -ECANCELED, or -EMSGSIZE if even the
 * least that is worth sending exceeds max_bytes. */

/* A CallTraceback. To fit, it gives up in turn: the ends of very long strings,
 * the ops other than traceback->op_name, and the outer frames. Whatever the
 * limit, ops are left out once their stacks pass two million frames. */
int mlt_message_call(const struct mlt_traceback *traceback,
                     struct mlt_message_options options,
                     struct mlt_message *out);

/* A DebuggedSourceFiles with traceback->sources[index]. To fit, it cuts very
 * long lines, then empties those farthest from any line that a stack names,
 * then ends the file early. No line ever changes its number. */
int mlt_message_source(const struct mlt_traceback *traceback, size_t index,
                       struct mlt_message_options options,
                       struct mlt_message *out);

/* The level of trimming to try after a sink refused `refused_bytes`: the next
 * below it of ..., 16 MiB, 4 MiB, 1 MiB, ..., 1 KiB. After those, 0. */
size_t mlt_message_next_limit(size_t refused_bytes);

/* Copies at most `max_bytes` of `text` as terminated, valid UTF-8, cut between
 * characters. `out` needs MLT_MESSAGE_TEXT_SIZE(max_bytes). Returns `out`. */
#define MLT_MESSAGE_TEXT_SIZE(max_bytes) (3 * ((max_bytes) + 3) + 1)
char *mlt_message_text(char *out, const char *text, size_t max_bytes);
#endif
