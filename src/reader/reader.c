#include "reader/reader.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

/* In the order of reading. Checkpoints come before metrics, so that the join
 * knows which steps to keep. */
static const struct mlt_reader *const formats[] = {
    &mlt_reader_ray_checkpoint,
    &mlt_reader_ray_train,
    &mlt_reader_tf_checkpoints,
    &mlt_reader_keras,
    &mlt_reader_lightning_checkpoint,
    &mlt_reader_hf_checkpoint,
    &mlt_reader_hf_state,
    &mlt_reader_snapshot,
    &mlt_reader_ray_result,
    &mlt_reader_ray_error,
    &mlt_reader_lightning_csv,
    &mlt_reader_events,
    &mlt_reader_debug,
    &mlt_reader_ray_experiment,
};

const struct mlt_reader *mlt_reader_of(const char *name,
                                       enum mlt_file_type type, int *order) {
  /* rsync and others copy to a hidden name first. */
  if (name[0] == '.')
    return NULL;
  for (size_t i = 0; i < MLT_LEN(formats); i++) {
    if (formats[i]->matches(mlt_str(name), type)) {
      *order = (int)i;
      return formats[i];
    }
  }
  return NULL;
}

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
