/* Keras checkpoints: one file each, or an index and its shards, named by the
 * user's own pattern. */
#include "reader/checkpoint.h"
#include "base/bytes.h"
#include "reader/names.h"

#include <ctype.h>
#include <fnmatch.h>
#include <math.h>
#include <stdio.h>

#define FIRST_SHARD "_00000.weights.h5"
#define INDEX ".weights.json"
enum { SUPERBLOCK_BYTES = 56, ROOT_GROUP_BYTES = 64 << 10 };

/* For what is named like a shard, gives the name or path with another ending in
 * place of the shard's own. */
static bool with_ending(char out[PATH_MAX], const char *shard,
                        const char *ending) {
  if (fnmatch("*_[0-9][0-9][0-9][0-9][0-9].weights.h5", shard, 0) != 0)
    return false;
  int len = (int)(strlen(shard) - strlen(FIRST_SHARD));
  return snprintf(out, PATH_MAX, "%.*s%s", len, shard, ending) < PATH_MAX;
}

/* Data sets are HDF5 files too. A model's first group has one of these names,
 * which may not reach the disk until the file is closed. */
static enum mlt_match match_hdf5(struct mlt_entry *entry) {
  struct mlt_str head = mlt_entry_long_head(entry, ROOT_GROUP_BYTES);
  if (mlt_head_has_any(
          head, MLT_WORDS("model_weights", "layer_names", "keras_version")))
    return MLT_MATCH_YES;
  bool is_likely =
      mlt_name_has_any(entry->name.at, MLT_WORDS("ckpt", "checkpoint", "model",
                                                 "weights", "epoch", "best"));
  if (entry->sibling_count <= MLT_CROWD &&
      (is_likely || head.len < MLT_HEAD_BYTES / 4))
    return MLT_MATCH_LATER;
  return MLT_MATCH_NO;
}

static enum mlt_match match(struct mlt_entry *entry) {
  char index[PATH_MAX];
  if (!mlt_entry_is_file(entry))
    return MLT_MATCH_NO;
  if (mlt_str_ends(entry->name, ".keras"))
    return MLT_MATCH_YES;
  if (!mlt_name_ends_in_any(entry->name, MLT_WORDS(".h5", ".hdf5")))
    return MLT_MATCH_NO;
  if (with_ending(index, entry->name.at, INDEX) &&
      mlt_entry_has_sibling(entry, index)) {
    entry->why_left = "part of a checkpoint";
    return MLT_MATCH_NO;
  }
  if (mlt_str_ends(entry->name, ".weights.h5"))
    return MLT_MATCH_YES;
  return entry->type == MLT_REGULAR ? match_hdf5(entry) : MLT_MATCH_NO;
}

/* The letters before `digits` in `name`, whatever separators lie between. */
static struct mlt_str word_before(const char *name, const char *digits) {
  const char *end = digits;
  while (end > name && strchr("-_.= ", end[-1]))
    end--;
  const char *start = end;
  while (start > name && isalpha((uint8_t)start[-1]))
    start--;
  return (struct mlt_str){start, (size_t)(end - start)};
}

/* For a first number that no word names: model_03, model_12 and model_3-0.52
 * look like epochs, but model_3 and model_12.5 do not. */
static bool looks_like_epoch(const char *digits, int64_t number,
                             struct mlt_str after) {
  bool is_decimal = after.at[0] == '.' && isdigit((uint8_t)after.at[1]);
  bool has_score = strchr("-_", after.at[0]) && after.len > 3 &&
                   isdigit((uint8_t)after.at[1]) && after.at[2] == '.';
  return !is_decimal && (digits[0] == '0' || number >= 10 || has_score);
}

/* The number that {epoch} put in the name, or 0 unless the name makes that
 * plain: the 50 of resnet50 and the 2 of fold_2 are no epochs. */
static int64_t epoch_in(const char *name) {
  static const char *const epoch_words[] = {"epoch", "ep", "e", NULL};
  static const char *const neutral_words[] = {
      "", "model", "ckpt", "checkpoint", "cp", "weights", "best", NULL};
  int64_t likely = 0;
  const char *first = strpbrk(name, "0123456789");
  for (const char *digits = first; digits;) {
    struct mlt_str word = word_before(name, digits), after = mlt_str(digits);
    int64_t number = mlt_str_digits(&after);
    if (number > 0 && mlt_name_is_any(word, epoch_words))
      return number;
    if (number > 0 && digits == first && mlt_name_is_any(word, neutral_words) &&
        looks_like_epoch(digits, number, after))
      likely = number;
    digits = strpbrk(after.at, "0123456789");
  }
  return likely;
}

/* An HDF5 file is whole when it is as long as its superblock says. */
static bool is_whole_hdf5(struct mlt_str head, uint64_t size) {
  if (head.len < SUPERBLOCK_BYTES || !mlt_str_starts(head, "\x89HDF"))
    return false;
  char version = head.at[8];
  size_t end_at = 28;
  if (version == 0)
    end_at = 40;
  else if (version == 1)
    end_at = 44;
  return mlt_le64(head.at + end_at) == size;
}

static bool has_sibling(struct mlt_reading *reading, const char *ending) {
  char path[PATH_MAX];
  struct mlt_file_stat file_stat;
  return with_ending(path, reading->path, ending) &&
         mlt_root_stat(reading->root, path, &file_stat) == 0;
}

static int check_hdf5(struct mlt_reading *reading,
                      struct mlt_checkpoint_info *info) {
  struct mlt_str head;
  int status = mlt_reading_load(reading, NULL, SUPERBLOCK_BYTES, false, &head);
  if (!is_whole_hdf5(head, info->bytes))
    return status;
  /* If it is a shard, its index comes last. */
  info->completeness =
      has_sibling(reading, FIRST_SHARD) ? MLT_COMPLETE_IF_QUIET : MLT_COMPLETE;
  return 0;
}

static void observe(struct mlt_reading *reading,
                    struct mlt_checkpoint_info info) {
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
}

static int inspect(struct mlt_reading *reading,
                   const struct mlt_record *record) {
  (void)record;
  if (has_sibling(reading, INDEX)) {
    reading->observer->checkpoints(reading->observer, NULL, 0);
    return 0;
  }
  struct mlt_checkpoint_info info = mlt_checkpoint_here(reading);
  int status = mlt_str_ends(mlt_str(reading->name), ".keras")
                   ? mlt_checkpoint_check_zip(reading, &info)
                   : check_hdf5(reading, &info);
  if (status == 0)
    observe(reading, info);
  return status;
}

static enum mlt_match match_index(struct mlt_entry *entry) {
  char shard[PATH_MAX];
  if (entry->type != MLT_REGULAR || !mlt_str_ends(entry->name, INDEX))
    return MLT_MATCH_NO;
  snprintf(shard, sizeof shard, "%.*s" FIRST_SHARD,
           (int)(entry->name.len - strlen(INDEX)), entry->name.at);
  return mlt_yes_if(mlt_entry_has_sibling(entry, shard));
}

static int add_shard(struct mlt_reading *reading, const char *name,
                     struct mlt_checkpoint_info *info) {
  const char *path;
  struct mlt_str head = mlt_str("");
  int status = mlt_reading_path_beside(reading, mlt_str(name), &path);
  if (status == 0)
    status = mlt_reading_load_path(reading, path, SUPERBLOCK_BYTES, &head);
  if (!is_whole_hdf5(head, reading->loaded.size))
    info->completeness = MLT_PARTIAL;
  if (status < 0)
    return status == -ENOENT ? 0 : status;
  info->bytes += reading->loaded.size;
  info->time = fmax(info->time, reading->loaded.modified);
  return 0;
}

static int inspect_index(struct mlt_reading *reading,
                         const struct mlt_record *record) {
  struct mlt_checkpoint_info info = mlt_checkpoint_here(reading);
  mlt_shard_names shards;
  int status = mlt_read_shard_index(reading, record->data, &shards);
  info.completeness = MLT_COMPLETE;
  for (size_t i = 0; status == 0 && i < shards.len; i++)
    status = add_shard(reading, shards.at[i], &info);
  if (status == 0)
    observe(reading, info);
  return status;
}

const struct mlt_reader mlt_reader_keras_sharded = {
    .name = "Keras sharded weights",
    .framing = MLT_FRAMING_DOCUMENT,
    .purpose = MLT_PURPOSE_CHECKPOINT,
    .max_bytes = 16 << 20,
    .match = match_index,
    .read = inspect_index,
};

const struct mlt_reader mlt_reader_keras = {
    .name = "Keras checkpoint",
    .framing = MLT_FRAMING_NONE,
    .purpose = MLT_PURPOSE_CHECKPOINT,
    .match = match,
    .read = inspect,
};
