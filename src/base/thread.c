#include "base/thread.h"

#include <signal.h>

int mlt_thread_start(pthread_t *thread, void *(*run)(void *), void *argument) {
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  int error = pthread_create(thread, NULL, run, argument);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  return -error;
}

static void *run_to_end(void *argument) {
  struct mlt_background *thread = argument;
  thread->run(thread->context);
  pthread_mutex_lock(&thread->lock);
  thread->has_ended = true;
  pthread_cond_broadcast(&thread->changed);
  pthread_mutex_unlock(&thread->lock);
  return NULL;
}

static void destroy_lock(struct mlt_background *thread) {
  pthread_cond_destroy(&thread->changed);
  pthread_mutex_destroy(&thread->lock);
}

int mlt_background_start(struct mlt_background *thread, const char *name,
                         void (*run)(void *context), void *context) {
  *thread = (struct mlt_background){
      .lock = PTHREAD_MUTEX_INITIALIZER, .run = run, .context = context};
  mlt_cond_init(&thread->changed);
  int status = mlt_thread_start(&thread->id, run_to_end, thread);
  if (status < 0) {
    destroy_lock(thread);
    return status;
  }
  pthread_setname_np(thread->id, name);
  return 0;
}

void mlt_background_pause(struct mlt_background *thread, double seconds) {
  double until = mlt_mono() + seconds;
  while (!thread->must_stop &&
         mlt_cond_wait(&thread->changed, &thread->lock, until))
    continue;
}

/* Returns whether it has ended by the deadline. */
static bool ask_to_stop(struct mlt_background *thread, double deadline) {
  pthread_mutex_lock(&thread->lock);
  thread->must_stop = true;
  pthread_cond_broadcast(&thread->changed);
  while (!thread->has_ended &&
         mlt_cond_wait(&thread->changed, &thread->lock, deadline))
    continue;
  bool has_ended = thread->has_ended;
  pthread_mutex_unlock(&thread->lock);
  return has_ended;
}

bool mlt_background_stop_or_leave(struct mlt_background *thread,
                                  double deadline) {
  if (!ask_to_stop(thread, deadline)) {
    pthread_detach(thread->id);
    return false;
  }
  pthread_join(thread->id, NULL);
  destroy_lock(thread);
  return true;
}

void mlt_background_stop_or_cancel(struct mlt_background *thread,
                                   double deadline) {
  if (!ask_to_stop(thread, deadline))
    thread->cancel = true;
  pthread_join(thread->id, NULL);
  destroy_lock(thread);
}
