/* TensorFlow's `checkpoint` file: a CheckpointState in protobuf text format. */
#include "reader/checkpoint.h"

#include <math.h>

enum { MAX_ENTRIES = 1000000 };

/* One checkpoint, whose files all begin with its path. */
struct prefix {
  struct mlt_checkpoint_info info;
  bool is_absolute, has_index, has_meta, is_one_file;
  int64_t shards, shards_due;
};

struct state {
  struct mlt_reading *reading;
  MLT_ARRAY(struct prefix) prefixes;
  size_t timestamps;
  bool has_bad_line, has_projector, numbers_skip;
};

static enum mlt_match match(struct mlt_entry *entry) {
  if (mlt_str_ends(entry->name, ".index") || strstr(entry->name.at, ".data-0"))
    entry->why_left = "TensorFlow's data; it counts if the file \"checkpoint\" "
                      "names it, and it is no dump of embeddings";
  return mlt_maybe_if(mlt_entry_is_file_named(entry, "checkpoint"));
}

/* Takes what follows a backslash: up to three octal digits, or one letter. */
static char unescape(struct mlt_str *rest) {
  static const char letters[] = "abfnrtv", codes[] = "\a\b\f\n\r\t\v";
  unsigned code = 0;
  size_t len = 0, max_len = MLT_MIN(rest->len, (size_t)3);
  while (len < max_len && rest->at[len] >= '0' && rest->at[len] <= '7')
    code = code * 8 + (unsigned)(rest->at[len++] - '0');
  if (len == 0) {
    const char *letter = memchr(letters, rest->at[0], strlen(letters));
    code = (uint8_t)(letter ? codes[letter - letters] : rest->at[0]);
    len = 1;
  }
  *rest = mlt_str_from(*rest, len);
  return (char)code;
}

static int add_prefix(struct state *state, struct mlt_str quoted) {
  struct mlt_reading *reading = state->reading;
  if (MLT_APPEND(reading->scratch, state->prefixes) < 0)
    return -ENOMEM;
  struct prefix *prefix = &MLT_LAST(state->prefixes);
  prefix->info = mlt_checkpoint_here(reading);
  prefix->info.path = ""; /* a bad line keeps its place, for the timestamps */
  prefix->info.bytes = 0;
  prefix->info.time = NAN;
  if (quoted.len < 2 || quoted.len > PATH_MAX || quoted.at[0] != '"' ||
      !mlt_str_ends(quoted, "\""))
    return mlt_refuse(reading, "a path is not in double quotes");
  char text[PATH_MAX];
  size_t len = 0;
  for (struct mlt_str rest = {quoted.at + 1, quoted.len - 2}; rest.len; len++) {
    text[len] = rest.at[0];
    rest = mlt_str_from(rest, 1);
    if (text[len] == '\\' && rest.len)
      text[len] = unescape(&rest);
  }
  /* An absolute path is as the trainer saw it, which may not be as we do. */
  prefix->is_absolute = len > 2 && (strchr("/\\", text[0]) || text[1] == ':');
  return mlt_reading_path_beside(reading, (struct mlt_str){text, len},
                                 &prefix->info.path);
}

static void set_time(struct mlt_checkpoint_info *info, double time) {
  info->time = time;
  info->is_time_stated = true;
}

static int parse(struct state *state, struct mlt_str text) {
  struct mlt_str newest = {0};
  while (text.len) {
    struct mlt_str line = mlt_str_trim(mlt_str_line(&text));
    const char *colon = memchr(line.at, ':', line.len);
    if (!colon)
      continue;
    struct mlt_str key = {line.at, (size_t)(colon - line.at)};
    struct mlt_str value = mlt_str_trim(mlt_str_from(line, key.len + 1));
    int status = 0;
    double time;
    if (mlt_str_is(key, "model_checkpoint_path"))
      newest = value;
    else if (mlt_str_is(key, "all_model_checkpoint_paths"))
      status = add_prefix(state, value);
    else if (mlt_str_is(key, "all_model_checkpoint_timestamps") &&
             state->timestamps < state->prefixes.len &&
             mlt_str_number(value, &time) && isfinite(time))
      set_time(&state->prefixes.at[state->timestamps++].info, time);
    if (status == -EBADMSG)
      state->has_bad_line = true;
    else if (status < 0)
      return status;
  }
  if (!newest.at)
    return mlt_refuse(state->reading, "it has no model_checkpoint_path");
  return state->prefixes.len ? 0 : add_prefix(state, newest);
}

static int by_path(const void *a, const void *b) {
  return strcmp(((const struct prefix *)a)->info.path,
                ((const struct prefix *)b)->info.path);
}

/* A prefix has PREFIX.index, PREFIX.data-N-of-M and perhaps PREFIX.meta; in
 * the oldest format it is one file. */
static int add_file(void *context, const char *name, enum mlt_file_type type) {
  struct state *state = context;
  char path[PATH_MAX];
  struct mlt_file_stat file_stat;
  if (type != MLT_REGULAR ||
      !mlt_path_join(path, mlt_path_parent(state->reading->path), name))
    return 0;
  if (strcmp(name, "projector_config.pbtxt") == 0)
    state->has_projector = true;
  char *dot = strrchr(path, '.');
  struct mlt_str suffix = mlt_str(dot ? dot : "");
  bool is_index = mlt_str_is(suffix, ".index");
  bool is_meta = mlt_str_is(suffix, ".meta");
  const char *of =
      mlt_str_starts(suffix, ".data-") ? strstr(suffix.at, "-of-") : NULL;
  struct mlt_str total = mlt_str(of ? of + 4 : "");
  int64_t shards_due = mlt_str_digits(&total);
  bool is_shard = shards_due > 0 && total.len == 0;
  bool has_suffix = dot && (is_index || is_meta || is_shard);

  if (has_suffix)
    *dot = '\0';
  struct prefix key = {.info.path = path};
  struct prefix *prefix = bsearch(&key, state->prefixes.at, state->prefixes.len,
                                  sizeof key, by_path);
  if (has_suffix)
    *dot = '.';
  if (!prefix || !*prefix->info.path ||
      mlt_root_stat(state->reading->root, path, &file_stat) < 0)
    return 0;
  prefix->info.bytes += file_stat.size;
  if (prefix->info.lookup != MLT_LOOKUP_TIME)
    prefix->info.time = fmax(prefix->info.time, file_stat.modified);
  if (is_index) {
    prefix->has_index = true;
  } else if (is_meta) {
    prefix->has_meta = true;
  } else if (is_shard) {
    prefix->shards++;
    prefix->shards_due = MLT_MAX(prefix->shards_due, shards_due);
  } else {
    prefix->is_one_file = true;
  }
  return 0;
}

static int64_t number_of(const struct prefix *prefix) {
  const char *dash = strrchr(prefix->info.path, '-');
  struct mlt_str rest = mlt_str(dash ? dash + 1 : "");
  int64_t number = mlt_str_digits(&rest);
  return number >= 0 && rest.len == 0 ? number : MLT_NO_STEP;
}

/* The number in a name is a step, or a count of saves, which rises by one. */
static bool numbers_skip(const struct state *state) {
  for (size_t i = 1; i < state->prefixes.len; i++) {
    int64_t before = number_of(&state->prefixes.at[i - 1]);
    int64_t after = number_of(&state->prefixes.at[i]);
    if (before != MLT_NO_STEP && after != MLT_NO_STEP && after - before == 1)
      return false;
  }
  return state->prefixes.len > 2;
}

/* TensorBoard's projector reads embeddings from a checkpoint that holds nothing
 * else, and so cannot resume a job. */
static bool is_embedding_dump(const struct state *state,
                              const struct prefix *prefix) {
  struct mlt_str name = mlt_str_base(mlt_str(prefix->info.path));
  return mlt_str_starts(name, "keras_embedding.ckpt") ||
         (state->has_projector &&
          mlt_name_has_any(name.at, MLT_WORDS("embedding", "projector")));
}

static struct mlt_checkpoint_info checkpoint_of(const struct state *state,
                                                const struct prefix *prefix) {
  struct mlt_checkpoint_info info = prefix->info;
  bool has_all_shards = prefix->shards && prefix->shards >= prefix->shards_due;
  if (prefix->is_one_file || (prefix->has_index && has_all_shards))
    info.completeness = MLT_COMPLETE;
  /* TensorFlow 1's Saver numbers by step, and writes no times. Checkpoint.save
   * writes none either, and counts saves, but it lists one relative path. */
  bool is_by_saver =
      !state->timestamps &&
      (state->prefixes.len > 1 || prefix->has_meta || prefix->is_absolute);
  if (state->numbers_skip || is_by_saver)
    info.lookup = MLT_LOOKUP_STEP;
  if (info.lookup != MLT_LOOKUP_NONE)
    info.step = info.row_step = number_of(prefix);
  return info;
}

static int read_state(struct mlt_reading *reading,
                      const struct mlt_record *record) {
  struct state state = {.reading = reading};
  int status = parse(&state, mlt_text_without_bom(record->data));
  if (status < 0)
    return status;
  state.numbers_skip = numbers_skip(&state);
  for (size_t i = 0; i < state.timestamps; i++)
    state.prefixes.at[i].info.lookup = MLT_LOOKUP_TIME;
  MLT_SORT(state.prefixes, by_path);

  char directory[PATH_MAX];
  mlt_str_copy(directory, sizeof directory, mlt_path_parent(reading->path));
  int64_t listed =
      mlt_root_list(reading->root, directory, MAX_ENTRIES, add_file, &state);
  struct mlt_checkpoint_info *checkpoints = mlt_arena_zeroed(
      reading->scratch, state.prefixes.len, sizeof *checkpoints);
  if (listed < 0)
    return (int)listed;
  if (!checkpoints)
    return -ENOMEM;

  size_t count = 0;
  for (size_t i = 0; i < state.prefixes.len; i++) {
    const struct prefix *prefix = &state.prefixes.at[i];
    bool is_pruned =
        !prefix->has_index && !prefix->shards && !prefix->is_one_file;
    if (!is_pruned && !is_embedding_dump(&state, prefix))
      checkpoints[count++] = checkpoint_of(&state, prefix);
  }
  reading->observer->checkpoints(reading->observer, checkpoints, count);
  return state.has_bad_line ? -EBADMSG : 0;
}

const struct mlt_reader mlt_reader_tf_checkpoints = {
    .name = "TensorFlow checkpoint state",
    .framing = MLT_FRAMING_DOCUMENT,
    .purpose = MLT_PURPOSE_CHECKPOINT,
    .max_bytes = 4 << 20,
    .match = match,
    .read = read_state,
};
