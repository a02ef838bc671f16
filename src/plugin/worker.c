/* A Directory's worker thread, and the engine's output into collectd. */
#include "plugin/watcher.h"

#include "plugin/notify.h"

#include <math.h>

enum {
  READ_BYTES = 4 << 20,        /* between looks at the clock */
  PACED_READ_BYTES = 32 << 10, /* likewise, when every point is dispatched */
  LOG_LINES = 100,             /* a poll */
  GAUGES_PER_RUN = 40,         /* a guess, until one report has been counted */
};

static bool proceed(void *context) {
  struct mlt_watcher *watcher = context;
  atomic_fetch_add_explicit(&watcher->beats, 1, memory_order_relaxed);
  return !watcher->sender.must_stop;
}

static bool on_point(void *context, const struct mlt_gauge *gauge) {
  struct mlt_watcher *watcher = context;
  return proceed(watcher) && mlt_pacer_send(watcher->services->pacer,
                                            &watcher->sender, gauge, NULL);
}

static void on_gauge(void *context, const struct mlt_gauge *gauge) {
  ((struct mlt_watcher *)context)->gauges++;
  on_point(context, gauge);
}

/* Other plugins' log and notification callbacks run on this thread, and open
 * their files with its rights. False if collectd must not be called at all. */
static bool leave_user(const struct mlt_watcher *watcher) {
  if (watcher->is_abandoned)
    return false;
  if (watcher->options->user)
    mlt_identity_assume(watcher->services->own_identity);
  return true;
}

static void enter_user(struct mlt_watcher *watcher) {
  if (!watcher->options->user || mlt_identity_assume(watcher->options->user))
    return;
  leave_user(watcher);
  MLT_LOG(
      LOG_ERR,
      "Directory \"%s\": cannot take the rights of its User, so it is not read",
      watcher->options->config.path);
  watcher->sender.must_stop = true;
}

static void on_alert(void *context, const struct mlt_alert *alert) {
  struct mlt_watcher *watcher = context;
  if (!leave_user(watcher))
    return;
  mlt_notify(&watcher->options->config, alert);
  enter_user(watcher);
}

static void on_log(void *context, enum mlt_level level, const char *message) {
  struct mlt_watcher *watcher = context;
  if (watcher->log_lines++ > LOG_LINES || !leave_user(watcher))
    return;
  MLT_LOG(
      (int)level, "Directory \"%s\": %s", watcher->options->config.path,
      watcher->log_lines > LOG_LINES
          ? "too many messages in one poll; 'mltrain explain' gives the rest"
          : message);
  enter_user(watcher);
}

static void on_traceback(void *context, const char *job, const char *run_path,
                         struct mlt_traceback *traceback) {
  (void)run_path;
  struct mlt_watcher *watcher = context;
  if (proceed(watcher))
    mlt_sinks_announce(watcher->services->sinks, &watcher->sender, job,
                       traceback);
}

static bool copy_marks(struct mlt_saved_state *to,
                       const struct mlt_saved_state *from) {
  to->delivered.len = 0;
  if (!MLT_RESERVE(to->delivered, from->delivered.len + 1))
    return false;
  for (size_t i = 0; i < from->delivered.len; i++)
    to->delivered.at[to->delivered.len++] = from->delivered.at[i];
  return true;
}

/* Publishes the alerts as they stand. The marks are those of points that have
 * left collectd, so that after a kill some repeat and none is lost. */
static void save(struct mlt_watcher *watcher, bool is_final) {
  struct mlt_pacer *pacer = watcher->services->pacer;
  __typeof__(*watcher->recent) *recent = watcher->recent;
  struct mlt_saved_state ledger = {0};
  uint64_t ticket = mlt_pacer_ticket(pacer);
  memcpy(ledger.scope, watcher->scope, sizeof ledger.scope);
  bool ok = mlt_engine_save(watcher->engine, &ledger);
  /* On a clean stop, collectd flushes its writers after its queue has gone. */
  if (!is_final || !mlt_pacer_drain(pacer, ticket, watcher->stop_deadline)) {
    if (ok && !is_final &&
        mlt_pacer_drain(pacer, recent[MLT_MARK_LAG].ticket, 0)) {
      mlt_saved_state_clear(&recent[0].ledger);
      memmove(recent, recent + 1, MLT_MARK_LAG * sizeof *recent);
      recent[MLT_MARK_LAG].ledger =
          (struct mlt_saved_state){.delivered = ledger.delivered};
      recent[MLT_MARK_LAG].ticket = ticket;
      memset(&ledger.delivered, 0, sizeof ledger.delivered);
    }
    ok = ok && copy_marks(&ledger, &recent[0].ledger);
  }
  if (ok && !watcher->is_abandoned)
    mlt_state_writer_publish(watcher->services->state_writer, &ledger);
  mlt_saved_state_clear(&ledger);
}

static bool read_some(struct mlt_watcher *watcher) {
  return mlt_engine_read(watcher->engine, mlt_now(),
                         watcher->options->config.all_points ? PACED_READ_BYTES
                                                             : READ_BYTES);
}

/* A report must fit its interval, whatever the rate that was asked for. */
static void report(struct mlt_watcher *watcher, double poll_s) {
  struct mlt_health_figures health = mlt_engine_health(watcher->engine);
  double usual_per_s = watcher->sender.values_per_s;
  size_t expected = watcher->gauges + health.loading * GAUGES_PER_RUN;
  watcher->sender.values_per_s = fmax(
      usual_per_s, 3 * (double)expected / watcher->options->config.interval_s);
  watcher->gauges = 0;
  mlt_engine_report(watcher->engine);
  mlt_engine_report_health(watcher->engine, poll_s);
  watcher->sender.values_per_s = usual_per_s;

  pthread_mutex_lock(&watcher->lock);
  watcher->hidden = health.hidden;
  memcpy(watcher->hidden_example, health.hidden_example,
         sizeof watcher->hidden_example);
  pthread_mutex_unlock(&watcher->lock);
}

/* True if there is a backlog, to be read between polls. */
static bool poll_once(struct mlt_watcher *watcher) {
  double began = mlt_mono();
  watcher->log_lines = 0;
  mlt_engine_scan(watcher->engine, mlt_now());
  double deadline = mlt_mono() + watcher->options->config.interval_s / 3;
  bool has_backlog;
  do
    has_backlog = read_some(watcher);
  while (has_backlog && proceed(watcher) && mlt_mono() < deadline);
  if (atomic_exchange(&watcher->was_hung, false))
    mlt_engine_resume(watcher->engine, mlt_now());
  /* After an overrun, two reports in the queue would overtake each other. */
  if (proceed(watcher) && mlt_mono() - watcher->reported >=
                              watcher->options->config.interval_s / 2) {
    watcher->reported = mlt_mono();
    report(watcher, mlt_mono() - began);
    save(watcher, false);
  }
  return has_backlog;
}

void *mlt_worker_run(void *context) {
  struct mlt_watcher *watcher = context;
  bool has_backlog = false;
  enter_user(watcher);
  pthread_mutex_lock(&watcher->lock);
  while (!watcher->sender.must_stop) {
    uint64_t asked = watcher->polls_asked;
    bool is_asked = watcher->polls_done < asked;
    watcher->is_idle = !is_asked && !has_backlog;
    if (watcher->is_idle) {
      pthread_cond_wait(&watcher->changed, &watcher->lock);
      continue;
    }
    pthread_mutex_unlock(&watcher->lock);
    has_backlog = is_asked ? poll_once(watcher) : read_some(watcher);
    pthread_mutex_lock(&watcher->lock);
    watcher->polls_done = asked;
    if (is_asked)
      pthread_cond_broadcast(&watcher->changed);
  }
  bool is_stopping = watcher->stop_deadline > 0;
  pthread_mutex_unlock(&watcher->lock);
  if (is_stopping && !watcher->is_abandoned)
    save(watcher, true);
  pthread_mutex_lock(&watcher->lock);
  watcher->has_stopped = true;
  pthread_cond_broadcast(&watcher->changed);
  pthread_mutex_unlock(&watcher->lock);
  return NULL;
}

bool mlt_worker_prepare(struct mlt_watcher *watcher) {
  const struct mlt_state_writer *state_writer = watcher->services->state_writer;
  watcher->reported = -INFINITY;
  watcher->output = (struct mlt_output){.context = watcher,
                                        .gauge = on_gauge,
                                        .point = on_point,
                                        .alert = on_alert,
                                        .traceback = on_traceback,
                                        .log = on_log,
                                        .proceed = proceed};
  watcher->engine =
      mlt_engine_create(&watcher->options->config, &watcher->output);
  const struct mlt_saved_state *own =
      mlt_state_writer_find(state_writer, watcher->scope);
  const mlt_saved_states *all = mlt_state_writer_loaded(state_writer);
  bool ok = watcher->engine != NULL;
  for (size_t i = 0; ok && i < all->len; i++)
    ok = mlt_engine_restore(watcher->engine, &all->at[i], &all->at[i] == own);
  for (size_t i = 0; ok && i <= MLT_MARK_LAG; i++)
    ok = copy_marks(&watcher->recent[i].ledger, own);
  return ok;
}

void mlt_worker_clear(struct mlt_watcher *watcher) {
  mlt_engine_free(watcher->engine);
  for (size_t i = 0; i <= MLT_MARK_LAG; i++)
    mlt_saved_state_clear(&watcher->recent[i].ledger);
}
