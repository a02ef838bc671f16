/* Finds the files that only repeat another, so that no point is doubled. */
#include "engine/private.h"

static bool supersedes(const struct mlt_file *file,
                       const struct mlt_file *copy) {
  const struct mlt_input *input = file->cursor->stream.input;
  if (file->reader->supersedes != copy->reader || !input)
    return false;
  /* The original is made first, and is empty until its first row. */
  return mlt_input_is_recognised(input) || file->file_stat.size == 0;
}

const struct mlt_file *mlt_original_of(const struct mlt_file *copy) {
  const struct mlt_dir *dir = copy->dir;
  if (!dir->has_original)
    return NULL;
  for (size_t i = 0; i < dir->files.len; i++)
    if (supersedes(dir->files.at[i], copy))
      return dir->files.at[i];
  return NULL;
}
