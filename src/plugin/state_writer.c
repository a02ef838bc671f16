#include "plugin/collectd.h"

#include "plugin/state_writer.h"

#include <math.h>

enum {
  HEARTBEAT_S = 60, /* how stale an unchanged ledger's time may get */
  RETRY_S = 10,
  FORGET_S = 30 * 86400, /* a Directory or Sink that is no longer configured */
  BYTES_PER_S = 1 << 20, /* a large file is written less often */
};

struct mlt_state_writer {
  const char *path;
  mlt_saved_states loaded,
      states; /* the second overrides the first, by scope */
  pthread_t thread;
  pthread_mutex_t lock;
  pthread_cond_t changed;
  double written_time;
  bool is_dirty, is_read_only, must_stop, has_stopped;
  int error;
};

static struct mlt_saved_state *find(const mlt_saved_states *states,
                                    const char *scope) {
  for (size_t i = 0; i < states->len; i++)
    if (strcmp(states->at[i].scope, scope) == 0)
      return &states->at[i];
  return NULL;
}

const mlt_saved_states *
mlt_state_writer_loaded(const struct mlt_state_writer *state_writer) {
  return &state_writer->loaded;
}

const struct mlt_saved_state *
mlt_state_writer_find(const struct mlt_state_writer *state_writer,
                      const char *scope) {
  static const struct mlt_saved_state empty = {.time = NAN};
  const struct mlt_saved_state *saved = find(&state_writer->loaded, scope);
  return saved ? saved : &empty;
}

#define IS_SAME(a, b)                                                          \
  ((a).len == (b).len &&                                                       \
   (!(a).len || !memcmp((a).at, (b).at, (a).len * sizeof *(a).at)))

void mlt_state_writer_publish(struct mlt_state_writer *state_writer,
                              struct mlt_saved_state *saved) {
  pthread_mutex_lock(&state_writer->lock);
  struct mlt_saved_state *old = find(&state_writer->states, saved->scope);
  /* Marks are copied whole, so bytes that are equal mean the same. */
  state_writer->is_dirty |=
      !old || saved->time - state_writer->written_time > HEARTBEAT_S ||
      !IS_SAME(old->delivered, saved->delivered) ||
      !IS_SAME(old->open, saved->open) ||
      !IS_SAME(old->acknowledged, saved->acknowledged);
  if (old) {
    mlt_saved_state_clear(old);
    *old = *saved;
  } else if (!MLT_PUSH(state_writer->states, *saved)) {
    mlt_saved_state_clear(saved);
  }
  *saved = (struct mlt_saved_state){0};
  if (state_writer->is_dirty)
    pthread_cond_broadcast(&state_writer->changed);
  pthread_mutex_unlock(&state_writer->lock);
}

/* Under the lock. The text is the caller's to free, and NULL on failure. */
static char *print(struct mlt_state_writer *state_writer, size_t *len) {
  mlt_saved_states all = {0};
  state_writer->written_time = mlt_clock(CLOCK_REALTIME);
  if (!(all.at = calloc(state_writer->states.len + state_writer->loaded.len + 1,
                        sizeof *all.at)))
    return NULL;
  for (size_t i = 0; i < state_writer->states.len; i++)
    all.at[all.len++] = state_writer->states.at[i];
  for (size_t i = 0; i < state_writer->loaded.len; i++) {
    const struct mlt_saved_state *saved = &state_writer->loaded.at[i];
    if (!find(&state_writer->states, saved->scope) &&
        state_writer->written_time - saved->time < FORGET_S)
      all.at[all.len++] = *saved;
  }
  char *text = NULL;
  FILE *out = open_memstream(&text, len);
  if (out)
    mlt_state_print(out, &all);
  bool has_failed = out && ferror(out);
  if (out && (fclose(out) != 0 || has_failed)) {
    free(text);
    text = NULL;
  }
  free(all.at);
  return text;
}

/* Returns the seconds to rest before the next write. */
static double write_file(struct mlt_state_writer *state_writer) {
  size_t len = 0;
  char *text = print(state_writer, &len);
  state_writer->is_dirty = false;
  pthread_mutex_unlock(&state_writer->lock);
  int error =
      text ? -mlt_state_replace(state_writer->path, (struct mlt_str){text, len})
           : ENOMEM;
  free(text);
  if (error && error != state_writer->error)
    MLT_LOG(
        LOG_WARNING,
        "StateFile \"%s\": cannot be written: %s; a restart may repeat points, "
        "alerts and tracebacks",
        state_writer->path, STRERROR(error));
  else if (!error && state_writer->error)
    MLT_LOG(LOG_NOTICE, "StateFile \"%s\": can be written again",
            state_writer->path);
  state_writer->error = error;
  pthread_mutex_lock(&state_writer->lock);
  state_writer->is_dirty |= error != 0;
  return error ? RETRY_S : (double)len / BYTES_PER_S;
}

static void *run(void *argument) {
  struct mlt_state_writer *state_writer = argument;
  pthread_mutex_lock(&state_writer->lock);
  while (!state_writer->must_stop) {
    if (!state_writer->is_dirty || state_writer->is_read_only) {
      pthread_cond_wait(&state_writer->changed, &state_writer->lock);
      continue;
    }
    double rest_s = write_file(state_writer), until = mlt_mono() + rest_s;
    while (!state_writer->must_stop &&
           mlt_cond_wait(&state_writer->changed, &state_writer->lock, until))
      continue;
  }
  if (!state_writer->is_read_only)
    write_file(state_writer);
  state_writer->has_stopped = true;
  pthread_cond_broadcast(&state_writer->changed);
  pthread_mutex_unlock(&state_writer->lock);
  return NULL;
}

static void load(struct mlt_state_writer *state_writer) {
  char why[MLT_WHY_SIZE];
  int status = mlt_state_load(state_writer->path, &state_writer->loaded, why);
  /* A later release's file must still be whole when that release returns. */
  state_writer->is_read_only = status == -EPROTO;
  if (status == -ENOENT)
    MLT_LOG(LOG_INFO, "StateFile \"%s\": there is none yet; starting afresh",
            state_writer->path);
  else if (status < 0)
    MLT_LOG(LOG_WARNING, "StateFile \"%s\": %s; starting afresh, and %s",
            state_writer->path, why,
            state_writer->is_read_only
                ? "leaving the file as it is: nothing will be saved"
                : "replacing the file");
}

static void free_state_writer(struct mlt_state_writer *state_writer) {
  mlt_state_clear(&state_writer->loaded);
  mlt_state_clear(&state_writer->states);
  pthread_mutex_destroy(&state_writer->lock);
  pthread_cond_destroy(&state_writer->changed);
  free(state_writer);
}

struct mlt_state_writer *mlt_state_writer_start(const char *path) {
  struct mlt_state_writer *state_writer = calloc(1, sizeof *state_writer);
  if (!state_writer)
    return NULL;
  state_writer->path = path;
  pthread_mutex_init(&state_writer->lock, NULL);
  mlt_cond_init(&state_writer->changed);
  load(state_writer);
  if (mlt_thread_create(&state_writer->thread, run, state_writer,
                        "mltrain state") == 0)
    return state_writer;
  free_state_writer(state_writer);
  return NULL;
}

bool mlt_state_writer_stop(struct mlt_state_writer *state_writer,
                           double deadline) {
  pthread_mutex_lock(&state_writer->lock);
  state_writer->must_stop = true;
  pthread_cond_broadcast(&state_writer->changed);
  while (!state_writer->has_stopped &&
         mlt_cond_wait(&state_writer->changed, &state_writer->lock, deadline))
    continue;
  bool has_stopped = state_writer->has_stopped;
  pthread_mutex_unlock(&state_writer->lock);
  if (!has_stopped) {
    pthread_detach(state_writer->thread);
    return false;
  }
  pthread_join(state_writer->thread, NULL);
  free_state_writer(state_writer);
  return true;
}
