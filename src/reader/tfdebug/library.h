/* Which of a debugger dump's source files are TensorFlow's own. */
#ifndef MLT_TFDEBUG_LIBRARY_H
#define MLT_TFDEBUG_LIBRARY_H
#include "base/text.h"

/* The package's directory, if this file's path gives it away; else nothing. */
struct mlt_str mlt_debug_library_in(struct mlt_str path);
/* `library` is what mlt_debug_library_in gave, or NULL. */
bool mlt_debug_is_library_file(const char *library, const char *path);
#endif
