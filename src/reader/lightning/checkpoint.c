/* Lightning checkpoints: an uncompressed zip that begins with a pickle, or a
 * directory of shards. */
#include "reader/checkpoint.h"
#include "reader/pickle.h"
#include "reader/pytorch/weights.h"

enum { MAX_PICKLE_BYTES = 1 << 20 };

static enum mlt_match match(struct mlt_entry *entry) {
  return mlt_yes_if(entry->type != MLT_SYMLINK &&
                    mlt_str_ends(entry->name, ".ckpt"));
}

static int64_t step_in(const char *name) {
  for (const char *at = name; (at = strstr(at, "step=")); at++) {
    struct mlt_str rest = mlt_str(at + strlen("step="));
    int64_t step = mlt_str_digits(&rest);
    bool begins_word = at == name || at[-1] == '-' || at[-1] == '_';
    bool has_fraction =
        rest.at[0] == '.' && rest.at[1] >= '1' && rest.at[1] <= '9';
    if (step >= 0 && begins_word && !has_fraction)
      return step;
  }
  return MLT_NO_STEP;
}

static void set_step(struct mlt_checkpoint_info *info, int64_t step) {
  if (step < 0)
    return;
  info->lookup = MLT_LOOKUP_STEP;
  info->step = step;
  info->row_step = step - 1; /* it counts the steps done; rows count from 0 */
}

static int read_pickle(struct mlt_reading *reading, struct mlt_str head,
                       struct mlt_checkpoint_info *info) {
  struct mlt_pickle pickle = {.arena = reading->scratch,
                              .rest = mlt_zip_after_header(head)};
  int64_t step = MLT_NO_STEP, batches = MLT_NO_STEP;
  struct mlt_str best = {0};
  bool is_lightning = false;
  while (mlt_pickle_next(&pickle)) {
    if (mlt_str_is(pickle.token.text, "pytorch-lightning_version"))
      is_lightning = true;
    if (step < 0 && mlt_pickle_is(&pickle, "global_step", MLT_PICKLE_INTEGER))
      step = pickle.token.integer;
    if (mlt_pickle_is(&pickle, "_batches_that_stepped", MLT_PICKLE_INTEGER))
      batches = pickle.token.integer;
    /* With no monitor, "best" merely means the newest. */
    if (mlt_pickle_is(&pickle, "monitor", MLT_PICKLE_STRING) && !best.at &&
        mlt_keep_text(reading->scratch, pickle.token.text, &info->best.metric))
      return -ENOMEM;
    if (mlt_pickle_is(&pickle, "best_model_path", MLT_PICKLE_STRING) &&
        !best.at && info->best.metric)
      best = mlt_name_in_path(pickle.token.text);
  }
  if (is_lightning)
    set_step(info, step);
  /* With several optimizers, global_step outruns the step that is logged. */
  if (is_lightning && batches > 0 && step > batches + 1)
    info->row_step = batches - 1;
  if (best.len)
    return mlt_keep_text(reading->scratch, best, &info->best.name);
  info->best.metric = NULL;
  return 0;
}

/* It is a file of torch.save, which plain PyTorch loops name like this too. */
static int check_as_torch(struct mlt_reading *reading,
                          struct mlt_checkpoint_info *info) {
  struct mlt_weights weights;
  int status = mlt_torch_inspect(reading, reading->path, &weights);
  if (weights.has_lost_tensors)
    info->completeness = MLT_PARTIAL;
  if (info->step == MLT_NO_STEP)
    mlt_checkpoint_set_step(info, weights.step);
  return status;
}

static int inspect_file(struct mlt_reading *reading,
                        struct mlt_checkpoint_info *info) {
  struct mlt_str head = mlt_str("");
  int status = mlt_checkpoint_check_zip(reading, info);
  bool is_complete = info->completeness == MLT_COMPLETE;
  if (status == 0)
    status = mlt_reading_load(reading, NULL, is_complete ? MAX_PICKLE_BYTES : 4,
                              false, &head);
  if (status < 0)
    return status;
  if (mlt_str_starts(head, "\x80")) /* a bare pickle, from before PyTorch 1.6 */
    info->completeness = MLT_COMPLETE_IF_QUIET;
  info->is_doubtful = !mlt_str_starts(head, "PK");
  if (!is_complete)
    return 0;
  status = read_pickle(reading, head, info);
  return status < 0 ? status : check_as_torch(reading, info);
}

static int inspect(struct mlt_reading *reading,
                   const struct mlt_record *record) {
  (void)record;
  struct mlt_checkpoint_info info = mlt_checkpoint_here(reading);
  set_step(&info, step_in(reading->name));
  info.is_alias = mlt_str_starts(mlt_str(reading->name), "last");
  int status;
  if (reading->file_stat->type == MLT_DIRECTORY) {
    info.completeness = MLT_COMPLETE_IF_QUIET;
    status = mlt_checkpoint_measure(reading, &info, NULL, NULL);
  } else {
    status = inspect_file(reading, &info);
  }
  if (status == 0)
    reading->observer->checkpoints(reading->observer, &info, 1);
  return status;
}

const struct mlt_reader mlt_reader_lightning_checkpoint = {
    .name = "Lightning checkpoint",
    .framing = MLT_FRAMING_NONE,
    .purpose = MLT_PURPOSE_CHECKPOINT,
    .match = match,
    .read = inspect,
};
