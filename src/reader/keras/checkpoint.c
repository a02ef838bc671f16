/* Keras checkpoints: one file each, named by the user's own pattern. */
#include "reader/checkpoint.h"
#include "base/bytes.h"

#include <ctype.h>

static enum mlt_match match(struct mlt_entry *entry) {
  return mlt_yes_if(mlt_entry_is_file(entry) &&
                    (mlt_str_ends(entry->name, ".keras") ||
                     mlt_str_ends(entry->name, ".weights.h5")));
}

static bool is_among(struct mlt_str word, const char *const *words) {
  for (; *words; words++)
    if (word.len == strlen(*words) && !strncasecmp(word.at, *words, word.len))
      return true;
  return false;
}

/* The number that {epoch} put in the name, or 0 unless the name makes that
 * plain: the 50 of resnet50 and the 2 of fold_2 are no epochs. */
static int64_t epoch_in(const char *name) {
  static const char *const epoch_words[] = {"epoch", "ep", "e", NULL};
  static const char *const neutral_words[] = {
      "", "model", "ckpt", "checkpoint", "cp", "weights", "best", NULL};
  int64_t likely = 0;
  for (const char *at = name; *(at += strcspn(at, "0123456789"));) {
    const char *end = at, *start;
    while (end > name && strchr("-_.= ", end[-1]))
      end--;
    for (start = end; start > name && isalpha((uint8_t)start[-1]);)
      start--;
    struct mlt_str word = {start, (size_t)(end - start)}, rest = mlt_str(at);
    int64_t number = mlt_str_digits(&rest);
    bool is_decimal = rest.at[0] == '.' && isdigit((uint8_t)rest.at[1]);
    bool is_first = strcspn(name, "0123456789") == (size_t)(at - name);
    bool has_score = strchr("-_", rest.at[0]) && rest.len > 3 &&
                     isdigit((uint8_t)rest.at[1]) && rest.at[2] == '.';
    if (number > 0 && is_among(word, epoch_words))
      return number;
    if (number > 0 && is_first && !is_decimal &&
        is_among(word, neutral_words) &&
        (at[0] == '0' || number >= 10 || has_score))
      likely = number;
    at = rest.at;
  }
  return likely;
}

/* An HDF5 file is whole when it is as long as its superblock says. */
static int check_hdf5(struct mlt_reading *reading,
                      struct mlt_checkpoint_info *info) {
  struct mlt_str head;
  int status = mlt_reading_load(reading, NULL, 56, false, &head);
  if (head.len == 56 && mlt_str_starts(head, "\x89HDF")) {
    size_t end_at = head.at[8] == 0 ? 40 : head.at[8] == 1 ? 44 : 28;
    if (mlt_le64(head.at + end_at) == info->bytes)
      info->completeness = MLT_COMPLETE;
  }
  return status;
}

static int inspect(struct mlt_reading *reading,
                   const struct mlt_record *record) {
  (void)record;
  struct mlt_checkpoint_info info = mlt_checkpoint_here(reading);
  int status = mlt_str_ends(mlt_str(reading->name), ".keras")
                   ? mlt_checkpoint_check_zip(reading, &info)
                   : check_hdf5(reading, &info);
  if (status < 0)
    return status;
  int64_t epoch = epoch_in(reading->name);
  if (epoch > 0) { /* names count from 1, and event files from 0 */
    static const struct mlt_epoch_tags tags = {"epoch_", "val_", "epoch_loss"};
    info.lookup = MLT_LOOKUP_EPOCH;
    info.epoch_tags = &tags;
    info.step = info.row_step = epoch - 1;
  }
  if (strcasestr(reading->name, "best"))
    info.best.name = reading->name;
  reading->observer->checkpoints(reading->observer, &info, 1);
  return 0;
}

const struct mlt_reader mlt_reader_keras = {
    .name = "Keras checkpoint",
    .framing = MLT_FRAMING_NONE,
    .purpose = MLT_PURPOSE_CHECKPOINT,
    .match = match,
    .read = inspect,
};
