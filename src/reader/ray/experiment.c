/* Ray's experiment_state-DATE.json, the authority on its trials. Each trial is
 * a JSON document inside a JSON string: one in Ray 1, and two in Ray 2. */
#include "reader/list.h"
#include "reader/names.h"
#include "reader/pickle.h"

#include <ctype.h>

struct experiment {
  struct mlt_reading *reading;
  MLT_ARRAY(struct mlt_trial) trials;
  bool has_trials, has_bad_trial;
};

static enum mlt_match match(struct mlt_entry *entry) {
  return mlt_yes_if(mlt_entry_is_file(entry) &&
                    mlt_str_starts(entry->name, "experiment_state-") &&
                    mlt_str_ends(entry->name, ".json"));
}

static enum mlt_outcome outcome_of(struct mlt_str status) {
  if (mlt_str_is(status, "TERMINATED"))
    return MLT_OUTCOME_FINISHED;
  if (mlt_str_is(status, "ERROR"))
    return MLT_OUTCOME_FAILED;
  if (mlt_str_is(status, "PAUSED") || mlt_str_is(status, "PENDING"))
    return MLT_OUTCOME_PAUSED;
  return mlt_str_is(status, "RUNNING") ? MLT_OUTCOME_RUNNING : MLT_OUTCOME_NONE;
}

static unsigned nibble(char digit) {
  return (isdigit((uint8_t)digit) ? (unsigned)digit : (unsigned)digit + 9) & 15;
}

/* Ray 2's class API ties a checkpoint to its iteration nowhere but in this
 * pickle, in hex: each checkpoint's path is followed by its result row. */
static int read_manager(struct mlt_arena *arena, struct mlt_str hex,
                        struct mlt_trial *trial) {
  char *bytes = mlt_arena_zeroed(arena, hex.len / 2, 1);
  if (!bytes)
    return -ENOMEM;
  for (size_t i = 0; i < hex.len / 2; i++)
    bytes[i] = (char)(nibble(hex.at[2 * i]) << 4 | nibble(hex.at[2 * i + 1]));

  struct mlt_pickle pickle = {.arena = arena, .rest = {bytes, hex.len / 2}};
  MLT_ARRAY(struct mlt_reference) references = {0};
  struct mlt_str name = {0};
  int status = 0;
  while (status == 0 && mlt_pickle_next(&pickle)) {
    struct mlt_str text = pickle.token.text;
    if (mlt_pickle_is(&pickle, "checkpoint_score_attribute", MLT_PICKLE_STRING))
      status = mlt_keep_text(arena, text, &trial->best.metric);
    if (mlt_pickle_is(&pickle, "checkpoint_score_order", MLT_PICKLE_STRING))
      trial->best.maximise = mlt_str_is(text, "max");
    if (mlt_pickle_is(&pickle, "path", MLT_PICKLE_STRING) &&
        mlt_str_starts(mlt_name_in_path(text), "checkpoint_"))
      name = mlt_name_in_path(text);
    if (name.len &&
        mlt_pickle_is(&pickle, "training_iteration", MLT_PICKLE_INTEGER) &&
        (status = MLT_APPEND(arena, references)) == 0) {
      MLT_LAST(references).step = pickle.token.integer;
      status = mlt_keep_text(arena, name, &MLT_LAST(references).name);
      name.len = 0;
    }
  }
  trial->references = references.at;
  trial->reference_count = references.len;
  return status;
}

struct inner {
  struct mlt_arena *arena;
  struct mlt_trial *trial;
  bool is_run_metadata;
};

static int visit_trial(void *context, const struct mlt_json_item *item) {
  struct inner *inner = context;
  struct mlt_trial *trial = inner->trial;
  struct mlt_str key = item->path, text = item->text;
  if (item->type != MLT_JSON_STRING)
    return item->depth && !mlt_str_is(key, "checkpoint_manager") ? MLT_JSON_SKIP
                                                                 : 0;
  if (inner->is_run_metadata)
    return mlt_str_is(key, "checkpoint_manager/value")
               ? read_manager(inner->arena, text, trial)
               : 0;
  if (mlt_str_is(key, "status"))
    trial->outcome = outcome_of(text);
  if (mlt_str_is(key, "logdir") || mlt_str_is(key, "relative_logdir"))
    return mlt_keep_text(inner->arena, mlt_name_in_path(text),
                         &trial->directory);
  if (!mlt_str_is(key, "checkpoint_score_attr"))
    return 0;
  trial->best.maximise = !mlt_str_starts(text, "min-");
  return mlt_keep_text(inner->arena,
                       mlt_str_from(text, trial->best.maximise ? 0 : 4),
                       &trial->best.metric);
}

static int visit(void *context, const struct mlt_json_item *item) {
  struct experiment *experiment = context;
  struct mlt_reading *reading = experiment->reading;
  bool is_pair = mlt_json_is(item, MLT_JSON_STRING, "trial_data/[]/[]");
  experiment->has_trials |= mlt_json_is(item, MLT_JSON_ARRAY, "trial_data") ||
                            mlt_json_is(item, MLT_JSON_ARRAY, "checkpoints");
  if (!is_pair && !mlt_json_is(item, MLT_JSON_STRING, "checkpoints/[]"))
    return 0;
  bool is_second = is_pair && item->index > 0 && experiment->trials.len;
  if (!is_second && MLT_APPEND(reading->scratch, experiment->trials) < 0)
    return -ENOMEM;
  struct inner inner = {reading->scratch, &MLT_LAST(experiment->trials),
                        is_second};
  int status =
      mlt_json_walk(item->text, false, visit_trial, &inner, reading->why);
  if (status != -EBADMSG)
    return status;
  experiment->has_bad_trial = true;
  if (!is_second)
    inner.trial->directory = NULL;
  return 0;
}

static int read_experiment(struct mlt_reading *reading,
                           const struct mlt_record *record) {
  struct experiment experiment = {.reading = reading};
  int status = mlt_walk_document(reading, record->data, visit, &experiment);
  if (status == 0 && !experiment.has_trials)
    return mlt_refuse(reading, "it lists no trials");
  for (size_t i = 0; status == 0 && i < experiment.trials.len; i++)
    if (experiment.trials.at[i].directory)
      reading->observer->trial(reading->observer, &experiment.trials.at[i]);
  if (status == 0 && experiment.has_bad_trial)
    return mlt_refuse(reading, "a trial's entry is not valid JSON");
  return status;
}

const struct mlt_reader mlt_reader_ray_experiment = {
    .name = "Ray experiment state",
    .framing = MLT_FRAMING_DOCUMENT,
    .purpose = MLT_PURPOSE_EXPERIMENT,
    .match = match,
    .read = read_experiment,
};
