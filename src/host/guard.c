#include "host/guard.h"

#include "base/containers.h"

#include <errno.h>
#include <sys/fsuid.h>
#include <unistd.h>

#define PATIENCE_S 1.0

/* A thread and its one call. It frees itself if it was dismissed in a call. */
struct helper {
  pthread_t thread;
  pthread_mutex_t lock;
  pthread_cond_t changed;
  struct mlt_procfs proc;
  bool is_busy, is_dismissed, frees_itself;
  uint64_t key;
  mlt_guarded_call *call;
  MLT_ARRAY(char) data;
  int result;
};

struct mlt_guard {
  struct mlt_procfs proc;
  struct helper *ready; /* or NULL */
  struct helper *hung[MLT_MAX_HUNG_CALLS];
  size_t hung_count;
};

void mlt_thread_take_own_rights(void) {
  setfsuid(geteuid());
  setfsgid(getegid());
}

static void free_helper(struct helper *helper) {
  pthread_cond_destroy(&helper->changed);
  pthread_mutex_destroy(&helper->lock);
  free(helper->data.at);
  free(helper);
}

static void *serve(void *argument) {
  struct helper *helper = argument;
  pthread_mutex_lock(&helper->lock);
  while (!helper->is_dismissed) {
    if (!helper->is_busy) {
      pthread_cond_wait(&helper->changed, &helper->lock);
      continue;
    }
    pthread_mutex_unlock(&helper->lock);
    int result = helper->call(&helper->proc, helper->data.at);
    pthread_mutex_lock(&helper->lock);
    helper->result = result;
    helper->is_busy = false;
    pthread_cond_signal(&helper->changed);
  }
  bool frees_itself = helper->frees_itself;
  pthread_mutex_unlock(&helper->lock);
  if (frees_itself)
    free_helper(helper);
  return NULL;
}

static struct helper *start_helper(const struct mlt_procfs *proc) {
  struct helper *helper = calloc(1, sizeof *helper);
  if (!helper)
    return NULL;
  helper->proc = *proc;
  pthread_mutex_init(&helper->lock, NULL);
  mlt_cond_init(&helper->changed);
  if (mlt_thread_start(&helper->thread, serve, helper) != 0) {
    free_helper(helper);
    return NULL;
  }
  return helper;
}

static void dismiss(struct helper *helper) {
  pthread_mutex_lock(&helper->lock);
  pthread_t thread = helper->thread;
  bool is_busy = helper->is_busy;
  helper->is_dismissed = true;
  helper->frees_itself = is_busy;
  pthread_cond_signal(&helper->changed);
  pthread_mutex_unlock(&helper->lock);
  if (is_busy) {
    pthread_detach(thread);
  } else {
    pthread_join(thread, NULL);
    free_helper(helper);
  }
}

struct mlt_guard *mlt_guard_create(const struct mlt_procfs *proc) {
  struct mlt_guard *guard = calloc(1, sizeof *guard);
  if (guard)
    guard->proc = *proc;
  return guard;
}

void mlt_guard_destroy(struct mlt_guard *guard) {
  if (!guard)
    return;
  if (guard->ready)
    dismiss(guard->ready);
  for (size_t i = 0; i < guard->hung_count; i++)
    dismiss(guard->hung[i]);
  free(guard);
}

bool mlt_guard_is_hung(struct mlt_guard *guard, uint64_t key) {
  bool is_hung = false;
  for (size_t i = guard->hung_count; i-- > 0;) {
    struct helper *helper = guard->hung[i];
    pthread_mutex_lock(&helper->lock);
    bool is_busy = helper->is_busy;
    pthread_mutex_unlock(&helper->lock);
    if (!is_busy) {
      dismiss(helper);
      guard->hung[i] = guard->hung[--guard->hung_count];
    } else if (helper->key == key) {
      is_hung = true;
    }
  }
  return is_hung;
}

int mlt_guard_run(struct mlt_guard *guard, uint64_t key, mlt_guarded_call *call,
                  void *data, size_t size) {
  if (mlt_guard_is_hung(guard, key))
    return -ETIMEDOUT;
  if (guard->hung_count == MLT_MAX_HUNG_CALLS)
    return -EMFILE;
  if (!guard->ready)
    guard->ready = start_helper(&guard->proc);
  struct helper *helper = guard->ready;
  if (!helper || !MLT_RESERVE(helper->data, size))
    return -ENOMEM;

  memcpy(helper->data.at, data, size);
  double deadline = mlt_mono() + PATIENCE_S;
  pthread_mutex_lock(&helper->lock);
  helper->key = key;
  helper->call = call;
  helper->is_busy = true;
  pthread_cond_signal(&helper->changed);
  while (helper->is_busy)
    if (!mlt_cond_wait(&helper->changed, &helper->lock, deadline))
      break;
  bool is_hung = helper->is_busy;
  pthread_mutex_unlock(&helper->lock);

  if (is_hung) {
    guard->hung[guard->hung_count++] = helper;
    guard->ready = NULL;
    return -ETIMEDOUT;
  }
  memcpy(data, helper->data.at, size);
  return helper->result;
}
