#include "plugin/worker.h"

#include "plugin/heap.h"
#include "plugin/notify.h"
#include "plugin/outbox.h"
#include "plugin/saver.h"
#include "report/refresh.h"

#include <math.h>

enum {
  READ_BYTES = 4 << 20, /* between looks at the clock */
  LOG_LINES = 100,      /* a poll */
  GAUGES_PER_RUN = 40,  /* a guess, until its values have been counted */
};
/* While alerts are going out, the state is saved this often. A kill repeats
 * only those sent since. */
#define SAVE_ALERTS_S 0.05

/* One sending of every job's series. A poll begins it, and it goes on between
 * polls at the pacer's rate. */
struct round {
  bool is_going; /* it has jobs left to report */
  double began, poll_s;
  size_t gauges, runs;
  double values_per_s;
};

struct mlt_worker {
  struct mlt_worker *prev, *next;
  const struct mlt_directory_options *options;
  const struct mlt_services *services;
  pthread_t thread;
  struct mlt_sender sender;
  atomic_uint beats;
  atomic_bool was_hung, is_abandoned;

  pthread_mutex_t lock; /* for these */
  pthread_cond_t changed;
  uint64_t polls_asked;
  struct mlt_worker_status status;
  bool has_stopped;
  double stop_deadline;

  /* The thread's own. */
  struct mlt_engine *engine;
  struct mlt_output output;
  struct mlt_outbox outbox;
  struct mlt_saver saver;
  struct mlt_health_figures health; /* as of the last poll */
  struct mlt_heap heap;
  struct round round;
  struct mlt_refresh refresh;
  struct mlt_alert_series alert_series;
  bool has_backlog;    /* files have bytes that are not read yet */
  bool has_points;     /* with Points "all": some may wait to be delivered */
  bool is_points_turn; /* they alternate with the other work */
  bool has_logged_drop;
  size_t log_lines; /* in this poll */
};

/* Only collectd's main thread starts and stops workers, and uses this list. */
static struct mlt_worker *running;

/* The engine's output */

/* Shows the watcher that this thread does not hang. */
static void beat(struct mlt_worker *worker) {
  atomic_fetch_add_explicit(&worker->beats, 1, memory_order_relaxed);
}

static bool proceed(void *context) {
  struct mlt_worker *worker = context;
  beat(worker);
  return !worker->sender.must_stop;
}

/* Other plugins' log and notification callbacks run on this thread, and open
 * their files with its rights. False if collectd must not be called at all. */
static bool take_daemon_rights(const struct mlt_worker *worker) {
  if (worker->is_abandoned)
    return false;
  if (worker->options->user)
    mlt_identity_assume(worker->services->own_identity);
  return true;
}

static void take_user_rights(struct mlt_worker *worker) {
  if (!worker->options->user || mlt_identity_assume(worker->options->user))
    return;
  take_daemon_rights(worker);
  MLT_LOG(
      LOG_ERR,
      "Directory \"%s\": cannot take the rights of its User, so it is not read",
      worker->options->config.path);
  worker->sender.must_stop = true;
}

static void on_alert(void *context, const struct mlt_alert *alert) {
  struct mlt_worker *worker = context;
  if (!take_daemon_rights(worker))
    return;
  mlt_status_writer_note_alert(worker->services->status_writer,
                               &worker->options->config, alert);
  mlt_notify(&worker->options->config, alert);
  take_user_rights(worker);
}

static void on_log(void *context, enum mlt_level level, const char *message) {
  struct mlt_worker *worker = context;
  worker->log_lines++; /* the first beyond the limit says so */
  if (worker->log_lines > LOG_LINES + 1 || !take_daemon_rights(worker))
    return;
  if (worker->log_lines > LOG_LINES)
    message = "too many messages in one poll; 'mltrain explain' gives the rest";
  MLT_LOG((int)level, "Directory \"%s\": %s", worker->options->config.path,
          message);
  take_user_rights(worker);
}

static void note_drop(struct mlt_worker *worker) {
  if (!worker->has_logged_drop)
    on_log(worker, MLT_WARNING,
           "out of memory, or too many tracebacks wait for collectd's writers; "
           "some values or tracebacks are left out");
  worker->has_logged_drop = true;
}

static bool on_point(void *context, const struct mlt_gauge *gauge) {
  struct mlt_worker *worker = context;
  return mlt_pacer_send(worker->services->pacer, &worker->sender, gauge, NULL);
}

static void on_gauge(void *context, const struct mlt_gauge *gauge) {
  struct mlt_worker *worker = context;
  const struct mlt_config *config = &worker->options->config;
  /* Refresh is for the jobs' series, and not for those that end a round. */
  double interval_s = config->interval_s;
  if (worker->round.is_going) {
    if (!mlt_refresh_is_due(&worker->refresh, gauge))
      return;
    interval_s = mlt_refresh_interval_s(config);
  }
  worker->round.gauges++;
  if (!mlt_outbox_add_gauge(&worker->outbox, gauge, interval_s))
    note_drop(worker);
}

static void on_traceback(void *context, const char *job, const char *run_path,
                         struct mlt_traceback *traceback) {
  (void)run_path;
  struct mlt_worker *worker = context;
  if (!mlt_outbox_add_traceback(&worker->outbox, job, traceback))
    note_drop(worker);
}

/* The thread */

static void check_alerts(struct mlt_worker *worker) {
  double saved = mlt_mono();
  while (mlt_engine_check(worker->engine)) {
    if (mlt_mono() - saved < SAVE_ALERTS_S || worker->is_abandoned)
      continue;
    mlt_saver_save_alerts(&worker->saver, worker->engine);
    saved = mlt_mono();
  }
  if (proceed(worker))
    mlt_saver_save_poll(&worker->saver, worker->engine);
}

static size_t live_runs(const struct mlt_worker *worker) {
  size_t runs = 0;
  for (size_t state = 0; state < MLT_JOB_STATES; state++)
    runs += worker->health.runs[state];
  return runs;
}

static void begin_round(struct mlt_worker *worker, double poll_s) {
  double interval_s = worker->options->config.interval_s;
  struct round *last = &worker->round;
  /* After an overrun, two rounds in the queue would overtake each other. */
  if (last->is_going || worker->outbox.gauges.len ||
      mlt_mono() - last->began < interval_s / 2)
    return;
  size_t runs = live_runs(worker);
  size_t new_runs = runs > last->runs ? runs - last->runs : 0;
  size_t expected = last->gauges + new_runs * GAUGES_PER_RUN;
  /* A round must fit its interval, whatever the rate that was asked for. */
  double values_per_s = fmax(worker->services->max_values_per_s,
                             3 * (double)expected / interval_s);
  worker->round = (struct round){.is_going = true,
                                 .began = mlt_mono(),
                                 .poll_s = poll_s,
                                 .runs = runs,
                                 .values_per_s = values_per_s};
  mlt_refresh_begin_round(&worker->refresh, worker->round.began);
}

/* The open alerts and the Directory's health are few, and are sent in every
 * round. So a dashboard can tell what is true now. */
static void end_round(struct mlt_worker *worker) {
  worker->round.is_going = false;
  mlt_refresh_end_round(&worker->refresh);
  mlt_engine_report_alerts(worker->engine, &worker->alert_series);
  mlt_engine_report_health(worker->engine, &worker->health,
                           worker->round.poll_s);
}

static void poll_once(struct mlt_worker *worker) {
  double began = mlt_mono(), share_s = worker->options->config.interval_s / 3;
  worker->log_lines = 0;
  if (atomic_exchange(&worker->was_hung, false))
    mlt_engine_note_hang(worker->engine);
  mlt_engine_note_alerts(worker->engine, &worker->alert_series);
  mlt_engine_scan(worker->engine, mlt_now());
  double deadline = mlt_mono() + share_s;
  do
    worker->has_backlog =
        mlt_engine_read(worker->engine, mlt_now(), READ_BYTES);
  while (worker->has_backlog && proceed(worker) && mlt_mono() < deadline);
  check_alerts(worker);
  worker->health = mlt_engine_health(worker->engine);
  if (proceed(worker))
    mlt_status_writer_note_poll(worker->services->status_writer,
                                &worker->options->config, worker->engine,
                                &worker->health);
  worker->has_points = worker->options->config.all_points;
  begin_round(worker, mlt_mono() - began);
  if (proceed(worker))
    mlt_heap_note(&worker->heap, live_runs(worker) + worker->health.loading);
  /* Even when polls overrun, values get their share of the time. */
  worker->sender.holds_until = mlt_mono() + share_s;
}

static void send_values(struct mlt_worker *worker) {
  if (mlt_outbox_is_empty(&worker->outbox) &&
      !mlt_engine_next_values(worker->engine))
    end_round(worker);
  worker->sender.values_per_s =
      fmax(worker->round.values_per_s, worker->services->max_values_per_s);
  mlt_outbox_send(&worker->outbox, worker->services->pacer,
                  worker->services->sinks, &worker->sender);
}

static bool has_values(const struct mlt_worker *worker) {
  return worker->round.is_going || !mlt_outbox_is_empty(&worker->outbox);
}

/* One small piece of what there is to do between polls. Reading on would change
 * what the round reports, so it waits until that is over. */
static void work_between_polls(struct mlt_worker *worker) {
  beat(worker);
  worker->is_points_turn = !worker->is_points_turn;
  bool has_other_work = has_values(worker) || worker->has_backlog;
  /* A round goes first, unless the writers are so slow that it would never end.
   */
  bool is_round_fresh =
      has_values(worker) &&
      mlt_mono() - worker->round.began < worker->options->config.interval_s;
  if (worker->has_points && !is_round_fresh &&
      (worker->is_points_turn || !has_other_work)) {
    worker->sender.values_per_s = worker->services->max_values_per_s;
    worker->has_points = mlt_engine_deliver(worker->engine, mlt_now());
  } else if (has_values(worker)) {
    send_values(worker);
  } else {
    worker->has_backlog =
        mlt_engine_read(worker->engine, mlt_now(), READ_BYTES);
    worker->has_points = worker->options->config.all_points;
  }
}

/* Under the lock. */
static void publish_poll(struct mlt_worker *worker, uint64_t asked) {
  worker->status.polls = asked;
  worker->status.hidden = worker->health.hidden;
  worker->status.hidden_cause = worker->health.hidden_cause;
  memcpy(worker->status.hidden_example, worker->health.hidden_example,
         sizeof worker->status.hidden_example);
  worker->sender.is_wanted = worker->polls_asked > asked;
  pthread_cond_broadcast(&worker->changed);
}

static void *run(void *context) {
  struct mlt_worker *worker = context;
  take_user_rights(worker);
  pthread_mutex_lock(&worker->lock);
  while (!worker->sender.must_stop) {
    uint64_t asked = worker->polls_asked;
    bool has_work =
        has_values(worker) || worker->has_points || worker->has_backlog;
    bool should_poll = has_work ? mlt_sender_must_give_way(&worker->sender)
                                : worker->sender.is_wanted;
    worker->status.is_idle = !should_poll && !has_work;
    if (worker->status.is_idle) {
      pthread_cond_wait(&worker->changed, &worker->lock);
      continue;
    }
    pthread_mutex_unlock(&worker->lock);
    if (should_poll)
      poll_once(worker);
    else
      work_between_polls(worker);
    pthread_mutex_lock(&worker->lock);
    if (should_poll)
      publish_poll(worker, asked);
  }
  double deadline = worker->stop_deadline;
  pthread_mutex_unlock(&worker->lock);
  if (deadline > 0 && !worker->is_abandoned)
    mlt_saver_save_last(&worker->saver, worker->engine, deadline);
  pthread_mutex_lock(&worker->lock);
  worker->has_stopped = true;
  pthread_cond_broadcast(&worker->changed);
  pthread_mutex_unlock(&worker->lock);
  return NULL;
}

/* For other threads */

static void free_worker(struct mlt_worker *worker) {
  mlt_engine_free(worker->engine);
  mlt_outbox_clear(&worker->outbox);
  mlt_refresh_clear(&worker->refresh);
  mlt_alert_series_clear(&worker->alert_series);
  mlt_saver_clear(&worker->saver);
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
  worker->options = options;
  worker->services = services;
  worker->sender.interval = DOUBLE_TO_CDTIME_T(options->config.interval_s);
  worker->status.is_idle = true;
  worker->round.began = -INFINITY;
  worker->refresh.config = &options->config;
  worker->output = (struct mlt_output){.context = worker,
                                       .gauge = on_gauge,
                                       .point = on_point,
                                       .alert = on_alert,
                                       .traceback = on_traceback,
                                       .log = on_log,
                                       .proceed = proceed};
  worker->saver.writer = services->state_writer;
  worker->saver.pacer = services->pacer;
  sstrncpy(worker->saver.scope, scope, sizeof worker->saver.scope);
  pthread_mutex_init(&worker->lock, NULL);
  mlt_cond_init(&worker->changed);
  worker->engine = mlt_engine_create(&options->config, &worker->output,
                                     &services->processes);
  if (worker->engine && mlt_saver_restore(&worker->saver, worker->engine) &&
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
  worker->sender.is_wanted = true;
  worker->status.is_idle = false;
  pthread_cond_broadcast(&worker->changed);
  while (!is_overrunning && worker->status.polls < worker->polls_asked &&
         mlt_cond_wait(&worker->changed, &worker->lock, deadline))
    continue;
  struct mlt_worker_status status = worker->status;
  pthread_mutex_unlock(&worker->lock);
  double blocked_since = worker->sender.blocked_since;
  status.beats = worker->beats + worker->sender.beats;
  status.blocked_s = blocked_since ? mlt_mono() - blocked_since : 0;
  return status;
}

void mlt_worker_note_hang(struct mlt_worker *worker) {
  worker->was_hung = true;
}

static void ask_to_stop(struct mlt_worker *worker, double deadline) {
  pthread_mutex_lock(&worker->lock);
  worker->stop_deadline = deadline;
  worker->sender.must_stop = true;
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
  worker->is_abandoned = !has_stopped;
  pthread_mutex_unlock(&worker->lock);
  if (!has_stopped) {
    pthread_detach(worker->thread);
    return false;
  }
  pthread_join(worker->thread, NULL);
  free_worker(worker);
  return true;
}
