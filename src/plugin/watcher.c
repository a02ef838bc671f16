#include "plugin/watcher.h"

#include "output/names.h"
#include "plugin/notify.h"

#include <math.h>

/* Shutdown waits for read callbacks, whatever their interval. */
#define LONGEST_WAIT_S 1.0

static void name_scopes(struct mlt_watcher *watcher) {
  const struct mlt_config *config = &watcher->options->config;
  char text[2 * PATH_MAX];
  ssnprintf(text, sizeof text, "%s%s%s",
            config->instance ? config->instance : "",
            config->instance ? ":" : "", config->path);
  mlt_name_between(watcher->scope, "directory-", mlt_str(text), 0, "");
  mlt_name_between(watcher->blind_scope, "blind-", mlt_str(text), 0, "");
}

static void free_watcher(struct mlt_watcher *watcher) {
  mlt_worker_clear(watcher);
  pthread_mutex_destroy(&watcher->lock);
  pthread_cond_destroy(&watcher->changed);
  free(watcher);
}

struct mlt_watcher *
mlt_watcher_start(const struct mlt_directory_options *options,
                  const struct mlt_services *services) {
  struct mlt_watcher *watcher = calloc(1, sizeof *watcher);
  if (!watcher)
    return NULL;
  watcher->options = options;
  watcher->services = services;
  watcher->sender.interval = DOUBLE_TO_CDTIME_T(options->config.interval_s);
  watcher->sender.values_per_s = services->max_values_per_s;
  watcher->is_idle = true;
  watcher->moved = watcher->sighted = mlt_mono();
  name_scopes(watcher);
  watcher->is_blind =
      mlt_state_writer_find(services->state_writer, watcher->blind_scope)
          ->open.len > 0;
  pthread_mutex_init(&watcher->lock, NULL);
  mlt_cond_init(&watcher->changed);
  if (mlt_worker_prepare(watcher) &&
      mlt_thread_create(&watcher->thread, mlt_worker_run, watcher,
                        "mltrain poll") == 0)
    return watcher;
  free_watcher(watcher);
  return NULL;
}

static void set_blind(struct mlt_watcher *watcher, bool is_blind,
                      const char *text) {
  const struct mlt_config *config = &watcher->options->config;
  struct mlt_open_alert open = {.alert = "blind",
                                .severity = MLT_SEVERITY_WARNING};
  char line[PATH_MAX + 512], message[NOTIF_MAX_MSG_LEN];
  mlt_directory_name(open.run, config);
  ssnprintf(line, sizeof line, "%s: %s", config->path, text);
  mlt_notify(config,
             &(struct mlt_alert){
                 MLT_ALERT_BLIND,
                 is_blind ? MLT_SEVERITY_WARNING : MLT_SEVERITY_OKAY, open.run,
                 mlt_text_printable(message, sizeof message, mlt_str(line)), "",
                 "", -1, 0, MLT_NO_STEP});
  watcher->is_blind = is_blind;
  struct mlt_saved_state ledger = {.time = mlt_clock(CLOCK_REALTIME)};
  memcpy(ledger.scope, watcher->blind_scope, sizeof ledger.scope);
  if (!is_blind || MLT_PUSH(ledger.open, open))
    mlt_state_writer_publish(watcher->services->state_writer, &ledger);
}

/* What the worker last said, copied under the lock. */
struct sight {
  bool is_idle, has_polled;
  size_t hidden;
  char example[256];
};

static void judge_sight(struct mlt_watcher *watcher,
                        const struct sight *sight) {
  const struct mlt_alert_settings *rules = watcher->options->config.alerts;
  const struct mlt_alert_settings *rule = &rules[MLT_ALERT_BLIND];
  double now = mlt_mono();
  unsigned beats = watcher->beats;
  bool has_moved = sight->is_idle || beats != watcher->seen_beats;
  bool is_waiting = watcher->sender.is_waiting;
  watcher->seen_beats = beats;
  watcher->moved = has_moved ? now : watcher->moved;
  watcher->sighted = sight->hidden ? watcher->sighted : now;
  /* Jobs on a mount that hung have hung with it, through no fault of theirs. */
  if (!is_waiting &&
      now - watcher->moved >
          fmin(rule->after_s, rules[MLT_ALERT_STALL].after_s / 2))
    watcher->was_hung = true;

  if (sight->has_polled && sight->hidden)
    watcher->is_blind_in_part = true;
  char text[512], duration[MLT_DURATION_SIZE];
  bool is_hung = now - watcher->moved > rule->after_s;
  /* One private directory must not keep a hung mount from being told. */
  bool is_worse = is_hung && watcher->is_blind_in_part;
  if ((!watcher->is_blind || is_worse) && rule->enabled &&
      (is_hung || now - watcher->sighted > rule->after_s)) {
    watcher->is_blind_in_part = !is_hung;
    if (is_hung)
      ssnprintf(text, sizeof text,
                "a poll has hung for %s, waiting for %s; no run is watched",
                mlt_text_duration(duration, now - watcher->moved),
                is_waiting ? "collectd's writers" : "the storage");
    else
      ssnprintf(text, sizeof text, "%zu path%s cannot be watched, such as %s",
                sight->hidden, sight->hidden == 1 ? "" : "s", sight->example);
    set_blind(watcher, true, text);
  } else if (watcher->is_blind &&
             (!rule->enabled ||
              (has_moved && sight->has_polled && !sight->hidden))) {
    set_blind(watcher, false,
              rule->enabled ? "every run can be watched again"
                            : "this alert is now switched off");
  }
}

void mlt_watcher_tick(struct mlt_watcher *watcher) {
  double deadline = mlt_mono() + fmin(watcher->options->config.interval_s / 2,
                                      LONGEST_WAIT_S);
  pthread_mutex_lock(&watcher->lock);
  bool is_overrunning = watcher->polls_done < watcher->polls_asked;
  watcher->polls_asked++;
  watcher->is_idle = false;
  pthread_cond_broadcast(&watcher->changed);
  while (!is_overrunning && watcher->polls_done < watcher->polls_asked &&
         mlt_cond_wait(&watcher->changed, &watcher->lock, deadline))
    continue;
  struct sight sight = {watcher->is_idle,
                        watcher->polls_done > watcher->seen_polls,
                        watcher->hidden, ""};
  watcher->seen_polls = watcher->polls_done;
  memcpy(sight.example, watcher->hidden_example, sizeof sight.example);
  pthread_mutex_unlock(&watcher->lock);
  judge_sight(watcher, &sight);
}

bool mlt_watcher_stop(struct mlt_watcher *watcher, double deadline) {
  pthread_mutex_lock(&watcher->lock);
  watcher->stop_deadline = deadline;
  watcher->sender.must_stop = true;
  pthread_cond_broadcast(&watcher->changed);
  /* The worker itself waits for the queue until the deadline. */
  while (!watcher->has_stopped &&
         mlt_cond_wait(&watcher->changed, &watcher->lock, deadline + 0.1))
    continue;
  bool has_stopped = watcher->has_stopped;
  watcher->is_abandoned = !has_stopped;
  pthread_mutex_unlock(&watcher->lock);
  if (!has_stopped) {
    MLT_LOG(LOG_WARNING, "Directory \"%s\": a poll hangs; stopping without it",
            watcher->options->config.path);
    pthread_detach(watcher->thread);
    return false;
  }
  pthread_join(watcher->thread, NULL);
  free_watcher(watcher);
  return true;
}
