/* Lists the strings and integers in a Python pickle, in order. It builds no
 * object and runs nothing. A dictionary's key is followed by its value. */
#ifndef MLT_PICKLE_H
#define MLT_PICKLE_H
#include "base/arena.h"
#include "base/containers.h"

struct mlt_pickle_token {
  enum { MLT_PICKLE_OTHER, MLT_PICKLE_STRING, MLT_PICKLE_INTEGER } type;
  struct mlt_str text; /* empty unless a string */
  int64_t integer;
  uint8_t opcode;
};

/* Set `arena` and `rest`, and leave the others zero. With no arena, a string
 * that is repeated is listed only the first time. */
struct mlt_pickle {
  struct mlt_arena *arena;
  struct mlt_str rest;
  struct mlt_pickle_token token, previous;
  MLT_ARRAY(struct mlt_str) memo;
  bool has_ended, lacks_memory; /* why there was no next token */
};

/* Moves to the next token. False at the end, or at anything unknown. */
bool mlt_pickle_next(struct mlt_pickle *pickle);

/* True if the token has this type and follows the string `key`. */
static inline bool mlt_pickle_is(const struct mlt_pickle *pickle,
                                 const char *key, unsigned type) {
  return pickle->token.type == type && mlt_str_is(pickle->previous.text, key);
}
#endif
