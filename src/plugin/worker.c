#include "plugin/worker.h"

#include "plugin/poller.h"

struct mlt_worker {
  struct mlt_worker *prev, *next;
  pthread_t thread;
  struct mlt_poller poller;

  pthread_mutex_t lock; /* for these */
  pthread_cond_t changed;
  uint64_t polls_asked;
  struct mlt_worker_status status;
  bool has_stopped;
  double stop_deadline;
};

/* Only collectd's main thread starts and stops workers, and uses this list. */
static struct mlt_worker *running;

/* The thread */

/* Under the lock. */
static void publish_poll(struct mlt_worker *worker, uint64_t asked) {
  const struct mlt_health_figures *health = &worker->poller.health;
  worker->status.polls = asked;
  worker->status.hidden = health->hidden;
  worker->status.hidden_cause = health->hidden_cause;
  memcpy(worker->status.hidden_example, health->hidden_example,
         sizeof worker->status.hidden_example);
  worker->poller.sender.is_wanted = worker->polls_asked > asked;
  pthread_cond_broadcast(&worker->changed);
}

static void *run(void *context) {
  struct mlt_worker *worker = context;
  struct mlt_poller *poller = &worker->poller;
  mlt_poller_take_user_rights(poller);
  pthread_mutex_lock(&worker->lock);
  while (!poller->sender.must_stop) {
    uint64_t asked = worker->polls_asked;
    bool has_work = mlt_poller_has_work(poller);
    bool should_poll = has_work ? mlt_sender_must_give_way(&poller->sender)
                                : poller->sender.is_wanted;
    worker->status.is_idle = !should_poll && !has_work;
    if (worker->status.is_idle) {
      pthread_cond_wait(&worker->changed, &worker->lock);
      continue;
    }
    pthread_mutex_unlock(&worker->lock);
    if (should_poll)
      mlt_poller_poll(poller);
    else
      mlt_poller_work(poller);
    pthread_mutex_lock(&worker->lock);
    if (should_poll)
      publish_poll(worker, asked);
  }
  double deadline = worker->stop_deadline;
  pthread_mutex_unlock(&worker->lock);
  if (deadline > 0 && !poller->is_abandoned)
    mlt_saver_save_last(&poller->saver, poller->engine, deadline);
  pthread_mutex_lock(&worker->lock);
  worker->has_stopped = true;
  pthread_cond_broadcast(&worker->changed);
  pthread_mutex_unlock(&worker->lock);
  return NULL;
}

/* For other threads */

static void free_worker(struct mlt_worker *worker) {
  mlt_poller_clear(&worker->poller);
  pthread_mutex_destroy(&worker->lock);
  pthread_cond_destroy(&worker->changed);
  free(worker);
}

struct mlt_worker *mlt_worker_start(const struct mlt_directory_options *options,
                                    const struct mlt_services *services,
                                    const char *scope) {
  struct mlt_worker *worker = calloc(1, sizeof *worker);
  if (!worker)
    return NULL;
  worker->status.is_idle = true;
  pthread_mutex_init(&worker->lock, NULL);
  mlt_cond_init(&worker->changed);
  if (mlt_poller_init(&worker->poller, options, services, scope) &&
      mlt_thread_create(&worker->thread, run, worker, "mltrain poll") == 0) {
    DL_APPEND(running, worker);
    return worker;
  }
  free_worker(worker);
  return NULL;
}

struct mlt_worker_status mlt_worker_poll(struct mlt_worker *worker,
                                         double deadline) {
  pthread_mutex_lock(&worker->lock);
  bool is_overrunning = worker->status.polls < worker->polls_asked;
  worker->polls_asked++;
  worker->poller.sender.is_wanted = true;
  worker->status.is_idle = false;
  pthread_cond_broadcast(&worker->changed);
  while (!is_overrunning && worker->status.polls < worker->polls_asked &&
         mlt_cond_wait(&worker->changed, &worker->lock, deadline))
    continue;
  struct mlt_worker_status status = worker->status;
  pthread_mutex_unlock(&worker->lock);
  double blocked_since = worker->poller.sender.blocked_since;
  status.beats = worker->poller.beats + worker->poller.sender.beats;
  status.blocked_s = blocked_since ? mlt_mono() - blocked_since : 0;
  return status;
}

void mlt_worker_note_hang(struct mlt_worker *worker) {
  worker->poller.was_hung = true;
}

static void ask_to_stop(struct mlt_worker *worker, double deadline) {
  pthread_mutex_lock(&worker->lock);
  worker->stop_deadline = deadline;
  worker->poller.sender.must_stop = true;
  pthread_cond_broadcast(&worker->changed);
  pthread_mutex_unlock(&worker->lock);
}

void mlt_workers_ask_to_stop(double deadline) {
  for (struct mlt_worker *worker = running; worker; worker = worker->next)
    ask_to_stop(worker, deadline);
}

bool mlt_worker_stop(struct mlt_worker *worker, double deadline) {
  DL_DELETE(running, worker);
  ask_to_stop(worker, deadline);
  pthread_mutex_lock(&worker->lock);
  /* The worker itself waits for the queue until the deadline. */
  while (!worker->has_stopped &&
         mlt_cond_wait(&worker->changed, &worker->lock, deadline + 0.1))
    continue;
  bool has_stopped = worker->has_stopped;
  worker->poller.is_abandoned = !has_stopped;
  pthread_mutex_unlock(&worker->lock);
  if (!has_stopped) {
    pthread_detach(worker->thread);
    return false;
  }
  pthread_join(worker->thread, NULL);
  free_worker(worker);
  return true;
}
