#include "reader/log/words.h"

#include "base/bytes.h"

bool mlt_log_mentions_loss(struct mlt_str text) {
  const uint64_t ones = UINT64_MAX / 0xFF;
  size_t at = 0;
  /* Pass over eight places at a time while none of them has "l?s". */
  for (; at + 10 <= text.len; at += 8) {
    uint64_t differs =
        ((mlt_le64(text.at + at) | ones * 0x20) ^ ones * 'l') |
        ((mlt_le64(text.at + at + 2) | ones * 0x20) ^ ones * 's');
    if ((differs - ones) & ~differs & ones * 0x80)
      break;
  }
  for (; at + 4 <= text.len; at++)
    if ((mlt_le32(text.at + at) | 0x20202020) == mlt_le32("loss"))
      return true;
  return false;
}

bool mlt_word_is_other_work(struct mlt_str word) {
  return mlt_word_is(word, "val") || mlt_word_starts(word, "valid") ||
         mlt_word_starts(word, "eval") || mlt_word_is(word, "test") ||
         mlt_word_is(word, "testing") || mlt_word_starts(word, "predict") ||
         mlt_word_is(word, "sanity") || mlt_word_starts(word, "download") ||
         mlt_word_is(word, "loading") || mlt_word_is(word, "loaded") ||
         mlt_word_starts(word, "resum") || mlt_word_starts(word, "restor") ||
         mlt_word_is(word, "saving") || mlt_word_is(word, "saved") ||
         mlt_word_is(word, "best") || mlt_word_is(word, "namespace") ||
         mlt_word_is(word, "packet");
}

enum mlt_loss_kind mlt_loss_kind_of(struct mlt_str name) {
  if (mlt_word_is(name, "loss"))
    return MLT_TRAINING_LOSS;
  if (!mlt_log_mentions_loss(name))
    return MLT_NO_LOSS;
  enum mlt_loss_kind kind = MLT_NO_LOSS;
  bool is_other = false;
  while (name.len) {
    struct mlt_str part = mlt_take_letters(&name);
    if (mlt_word_ends(part, "loss"))
      kind = MLT_TRAINING_LOSS;
    else if (mlt_word_starts(part, "scal") || mlt_word_starts(part, "weight") ||
             mlt_word_starts(part, "coef") || mlt_word_is(part, "factor"))
      return MLT_NO_LOSS;
    else if (mlt_word_is_other_work(part))
      is_other = true;
  }
  return kind == MLT_TRAINING_LOSS && is_other ? MLT_OTHER_LOSS : kind;
}

enum mlt_step_priority mlt_step_priority_of(struct mlt_str name,
                                            struct mlt_str word) {
  if (mlt_word_is(word, "step") || mlt_word_is(word, "iter") ||
      mlt_word_is(word, "iteration")) {
    struct mlt_str before = {name.at, (size_t)(word.at - name.at)};
    if (mlt_word_ends(before, "per "))
      return MLT_NAMES_NO_STEP;
    return mlt_word_ends(before, "global ") ? MLT_NAMES_GLOBAL_STEP
                                            : MLT_NAMES_STEP;
  }
  if (mlt_word_ends(word, "global_step") || mlt_word_is(word, "num_updates"))
    return MLT_NAMES_GLOBAL_STEP;
  if (mlt_word_is(name, "steps") || mlt_word_is(word, "train_step") ||
      mlt_word_is(word, "train/step") || mlt_word_is(word, "itr") ||
      mlt_word_is(name, "it"))
    return MLT_NAMES_STEP;
  if (mlt_word_is(word, "batch") || mlt_word_is(word, "batch_idx") ||
      mlt_word_is(word, "update"))
    return MLT_NAMES_BATCH;
  return MLT_NAMES_NO_STEP;
}
