/* A line in the log about one server. */
#ifndef MLT_RELAY_LOG_LINE_H
#define MLT_RELAY_LOG_LINE_H
#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>

/* Writes `KIND "NAME": ` and then the formatted text. */
enum { MLT_RELAY_LINE_SIZE = 768 };
static inline void mlt_relay_line(char line[MLT_RELAY_LINE_SIZE],
                                  const char *kind, const char *name,
                                  const char *format, va_list arguments) {
  char shown[128];
  int used = snprintf(line, MLT_RELAY_LINE_SIZE, "%s \"%s\": ", kind,
                      mlt_text_printable(shown, sizeof shown, mlt_str(name)));
  vsnprintf(line + used, MLT_RELAY_LINE_SIZE - (size_t)used, format, arguments);
}
#endif
