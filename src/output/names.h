/* Series names: at most 60 bytes of [A-Za-z0-9_-], which every writer keeps.
 * A name depends on its text and the configuration alone. */
#ifndef MLT_NAMES_H
#define MLT_NAMES_H
#include "config/directory.h"

/* Writes prefix, the name of `text`, and suffix. The name gets the room that
 * the prefix and `reserved` bytes for the suffix leave. Returns `out`. */
char *mlt_name_between(char out[MLT_NAME_SIZE], const char *prefix,
                       struct mlt_str text, size_t reserved,
                       const char *suffix);

static inline char *mlt_name(char out[MLT_NAME_SIZE], struct mlt_str text) {
  return mlt_name_between(out, "", text, 0, "");
}

/* The plugin instance of the run at `path` below the root. */
void mlt_run_name(char out[MLT_NAME_SIZE], const struct mlt_config *config,
                  const char *path);
/* The plugin instance of the Directory's own health and alert. */
void mlt_directory_name(char out[MLT_NAME_SIZE],
                        const struct mlt_config *config);
#endif
