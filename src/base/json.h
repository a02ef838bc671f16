/* Walks JSON as Python writes it: yajl, plus bare NaN and Infinity, numbers of
 * any size, and a cap on depth. No tree is built. */
#ifndef MLT_JSON_H
#define MLT_JSON_H
#include "base/number.h"

enum { MLT_JSON_MAX_DEPTH = 64, MLT_JSON_MAX_PATH = 4096 };

enum mlt_json_type {
  MLT_JSON_NUMBER,
  MLT_JSON_BOOLEAN, /* its text is "1" or "0" */
  MLT_JSON_STRING,
  MLT_JSON_NULL,
  MLT_JSON_OBJECT,
  MLT_JSON_ARRAY,
  MLT_JSON_END, /* of the object or array with this path */
};

/* Its text lasts until the visitor returns. */
struct mlt_json_item {
  enum mlt_json_type type;
  struct mlt_str path; /* keys joined by "/", with "[]" for an element */
  struct mlt_str text;
  size_t depth; /* 0 for the document itself */
  size_t index; /* of an element in its array */
};

/* A visitor returns 0 to go on, this to pass over an object or array, or a
 * negative errno to end the walk. */
enum { MLT_JSON_SKIP = 1 };
typedef int mlt_json_visitor(void *context, const struct mlt_json_item *item);

/* Returns 0, the visitor's error, -ENOMEM, or -EBADMSG with the cause in `why`.
 * With `several`, the text may hold any number of documents. */
enum { MLT_WHY_SIZE = 200 };
int mlt_json_walk(struct mlt_str text, bool several, mlt_json_visitor *visit,
                  void *context, char why[MLT_WHY_SIZE]);

/* The value of a number or boolean; NaN for anything else. */
double mlt_json_number(const struct mlt_json_item *item);
/* False, with `out` untouched, unless it is a whole number that fits. */
bool mlt_json_integer(const struct mlt_json_item *item, int64_t *out);

static inline bool mlt_json_is(const struct mlt_json_item *item,
                               enum mlt_json_type type, const char *path) {
  return item->type == type && mlt_str_is(item->path, path);
}
#endif
