#include "reader/reader.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

int mlt_refuse(struct mlt_reading *reading, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(reading->why, sizeof reading->why, format, arguments);
  va_end(arguments);
  return -EBADMSG;
}

int mlt_walk_document(struct mlt_reading *reading, struct mlt_str text,
                      mlt_json_visitor *visit, void *context) {
  if (mlt_text_is_utf16(text))
    return mlt_refuse(reading, "it is UTF-16; save it as UTF-8");
  return mlt_json_walk(mlt_text_without_bom(text), false, visit, context,
                       reading->why);
}
