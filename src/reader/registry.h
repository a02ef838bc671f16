/* Questions that are put to all the readers of readers.def in turn. */
#ifndef MLT_REGISTRY_H
#define MLT_REGISTRY_H
#include "reader/reader.h"

struct mlt_choice {
  enum mlt_match match;
  const struct mlt_reader *reader; /* NULL for MLT_MATCH_NO and _LATER */
  uint8_t order;                   /* its place in the order of reading */
};

struct mlt_choice mlt_choose_reader(struct mlt_entry *entry);
struct mlt_choice mlt_choose_log_reader(void);
bool mlt_is_draft_directory(const char *name);
/* As a reader's run_id_end. */
size_t mlt_run_id_end(const char *name);
#endif
