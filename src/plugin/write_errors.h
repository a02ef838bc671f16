/* Logs when one of the plugin's own files cannot be written, once for each
 * cause, and when it can be written again. */
#ifndef MLT_WRITE_ERRORS_H
#define MLT_WRITE_ERRORS_H
#include "plugin/collectd.h"

struct mlt_write_errors {
  const char *label; /* goes before the path; may be "" */
  const char *path;
  const char *consequence;
  int last; /* the errno of the last write, or 0 */
};

static inline void mlt_write_errors_note(struct mlt_write_errors *errors,
                                         int error) {
  if (error && error != errors->last)
    MLT_LOG(LOG_WARNING, "%s\"%s\": cannot be written: %s; %s", errors->label,
            errors->path, STRERROR(error), errors->consequence);
  else if (!error && errors->last)
    MLT_LOG(LOG_NOTICE, "%s\"%s\": can be written again", errors->label,
            errors->path);
  errors->last = error;
}
#endif
