#include "plugin/sinks.h"

#include "output/names.h"
#include "plugin/notify.h"
#include "plugin/taps.h"

#include <curl/curl.h>
#include <math.h>

#define TRACEBACK_PLUGIN MLT_PLUGIN "_traceback"
#define ID_KEY "mltrain_traceback_id"
enum { MAX_PARCELS = 4096, PARCEL_S = 60, MAX_ACKNOWLEDGED = 16384 };

/* A traceback whose value is on its way through collectd. */
struct parcel {
  UT_hash_handle hh;
  uint64_t id;
  struct mlt_traceback *traceback;
  double sent;
  char job[MLT_NAME_SIZE];
};

/* A traceback that a sink has acknowledged, or has in its queue. */
struct receipt {
  UT_hash_handle hh;
  uint64_t id;
  char job[MLT_NAME_SIZE]; /* "" once acknowledged */
};

/* One <Sink>. */
struct outlet {
  struct mlt_sinks *sinks;
  const struct mlt_sink_config *config;
  struct mlt_sink *sink;
  struct receipt *receipts;  /* the longest unused first */
  char scope[MLT_NAME_SIZE]; /* its name in the state file and in series */
  pthread_t stopper;
  bool has_stopper;
};

struct mlt_sinks {
  struct mlt_state_writer *state_writer;
  struct mlt_pacer *pacer;
  pthread_mutex_t lock; /* for parcels and receipts */
  struct parcel *parcels;
  size_t count;
  struct outlet outlets[];
};

static void free_parcel(struct parcel *parcel) {
  mlt_traceback_release(parcel->traceback);
  free(parcel);
}

static void discard_parcel(struct mlt_sinks *sinks, struct parcel *parcel) {
  HASH_DEL(sinks->parcels, parcel);
  free_parcel(parcel);
}

static bool keep_parcel(struct mlt_sinks *sinks, const char *job,
                        struct mlt_traceback *traceback) {
  struct parcel *old;
  pthread_mutex_lock(&sinks->lock);
  HASH_FIND(hh, sinks->parcels, &traceback->id, sizeof traceback->id, old);
  if (old)
    discard_parcel(sinks, old);
  else if (HASH_COUNT(sinks->parcels) == MAX_PARCELS)
    discard_parcel(sinks, sinks->parcels);
  struct parcel *parcel = MLT_ADD_NEW(sinks->parcels, id, traceback->id);
  bool is_kept = parcel != NULL;
  if (is_kept) {
    parcel->traceback = mlt_traceback_hold(traceback);
    parcel->sent = mlt_mono();
    sstrncpy(parcel->job, job, sizeof parcel->job);
  }
  pthread_mutex_unlock(&sinks->lock);
  return is_kept;
}

bool mlt_sinks_announce(struct mlt_sinks *sinks, struct mlt_sender *sender,
                        const char *job, struct mlt_traceback *traceback) {
  /* Only an id: meta data leaks through several writers, and stays cached. */
  meta_data_t *meta = meta_data_create();
  bool is_done = true;
  if (!meta || meta_data_add_unsigned_int(meta, ID_KEY, traceback->id) != 0 ||
      (sinks->count && !keep_parcel(sinks, job, traceback)))
    MLT_LOG(LOG_WARNING, "%s: out of memory; a traceback is not relayed",
            traceback->run);
  else
    is_done = mlt_pacer_send(
        sinks->pacer, sender,
        &(struct mlt_gauge){TRACEBACK_PLUGIN, traceback->run, "count",
                            mlt_cause_name(traceback->cause), 1, NAN},
        meta);
  meta_data_destroy(meta);
  return is_done;
}

/* Under the lock. The jobs with tracebacks in the queue are read again after a
 * restart, however old they are by then. */
static void publish(const struct outlet *outlet) {
  struct mlt_saved_state saved = {.time = mlt_clock(CLOCK_REALTIME)};
  memcpy(saved.scope, outlet->scope, sizeof saved.scope);
  bool ok = true;
  MLT_EACH (receipt, outlet->receipts) {
    struct mlt_open_alert open = {0};
    memcpy(open.job, receipt->job, sizeof open.job);
    if (open.job[0])
      ok = ok && MLT_PUSH(saved.open, open);
    else
      ok = ok && MLT_PUSH(saved.acknowledged, receipt->id);
  }
  if (ok)
    mlt_state_writer_publish(outlet->sinks->state_writer, &saved);
  mlt_saved_state_clear(&saved);
}

static void discard_receipt(struct outlet *outlet, struct receipt *receipt) {
  HASH_DEL(outlet->receipts, receipt);
  free(receipt);
}

/* Under the lock. Makes it the most recently used. True if it is new. */
static bool touch_receipt(struct outlet *outlet, uint64_t id, const char *job) {
  struct receipt *receipt;
  HASH_FIND(hh, outlet->receipts, &id, sizeof id, receipt);
  if (receipt) {
    HASH_DEL(outlet->receipts, receipt);
    MLT_ADD_OR_FREE(outlet->receipts, receipt, &receipt->id, sizeof id);
    return false;
  }
  if (HASH_COUNT(outlet->receipts) >=
      MAX_ACKNOWLEDGED + outlet->config->max_queue)
    discard_receipt(outlet, outlet->receipts);
  receipt = MLT_ADD_NEW(outlet->receipts, id, id);
  if (receipt)
    sstrncpy(receipt->job, job, sizeof receipt->job);
  return true;
}

static bool wants(const struct outlet *outlet, const struct parcel *parcel) {
  return outlet->config->all_calls ||
         parcel->traceback->cause != MLT_CAUSE_CALL;
}

static int on_write(const data_set_t *set, const value_list_t *list,
                    user_data_t *data) {
  (void)set;
  uint64_t id;
  if (!list->meta || strcmp(list->plugin, TRACEBACK_PLUGIN) != 0 ||
      meta_data_get_unsigned_int(list->meta, ID_KEY, &id) != 0)
    return mlt_status_of_unwritten_value();
  struct outlet *outlet = data->data;
  struct mlt_sinks *sinks = outlet->sinks;
  struct mlt_traceback *traceback = NULL;
  struct parcel *parcel;
  pthread_mutex_lock(&sinks->lock);
  HASH_FIND(hh, sinks->parcels, &id, sizeof id, parcel);
  if (parcel && wants(outlet, parcel) &&
      touch_receipt(outlet, id, parcel->job)) {
    traceback = mlt_traceback_hold(parcel->traceback);
    publish(outlet);
  }
  pthread_mutex_unlock(&sinks->lock);
  if (traceback)
    mlt_sink_offer(outlet->sink, traceback);
  mlt_traceback_release(traceback);
  return 0;
}

static void on_settled(void *context, uint64_t id, bool acknowledged) {
  struct outlet *outlet = context;
  struct receipt *receipt;
  pthread_mutex_lock(&outlet->sinks->lock);
  HASH_FIND(hh, outlet->receipts, &id, sizeof id, receipt);
  if (receipt && acknowledged)
    memset(receipt->job, 0, sizeof receipt->job);
  else if (receipt)
    discard_receipt(outlet, receipt);
  publish(outlet);
  pthread_mutex_unlock(&outlet->sinks->lock);
}

static bool start_outlet(struct outlet *outlet) {
  char callback[DATA_MAX_NAME_LEN];
  mlt_name_between(outlet->scope, "sink-", mlt_str(outlet->config->name), 0,
                   "");
  const struct mlt_saved_state *saved =
      mlt_state_writer_find(outlet->sinks->state_writer, outlet->scope);
  for (size_t i = 0; i < saved->acknowledged.len; i++)
    touch_receipt(outlet, saved->acknowledged.at[i], "");
  outlet->sink = mlt_sink_start(
      outlet->config,
      (struct mlt_sink_events){outlet, mlt_log_to_collectd, on_settled});
  ssnprintf(callback, sizeof callback, MLT_PLUGIN "/%s", outlet->config->name);
  return outlet->sink &&
         plugin_register_write(callback, on_write,
                               &(user_data_t){outlet, NULL}) == 0;
}

struct mlt_sinks *mlt_sinks_start(const struct mlt_options *options,
                                  struct mlt_state_writer *state_writer,
                                  struct mlt_pacer *pacer) {
  size_t count = options->sinks.len;
  if (count && curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
    return NULL;
  struct mlt_sinks *sinks =
      calloc(1, sizeof *sinks + count * sizeof *sinks->outlets);
  if (!sinks)
    return NULL;
  sinks->state_writer = state_writer;
  sinks->pacer = pacer;
  pthread_mutex_init(&sinks->lock, NULL);
  for (size_t i = 0; i < count; i++) {
    struct outlet *outlet = &sinks->outlets[sinks->count];
    *outlet = (struct outlet){.sinks = sinks, .config = &options->sinks.at[i]};
    if (!start_outlet(outlet))
      MLT_LOG(LOG_ERR, "Sink \"%s\": cannot be started", outlet->config->name);
    if (outlet->sink)
      sinks->count++;
    else
      MLT_CLEAR(outlet->receipts, free);
  }
  return sinks;
}

void mlt_sinks_report(struct mlt_sinks *sinks) {
  /* A parcel's value may still be in a queue that stands still. */
  bool has_drained =
      mlt_pacer_drain(sinks->pacer, mlt_pacer_ticket(sinks->pacer), 0);
  pthread_mutex_lock(&sinks->lock);
  while (has_drained && sinks->parcels &&
         mlt_mono() - sinks->parcels->sent > PARCEL_S)
    discard_parcel(sinks, sinks->parcels);
  pthread_mutex_unlock(&sinks->lock);

  for (size_t i = 0; i < sinks->count; i++) {
    struct mlt_sink_health health = mlt_sink_health(sinks->outlets[i].sink);
    const char *scope = sinks->outlets[i].scope;
    mlt_dispatch_health(scope, "count", "queued", (double)health.queued);
    mlt_dispatch_health(scope, "count", "sent", (double)health.sent);
    mlt_dispatch_health(scope, "count", "dropped", (double)health.dropped);
    mlt_dispatch_health(scope, "bool", "reachable", health.reachable);
  }
}

static void *stop_outlet(void *outlet) {
  mlt_sink_stop(((struct outlet *)outlet)->sink);
  return NULL;
}

void mlt_sinks_stop(struct mlt_sinks *sinks) {
  if (!sinks)
    return;
  /* Side by side, so that many hung sinks take no longer than one. */
  for (size_t i = 0; i < sinks->count; i++) {
    struct outlet *outlet = &sinks->outlets[i];
    outlet->has_stopper =
        pthread_create(&outlet->stopper, NULL, stop_outlet, outlet) == 0;
    if (!outlet->has_stopper)
      stop_outlet(outlet);
  }
  for (size_t i = 0; i < sinks->count; i++) {
    struct outlet *outlet = &sinks->outlets[i];
    if (outlet->has_stopper)
      pthread_join(outlet->stopper, NULL);
    if (outlet->receipts)
      publish(outlet);
    MLT_CLEAR(outlet->receipts, free);
  }
  MLT_CLEAR(sinks->parcels, free_parcel);
  pthread_mutex_destroy(&sinks->lock);
  free(sinks);
}
