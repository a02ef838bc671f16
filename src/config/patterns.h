/* Exact texts and /regular expressions/, as in collectd's ignore lists. */
#ifndef MLT_PATTERNS_H
#define MLT_PATTERNS_H
#include "base/containers.h"

#include <regex.h>

struct mlt_pattern {
  char *text;
  regex_t *regex; /* or NULL */
};
typedef MLT_ARRAY(struct mlt_pattern) mlt_patterns;

/* Returns 0, -ENOMEM, or -EINVAL with regcomp's complaint in `why`. */
int mlt_patterns_add(mlt_patterns *patterns, const char *text, char *why,
                     size_t why_size);
bool mlt_patterns_match(const mlt_patterns *patterns, const char *text);
void mlt_patterns_clear(mlt_patterns *patterns);
#endif
