#include "plugin/host.h"

#include "plugin/keeper.h"

#include <math.h>

enum {
  HEARTBEAT_S = 60, /* how stale an unchanged ledger's time may get */
  RETRY_S = 10,
  FORGET_S = 30 * 86400, /* a Directory or Sink that is no longer configured */
  BYTES_PER_S = 1 << 20, /* a large file is written less often */
};

struct mlt_keeper {
  const char *path;
  mlt_ledgers loaded, ledgers; /* the second overrides the first, by scope */
  pthread_t thread;
  pthread_mutex_t lock;
  pthread_cond_t changed;
  double written_time;
  bool is_dirty, is_read_only, must_stop, has_stopped;
  int error;
};

static struct mlt_ledger *find(const mlt_ledgers *ledgers, const char *scope) {
  for (size_t i = 0; i < ledgers->len; i++)
    if (strcmp(ledgers->at[i].scope, scope) == 0)
      return &ledgers->at[i];
  return NULL;
}

const mlt_ledgers *mlt_keeper_ledgers(const struct mlt_keeper *keeper) {
  return &keeper->loaded;
}

const struct mlt_ledger *mlt_keeper_find(const struct mlt_keeper *keeper,
                                         const char *scope) {
  static const struct mlt_ledger empty = {.time = NAN};
  const struct mlt_ledger *ledger = find(&keeper->loaded, scope);
  return ledger ? ledger : &empty;
}

#define IS_SAME(a, b)                                                          \
  ((a).len == (b).len &&                                                       \
   (!(a).len || !memcmp((a).at, (b).at, (a).len * sizeof *(a).at)))

void mlt_keeper_publish(struct mlt_keeper *keeper, struct mlt_ledger *ledger) {
  pthread_mutex_lock(&keeper->lock);
  struct mlt_ledger *old = find(&keeper->ledgers, ledger->scope);
  /* Marks are copied whole, so bytes that are equal mean the same. */
  keeper->is_dirty |= !old ||
                      ledger->time - keeper->written_time > HEARTBEAT_S ||
                      !IS_SAME(old->marks, ledger->marks) ||
                      !IS_SAME(old->open, ledger->open) ||
                      !IS_SAME(old->acknowledged, ledger->acknowledged);
  if (old) {
    mlt_ledger_clear(old);
    *old = *ledger;
  } else if (!MLT_PUSH(keeper->ledgers, *ledger)) {
    mlt_ledger_clear(ledger);
  }
  *ledger = (struct mlt_ledger){0};
  if (keeper->is_dirty)
    pthread_cond_broadcast(&keeper->changed);
  pthread_mutex_unlock(&keeper->lock);
}

/* Under the lock. The text is the caller's to free, and NULL on failure. */
static char *print(struct mlt_keeper *keeper, size_t *len) {
  mlt_ledgers all = {0};
  keeper->written_time = mlt_clock(CLOCK_REALTIME);
  if (!(all.at = calloc(keeper->ledgers.len + keeper->loaded.len + 1,
                        sizeof *all.at)))
    return NULL;
  for (size_t i = 0; i < keeper->ledgers.len; i++)
    all.at[all.len++] = keeper->ledgers.at[i];
  for (size_t i = 0; i < keeper->loaded.len; i++) {
    const struct mlt_ledger *ledger = &keeper->loaded.at[i];
    if (!find(&keeper->ledgers, ledger->scope) &&
        keeper->written_time - ledger->time < FORGET_S)
      all.at[all.len++] = *ledger;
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
static double write_file(struct mlt_keeper *keeper) {
  size_t len = 0;
  char *text = print(keeper, &len);
  keeper->is_dirty = false;
  pthread_mutex_unlock(&keeper->lock);
  int error =
      text ? -mlt_state_replace(keeper->path, (struct mlt_str){text, len})
           : ENOMEM;
  free(text);
  if (error && error != keeper->error)
    MLT_LOG(
        LOG_WARNING,
        "StateFile \"%s\": cannot be written: %s; a restart may repeat points, "
        "alerts and tracebacks",
        keeper->path, STRERROR(error));
  else if (!error && keeper->error)
    MLT_LOG(LOG_NOTICE, "StateFile \"%s\": can be written again", keeper->path);
  keeper->error = error;
  pthread_mutex_lock(&keeper->lock);
  keeper->is_dirty |= error != 0;
  return error ? RETRY_S : (double)len / BYTES_PER_S;
}

static void *run(void *argument) {
  struct mlt_keeper *keeper = argument;
  pthread_mutex_lock(&keeper->lock);
  while (!keeper->must_stop) {
    if (!keeper->is_dirty || keeper->is_read_only) {
      pthread_cond_wait(&keeper->changed, &keeper->lock);
      continue;
    }
    double rest_s = write_file(keeper), until = mlt_mono() + rest_s;
    while (!keeper->must_stop &&
           mlt_cond_wait(&keeper->changed, &keeper->lock, until))
      continue;
  }
  if (!keeper->is_read_only)
    write_file(keeper);
  keeper->has_stopped = true;
  pthread_cond_broadcast(&keeper->changed);
  pthread_mutex_unlock(&keeper->lock);
  return NULL;
}

static void load(struct mlt_keeper *keeper) {
  char why[MLT_WHY_SIZE];
  int status = mlt_state_load(keeper->path, &keeper->loaded, why);
  /* A later release's file must still be whole when that release returns. */
  keeper->is_read_only = status == -EPROTO;
  if (status == -ENOENT)
    MLT_LOG(LOG_INFO, "StateFile \"%s\": there is none yet; starting afresh",
            keeper->path);
  else if (status < 0)
    MLT_LOG(LOG_WARNING, "StateFile \"%s\": %s; starting afresh, and %s",
            keeper->path, why,
            keeper->is_read_only
                ? "leaving the file as it is: nothing will be saved"
                : "replacing the file");
}

static void free_keeper(struct mlt_keeper *keeper) {
  mlt_state_clear(&keeper->loaded);
  mlt_state_clear(&keeper->ledgers);
  pthread_mutex_destroy(&keeper->lock);
  pthread_cond_destroy(&keeper->changed);
  free(keeper);
}

struct mlt_keeper *mlt_keeper_start(const char *path) {
  struct mlt_keeper *keeper = calloc(1, sizeof *keeper);
  if (!keeper)
    return NULL;
  keeper->path = path;
  pthread_mutex_init(&keeper->lock, NULL);
  mlt_cond_init(&keeper->changed);
  load(keeper);
  if (mlt_thread_create(&keeper->thread, run, keeper, "mltrain state") == 0)
    return keeper;
  free_keeper(keeper);
  return NULL;
}

bool mlt_keeper_stop(struct mlt_keeper *keeper, double deadline) {
  pthread_mutex_lock(&keeper->lock);
  keeper->must_stop = true;
  pthread_cond_broadcast(&keeper->changed);
  while (!keeper->has_stopped &&
         mlt_cond_wait(&keeper->changed, &keeper->lock, deadline))
    continue;
  bool has_stopped = keeper->has_stopped;
  pthread_mutex_unlock(&keeper->lock);
  if (!has_stopped) {
    pthread_detach(keeper->thread);
    return false;
  }
  pthread_join(keeper->thread, NULL);
  free_keeper(keeper);
  return true;
}
