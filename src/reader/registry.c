#include "reader/registry.h"

#include <fnmatch.h>

static const struct mlt_reader *const readers[] = {
#define MLT_READER(name) &mlt_reader_##name,
#include "reader/readers.def"
#undef MLT_READER
};

struct mlt_choice mlt_choose_reader(struct mlt_entry *entry) {
  struct mlt_choice choice = {MLT_MATCH_NO, NULL, 0};
  /* rsync and others copy to a hidden name first. */
  if (entry->name.at[0] == '.')
    return choice;
  for (size_t i = 0; i < MLT_LEN(readers); i++) {
    if (entry->is_in_checkpoint && !readers[i]->is_found_in_checkpoints)
      continue;
    if (readers[i] == &mlt_reader_log && choice.match == MLT_MATCH_LATER)
      continue; /* a file keeps its reader, so it waits for the better one */
    enum mlt_match match = readers[i]->match(entry);
    if (match == MLT_MATCH_WAIT) {
      choice.match = MLT_MATCH_LATER;
      break;
    }
    if (match == MLT_MATCH_LATER)
      choice.match = match;
    else if (match != MLT_MATCH_NO)
      return (struct mlt_choice){match, readers[i], (uint8_t)i};
  }
  return choice;
}

struct mlt_choice mlt_choose_log_reader(void) {
  uint8_t order = 0;
  while (readers[order] != &mlt_reader_log)
    order++;
  return (struct mlt_choice){MLT_MATCH_YES, &mlt_reader_log, order};
}

bool mlt_is_draft_directory(const char *name) {
  for (size_t i = 0; i < MLT_LEN(readers); i++) {
    const char *const *patterns = readers[i]->draft_directories;
    for (size_t k = 0; patterns && patterns[k]; k++)
      if (name[0] == patterns[k][0] && fnmatch(patterns[k], name, 0) == 0)
        return true;
  }
  return false;
}

size_t mlt_run_id_end(const char *name) {
  for (size_t i = 0; i < MLT_LEN(readers); i++) {
    size_t end = readers[i]->run_id_end ? readers[i]->run_id_end(name) : 0;
    if (end)
      return end;
  }
  return 0;
}
