/* How each framework marks a checkpoint's folder, and when that is whole. */
#include "reader/folder/folder.h"
#include "reader/names.h"
#include "reader/pytorch/weights.h"

#include <fnmatch.h>
#include <math.h>

#define MEGATRON_POINTER "latest_checkpointed_iteration.txt"
enum { MAX_JSON_BYTES = 16 << 20, MAX_ORBAX_METRICS = 1024 };

/* Loads a file of the folder. One that is missing reads as empty. */
static int load(const struct mlt_folder *folder, const char *name,
                struct mlt_str *text) {
  char path[PATH_MAX];
  *text = mlt_str("");
  if (!mlt_path_join(path, mlt_str(folder->path), name))
    return -ENAMETOOLONG;
  int status =
      mlt_reading_load_path(folder->reading, path, MAX_JSON_BYTES, text);
  return status == -ENOENT || status == -ENOTDIR ? 0 : status;
}

/* Orbax renames the folder when it is whole. */

struct orbax_metrics {
  struct mlt_arena *arena;
  mlt_metrics list;
};

static int visit_orbax(void *context, const struct mlt_json_item *item) {
  struct orbax_metrics *metrics = context;
  if (metrics->list.len == MAX_ORBAX_METRICS || item->depth == 0)
    return 0;
  return mlt_keep_metric(metrics->arena, &metrics->list, item->path, item);
}

static int visit_orbax_time(void *time, const struct mlt_json_item *item) {
  double seconds = mlt_json_number(item) / 1e9;
  if (mlt_str_is(item->path, "commit_timestamp_nsecs") && seconds > 0 &&
      isfinite(seconds))
    *(double *)time = seconds;
  return 0;
}

/* A file that does not parse merely tells nothing. */
static int walk_file(const struct mlt_folder *folder, const char *name,
                     mlt_json_visitor *visit, void *context) {
  struct mlt_str text;
  int status = load(folder, name, &text);
  if (status == 0 && text.len)
    status = mlt_walk_document(folder->reading, text, visit, context);
  return status == -EBADMSG ? 0 : status;
}

static int inspect_orbax(struct mlt_folder *folder) {
  struct mlt_checkpoint_info *info = folder->info;
  struct mlt_str name = mlt_str(folder->name);
  const char *suffix = strstr(folder->name, MLT_ORBAX_DRAFT);
  if (suffix)
    name.len = (size_t)(suffix - name.at);
  info->step = mlt_name_last_number(name);
  if (suffix)
    return 0;
  info->completeness = MLT_COMPLETE;
  struct orbax_metrics metrics = {.arena = folder->reading->scratch};
  int status = walk_file(folder, "metrics/metrics", visit_orbax, &metrics);
  info->metrics = metrics.list.at;
  info->metric_count = metrics.list.len;
  if (status < 0)
    return status;
  return walk_file(folder, "_CHECKPOINT_METADATA", visit_orbax_time,
                   &info->time);
}

/* Megatron-LM writes the number of the last whole one beside the folders. */

static int follow_megatron_pointer(struct mlt_folder *folder) {
  struct mlt_str text;
  int status = mlt_folder_load_beside(folder, MEGATRON_POINTER, &text);
  int64_t last = mlt_str_digits(&text);
  if (status == 0 && folder->info->step <= last)
    folder->info->completeness = MLT_COMPLETE;
  return status;
}

static int inspect_megatron(struct mlt_folder *folder) {
  int status = follow_megatron_pointer(folder);
  /* The pointer is out of sight of a Directory that is the folder itself. */
  if (folder->info->step == MLT_NO_STEP)
    folder->info->completeness = MLT_COMPLETE_IF_QUIET;
  return status == -ENOENT ? 0 : status;
}

/* torch.distributed.checkpoint renames its metadata into place last. */

static int inspect_distributed(struct mlt_folder *folder) {
  if (!mlt_folder_has(folder, ".metadata"))
    return 0;
  if (mlt_str_starts(mlt_str(folder->name), "iter_")) {
    int status = follow_megatron_pointer(folder);
    if (status != -ENOENT)
      return status;
  }
  folder->info->completeness = MLT_COMPLETE;
  return 0;
}

/* accelerate has no marker, but writes the random states after the rest. */

static int inspect_accelerate(struct mlt_folder *folder) {
  if (fnmatch("checkpoint_[0-9]*", folder->name, 0) == 0)
    folder->info->step = MLT_NO_STEP; /* it counts saves */
  if (!mlt_folder_has(folder, "random_states_0.pkl"))
    return 0;
  return mlt_folder_check_files(folder);
}

/* DeepSpeed writes the name of the last whole one to "latest". */

static int read_deepspeed_step(const struct mlt_folder *folder, int64_t *step) {
  const struct mlt_listed_name *model =
      mlt_folder_find(folder, "*mp_rank_*_model_states.pt");
  char path[PATH_MAX];
  struct mlt_weights weights;
  if (!model || model->type != MLT_REGULAR ||
      !mlt_path_join(path, mlt_str(folder->path), model->name))
    return 0;
  int status = mlt_torch_inspect(folder->reading, path, &weights);
  if (weights.step != MLT_NO_STEP)
    *step = weights.step;
  return status == -ENOENT ? 0 : status;
}

/* Only a folder beside this one is looked at, whatever the tag says. */
static int step_of_tag(const struct mlt_folder *folder, struct mlt_str tag,
                       int64_t *step) {
  char name[NAME_MAX + 1], path[PATH_MAX];
  mlt_str_copy(name, sizeof name, mlt_str_base(tag));
  *step = mlt_name_step(name);
  if (mlt_str_starts(tag, "global_step") || name[0] == '.' || !name[0] ||
      !mlt_path_join(path, mlt_path_parent(folder->path), name))
    return 0;
  struct mlt_folder latest = {.reading = folder->reading, .path = path};
  int status = mlt_folder_list(&latest);
  if (status == 0)
    return read_deepspeed_step(&latest, step);
  return status == -ENOMEM ? status : 0;
}

static int inspect_deepspeed(struct mlt_folder *folder) {
  struct mlt_checkpoint_info *info = folder->info;
  int status = read_deepspeed_step(folder, &info->step);
  if (status == 0)
    status = mlt_folder_check_files(folder);
  if (status < 0 || info->completeness == MLT_PARTIAL)
    return status;

  struct mlt_str tag;
  int64_t latest = MLT_NO_STEP;
  status = mlt_folder_load_beside(folder, "latest", &tag);
  if (mlt_str_is(tag, folder->name))
    return 0;
  if (tag.len)
    status = step_of_tag(folder, tag, &latest);
  if (latest == MLT_NO_STEP)
    info->completeness = MLT_COMPLETE_IF_QUIET;
  else if (info->step > latest)
    info->completeness = MLT_PARTIAL;
  return status == -ENOENT ? 0 : status;
}

/* save_pretrained writes the index of its shards last. */

static int inspect_sharded(struct mlt_folder *folder) {
  const struct mlt_listed_name *index = mlt_folder_find(folder, "*.index.json");
  struct mlt_str text;
  mlt_shard_names shards = {0};
  if (!index)
    return 0;
  int status = load(folder, index->name, &text);
  if (status == 0)
    status = mlt_read_shard_index(folder->reading, text, &shards);
  if (status < 0)
    return status == -EBADMSG ? 0 : status;
  for (size_t i = 0; i < shards.len; i++)
    if (!mlt_folder_has(folder, shards.at[i]))
      return 0;
  return mlt_folder_check_files(folder);
}

/* With no configuration beside it, the model is the first file of accelerate.
 */
static int inspect_one_model(struct mlt_folder *folder) {
  if (fnmatch("checkpoint_[0-9]*", folder->name, 0) == 0 &&
      !mlt_folder_find(folder, "*config.json"))
    return inspect_accelerate(folder);
  return mlt_folder_check_files(folder);
}

#define MARKERS(...)                                                           \
  (const char *const[]) { __VA_ARGS__, NULL }
#define SHARD "-[0-9]*-of-[0-9]*"

const struct mlt_folder_kind mlt_folder_kinds[] = {
    [MLT_FOLDER_ORBAX] = {MARKERS("_CHECKPOINT_METADATA"), true, inspect_orbax},
    {MARKERS("random_states_*.pkl", "optimizer.bin"), false,
     inspect_accelerate},
    {MARKERS("__*.distcp"), false, inspect_distributed},
    {MARKERS("mp_rank_*_model_states.pt", "zero_pp_rank_*_states.pt"), false,
     inspect_deepspeed},
    {MARKERS("mp_rank_[0-9]*[0-9]"), true, inspect_megatron},
    {MARKERS("model" SHARD ".safetensors", "pytorch_model" SHARD ".bin"), false,
     inspect_sharded},
    {MARKERS("model.safetensors", "pytorch_model.bin",
             "adapter_model.safetensors"),
     false, inspect_one_model},
    {0},
};
