#include "plugin/collectd.h"

#include "base/join.h"
#include "plugin/state_writer.h"

#include <math.h>

enum {
  HEARTBEAT_S = 60, /* how stale an unchanged state's time may get */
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
  _Atomic double sync_deadline; /* monotonic; INFINITY until the stop */
  bool is_dirty, is_read_only, must_stop;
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
mlt_state_writer_loaded(const struct mlt_state_writer *writer) {
  return &writer->loaded;
}

const struct mlt_saved_state *
mlt_state_writer_find(const struct mlt_state_writer *writer,
                      const char *scope) {
  static const struct mlt_saved_state empty = {.time = NAN};
  const struct mlt_saved_state *saved = find(&writer->loaded, scope);
  return saved ? saved : &empty;
}

#define IS_SAME(a, b)                                                          \
  ((a).len == (b).len &&                                                       \
   (!(a).len || !memcmp((a).at, (b).at, (a).len * sizeof *(a).at)))

void mlt_state_writer_publish(struct mlt_state_writer *writer,
                              struct mlt_saved_state *saved) {
  pthread_mutex_lock(&writer->lock);
  struct mlt_saved_state *old = find(&writer->states, saved->scope);
  /* Positions are copied whole, so bytes that are equal mean the same. */
  if (!old || saved->time - writer->written_time > HEARTBEAT_S ||
      !IS_SAME(old->delivered, saved->delivered) ||
      !IS_SAME(old->checked, saved->checked) ||
      !IS_SAME(old->open, saved->open) ||
      !IS_SAME(old->processes, saved->processes) ||
      !IS_SAME(old->acknowledged, saved->acknowledged))
    writer->is_dirty = true;
  if (old) {
    mlt_saved_state_clear(old);
    *old = *saved;
  } else if (!MLT_PUSH(writer->states, *saved)) {
    mlt_saved_state_clear(saved);
  }
  *saved = (struct mlt_saved_state){0};
  if (writer->is_dirty)
    pthread_cond_broadcast(&writer->changed);
  pthread_mutex_unlock(&writer->lock);
}

/* Under the lock. The text is the caller's to free, and NULL on failure. */
static char *print(struct mlt_state_writer *writer, size_t *len) {
  mlt_saved_states all = {0};
  writer->written_time = mlt_clock(CLOCK_REALTIME);
  if (!(all.at = calloc(writer->states.len + writer->loaded.len + 1,
                        sizeof *all.at)))
    return NULL;
  for (size_t i = 0; i < writer->states.len; i++)
    all.at[all.len++] = writer->states.at[i];
  for (size_t i = 0; i < writer->loaded.len; i++) {
    const struct mlt_saved_state *saved = &writer->loaded.at[i];
    if (!find(&writer->states, saved->scope) &&
        writer->written_time - saved->time < FORGET_S)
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
static double write_file(struct mlt_state_writer *writer) {
  size_t len = 0;
  char *text = print(writer, &len);
  writer->is_dirty = false;
  pthread_mutex_unlock(&writer->lock);
  int error =
      text ? -mlt_state_replace(writer->path, (struct mlt_str){text, len},
                                &writer->sync_deadline)
           : ENOMEM;
  free(text);
  if (error && error != writer->error)
    MLT_LOG(
        LOG_WARNING,
        "StateFile \"%s\": cannot be written: %s; a restart may repeat points, "
        "alerts and tracebacks",
        writer->path, STRERROR(error));
  else if (!error && writer->error)
    MLT_LOG(LOG_NOTICE, "StateFile \"%s\": can be written again", writer->path);
  writer->error = error;
  pthread_mutex_lock(&writer->lock);
  if (error)
    writer->is_dirty = true;
  return error ? RETRY_S : (double)len / BYTES_PER_S;
}

static void *run(void *argument) {
  struct mlt_state_writer *writer = argument;
  pthread_mutex_lock(&writer->lock);
  while (!writer->must_stop) {
    if (!writer->is_dirty || writer->is_read_only) {
      pthread_cond_wait(&writer->changed, &writer->lock);
      continue;
    }
    double rest_s = write_file(writer), until = mlt_mono() + rest_s;
    while (!writer->must_stop &&
           mlt_cond_wait(&writer->changed, &writer->lock, until))
      continue;
  }
  if (!writer->is_read_only)
    write_file(writer);
  pthread_mutex_unlock(&writer->lock);
  return NULL;
}

static void load(struct mlt_state_writer *writer) {
  char why[MLT_WHY_SIZE];
  int status = mlt_state_load(writer->path, &writer->loaded, why);
  /* A later release's file must still be whole when that release returns. */
  writer->is_read_only = status == -EPROTO;
  if (status == -ENOENT)
    MLT_LOG(LOG_INFO, "StateFile \"%s\": there is none yet; starting afresh",
            writer->path);
  else if (status < 0)
    MLT_LOG(LOG_WARNING, "StateFile \"%s\": %s; starting afresh, and %s",
            writer->path, why,
            writer->is_read_only
                ? "leaving the file as it is: nothing will be saved"
                : "replacing the file");
}

static void free_state_writer(struct mlt_state_writer *writer) {
  mlt_state_clear(&writer->loaded);
  mlt_state_clear(&writer->states);
  pthread_mutex_destroy(&writer->lock);
  pthread_cond_destroy(&writer->changed);
  free(writer);
}

struct mlt_state_writer *mlt_state_writer_start(const char *path) {
  struct mlt_state_writer *writer = calloc(1, sizeof *writer);
  if (!writer)
    return NULL;
  writer->path = path;
  writer->sync_deadline = INFINITY;
  pthread_mutex_init(&writer->lock, NULL);
  mlt_cond_init(&writer->changed);
  load(writer);
  if (mlt_thread_create(&writer->thread, run, writer, "mltrain state") == 0)
    return writer;
  free_state_writer(writer);
  return NULL;
}

bool mlt_state_writer_stop(struct mlt_state_writer *writer, double deadline) {
  /* A last state that is not synced is better than none, so a slow disk gets
   * only a third of the time. */
  double now = mlt_mono();
  writer->sync_deadline = now + (deadline - now) / 3;
  pthread_mutex_lock(&writer->lock);
  writer->must_stop = true;
  pthread_cond_broadcast(&writer->changed);
  pthread_mutex_unlock(&writer->lock);
  _Atomic double until = deadline;
  if (!mlt_thread_join(writer->thread, &until, NULL))
    return false;
  free_state_writer(writer);
  return true;
}
