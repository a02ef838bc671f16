#include "relay/sink.h"

#include "base/containers.h"
#include "relay/grpc.h"
#include "relay/message.h"
#include "relay/thread.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>

static const double FIRST_DELAY_S = 0.25, LONGEST_DELAY_S = 30;
static const double STOP_GRACE_S = 0.2;

enum {
  MAX_QUEUE_BYTES = 256 << 20,
  MAX_FAILURES = 5, /* of one message, that are not the fault of an outage */
  /* Together, and in base64, well within gRPC's usual 8 KiB of metadata. */
  MAX_EXCEPTION_BYTES = 2048,
  MAX_NAME_BYTES = 256,
};

/* All zeros: nothing has failed, so there is no need to wait. */
struct back_off {
  double until; /* monotonic */
  double delay_s;
};

/* What has become of one message so far. */
struct tries {
  struct back_off back_off;
  unsigned failures;
  uint64_t sink_calls; /* the sink's accepted_calls at the latest try */
  bool is_suspect;     /* it has failed while other messages got through */
};

struct entry {
  struct mlt_traceback *traceback;
  size_t bytes;
  uint64_t number;    /* in the order of offers, which the queue keeps */
  size_t step;        /* the next call: 0 for the stacks, 1 + i for source i */
  struct tries tries; /* of that step */
  struct entry *prev, *next;
};

struct mlt_sink {
  const struct mlt_sink_config *config;
  struct mlt_sink_events events;
  pthread_t thread;
  atomic_bool cancel;

  pthread_mutex_t lock;
  pthread_cond_t changed;
  /* The entry being sent is off the queue, so nothing drops it mid-call. */
  struct entry *queue;
  size_t queue_len, queue_bytes;
  uint64_t offers;
  struct mlt_sink_health health;
  uint64_t overflowed; /* drops since the queue was last empty */
  bool stopping, stopped;

  /* The thread's own: its back-off, and the conditions that it has logged. */
  struct back_off back_off;
  bool may_be_one_message; /* that the outage is about: new ones do not wait */
  uint64_t accepted_calls;
  struct {
    double since;
    bool kinds[UINT8_MAX + 1];
  } outage;
  uint64_t dropped_before_outage;
  uint64_t rejected, sources_rejected, trimmed;
  size_t refused_bytes; /* the most that was refused while trimming */
  bool lacks_sources;
};

static void back_off_further(struct back_off *back_off) {
  back_off->delay_s =
      fmin(fmax(2 * back_off->delay_s, FIRST_DELAY_S), LONGEST_DELAY_S);
  back_off->until = mlt_mono() + back_off->delay_s;
}

MLT_PRINTF(3)
static void say(struct mlt_sink *sink, enum mlt_level level, const char *format,
                ...) {
  char line[MLT_RELAY_LINE_SIZE];
  va_list arguments;
  va_start(arguments, format);
  mlt_relay_line(line, "sink", sink->config->name, format, arguments);
  va_end(arguments);
  sink->events.log(sink->events.context, level, line);
}

static struct mlt_grpc_peer peer_of(const struct mlt_sink_config *config) {
  return (struct mlt_grpc_peer){config->address, config->ca_cert,
                                config->client_cert, config->client_key,
                                config->timeout_s};
}

const char *mlt_sink_check(const struct mlt_sink_config *config) {
  struct mlt_grpc_peer peer = peer_of(config);
  return config->max_queue == 0 ? "MaxQueue must be at least 1"
                                : mlt_grpc_check(&peer);
}

static void free_entry(struct entry *entry) {
  mlt_traceback_release(entry->traceback);
  free(entry);
}

static void settle(struct mlt_sink *sink, struct entry *entry,
                   bool acknowledged) {
  sink->events.settled(sink->events.context, entry->traceback->id,
                       acknowledged);
  free_entry(entry);
}

/* With the lock held. */
static void dequeue(struct mlt_sink *sink, struct entry *entry) {
  DL_DELETE(sink->queue, entry);
  sink->queue_len--;
  sink->queue_bytes -= entry->bytes;
}

static struct entry *least_needed(struct entry *queue) {
  struct entry *entry;
  DL_FOREACH (queue, entry)
    if (entry->traceback->cause == MLT_CAUSE_CALL)
      return entry;
  return queue;
}

static int by_number(const struct entry *a, const struct entry *b) {
  return MLT_ORDER(a->number, b->number);
}

/* Queues a new entry, or puts back in its place one that has to wait, and drops
 * what no longer fits. */
static void enqueue(struct mlt_sink *sink, struct entry *entry, bool is_new) {
  struct entry *dropped = NULL, *next;
  pthread_mutex_lock(&sink->lock);
  if (is_new) {
    entry->number = sink->offers++;
    DL_APPEND(sink->queue, entry);
  } else {
    DL_INSERT_INORDER(sink->queue, entry, by_number);
  }
  sink->health.queued += is_new;
  sink->queue_len++;
  sink->queue_bytes += entry->bytes;
  bool had_room = sink->overflowed == 0;
  while (sink->queue_len > sink->config->max_queue ||
         sink->queue_bytes > MAX_QUEUE_BYTES) {
    entry = least_needed(sink->queue);
    dequeue(sink, entry);
    DL_APPEND(dropped, entry);
    sink->health.queued--;
    sink->health.dropped++;
    sink->overflowed++;
  }
  size_t len = sink->queue_len;
  pthread_cond_broadcast(&sink->changed);
  pthread_mutex_unlock(&sink->lock);

  if (dropped && had_room)
    say(sink, MLT_WARNING,
        "the queue is full at %zu tracebacks; dropping the oldest, calls "
        "before faults",
        len);
  DL_FOREACH_SAFE (dropped, entry, next)
    settle(sink, entry, false);
}

void mlt_sink_offer(struct mlt_sink *sink, struct mlt_traceback *traceback) {
  struct entry *entry = calloc(1, sizeof *entry);
  if (!entry) {
    pthread_mutex_lock(&sink->lock);
    sink->health.dropped++;
    pthread_mutex_unlock(&sink->lock);
    say(sink, MLT_WARNING, "out of memory; traceback dropped");
    sink->events.settled(sink->events.context, traceback->id, false);
    return;
  }
  entry->traceback = mlt_traceback_hold(traceback);
  entry->bytes = mlt_arena_bytes(traceback->arena);
  enqueue(sink, entry, true);
}

struct mlt_sink_health mlt_sink_health(struct mlt_sink *sink) {
  pthread_mutex_lock(&sink->lock);
  struct mlt_sink_health health = sink->health;
  pthread_mutex_unlock(&sink->lock);
  return health;
}

/* `failure` is NULL when the sink has answered. Each cause of an outage is
 * logged once: "connection refused" must not hide a bad certificate later. */
static void note_reachability(struct mlt_sink *sink,
                              const struct mlt_grpc_result *failure) {
  pthread_mutex_lock(&sink->lock);
  struct mlt_sink_health before = sink->health;
  sink->health.reachable = !failure;
  pthread_mutex_unlock(&sink->lock);

  if (failure && before.reachable) {
    memset(&sink->outage, 0, sizeof sink->outage);
    sink->outage.since = mlt_mono();
  }
  if (failure && !sink->outage.kinds[failure->kind]) {
    sink->outage.kinds[failure->kind] = true;
    say(sink, MLT_WARNING, "%s; queueing up to %zu tracebacks", failure->reason,
        sink->config->max_queue);
  }
  if (!failure && !before.reachable) {
    char duration[MLT_DURATION_SIZE];
    mlt_text_duration(duration, mlt_mono() - sink->outage.since);
    say(sink, MLT_NOTICE,
        "reachable again after %s; %" PRIu64 " tracebacks were dropped",
        duration, before.dropped - sink->dropped_before_outage);
  }
  if (!failure)
    sink->dropped_before_outage = before.dropped;
}

/* Small messages always go whole, so only one as long as those that were
 * refused shows that the limit is gone. */
static void note_size(struct mlt_sink *sink, const struct mlt_message *accepted,
                      size_t refused_bytes, const char *reason) {
  if (accepted->trimmed) {
    if (sink->trimmed++ == 0)
      say(sink, MLT_WARNING, "%s; sending trimmed messages", reason);
    sink->refused_bytes = MLT_MAX(sink->refused_bytes, refused_bytes);
  } else if (sink->trimmed && accepted->len >= sink->refused_bytes) {
    say(sink, MLT_NOTICE,
        "takes large messages again; %" PRIu64 " were trimmed", sink->trimmed);
    sink->trimmed = sink->refused_bytes = 0;
  }
}

/* CallTraceback has no field for the run, the cause, the exception or the op
 * at fault, so they travel as metadata, which other servers ignore. */
static struct mlt_grpc_result call(struct mlt_sink *sink,
                                   const struct entry *entry,
                                   const struct mlt_message *message) {
  const struct mlt_traceback *traceback = entry->traceback;
  char run[MLT_MESSAGE_TEXT_SIZE(MAX_NAME_BYTES)], op[2 * sizeof run];
  char exception[MLT_MESSAGE_TEXT_SIZE(MAX_EXCEPTION_BYTES)];
  mlt_message_text(run, traceback->run, MAX_NAME_BYTES);
  mlt_message_text(exception, traceback->exception, MAX_EXCEPTION_BYTES);
  mlt_message_text(op, traceback->op_type, MAX_NAME_BYTES);
  if (*traceback->op_name)
    mlt_message_text(stpcpy(op + strlen(op), " "), traceback->op_name,
                     MAX_NAME_BYTES);
  const struct mlt_grpc_metadata metadata[] = {
      {"mltrain-run", run},
      {"mltrain-cause", mlt_cause_name(traceback->cause)},
      {"mltrain-exception-bin", exception},
      {"mltrain-op-bin", op},
  };
  struct mlt_grpc_request request = {
      .method = entry->step == 0 ? "/tensorflow.EventListener/SendTracebacks"
                                 : "/tensorflow.EventListener/SendSourceFiles",
      .metadata = metadata,
      .metadata_count = MLT_LEN(metadata),
      .message = message->bytes,
      .message_len = message->len,
      .cancel = &sink->cancel,
  };
  struct mlt_grpc_peer peer = peer_of(sink->config);
  return mlt_grpc_call(&peer, &request);
}

/* Sends the entry's next message, smaller each time that its size is refused.
 * The limit is not remembered: the sink may be restarted with another. */
static struct mlt_grpc_result send_step(struct mlt_sink *sink,
                                        const struct entry *entry) {
  struct mlt_message_options options = {
      MLT_MESSAGE_WHOLE, sink->config->send_source, &sink->cancel};
  struct mlt_grpc_result refusal = {.reason = "a graph is too large to send"};
  size_t refused_bytes = SIZE_MAX;
  while (options.max_bytes) {
    struct mlt_message message;
    int status = entry->step == 0
                     ? mlt_message_call(entry->traceback, options, &message)
                     : mlt_message_source(entry->traceback, entry->step - 1,
                                          options, &message);
    if (status == -EMSGSIZE)
      break;
    if (status != 0)
      return (struct mlt_grpc_result){.outcome = MLT_GRPC_UNREACHABLE,
                                      .reason = "out of memory"};
    struct mlt_grpc_result result = call(sink, entry, &message);
    free(message.bytes);
    if (result.outcome == MLT_GRPC_OK)
      note_size(sink, &message, refused_bytes, refusal.reason);
    if (result.outcome != MLT_GRPC_TOO_LARGE)
      return result;
    refusal = result;
    refused_bytes = message.len;
    options.max_bytes = mlt_message_next_limit(message.len);
  }
  refusal.outcome = MLT_GRPC_FAILED; /* perhaps it was never about the size */
  return refusal;
}

static void note_rejection(struct mlt_sink *sink, bool is_source,
                           const struct mlt_grpc_result *result) {
  uint64_t *count = is_source ? &sink->sources_rejected : &sink->rejected;
  const char *what = is_source ? "source files" : "tracebacks";
  if (result->outcome != MLT_GRPC_OK) {
    if ((*count)++ == 0)
      say(sink, MLT_WARNING, "%s; dropping the %s that it rejects",
          result->reason, what);
  } else if (*count) {
    say(sink, MLT_NOTICE, "accepts %s again; %" PRIu64 " were dropped", what,
        *count);
    *count = 0;
  }
}

static void wait_out_outage(struct mlt_sink *sink,
                            const struct mlt_grpc_result *failure) {
  note_reachability(sink, failure);
  back_off_further(&sink->back_off);
  sink->may_be_one_message = failure->outcome == MLT_GRPC_UNAVAILABLE ||
                             failure->outcome == MLT_GRPC_UNANSWERED;
}

/* Decides whether a call that failed is made again, and when. A message that
 * reached the sink waits by itself, so that the others can pass it. Whether
 * they get through tells a bad message from an outage. */
static bool postpone(struct mlt_sink *sink, struct entry *entry,
                     const struct mlt_grpc_result *failure) {
  enum mlt_grpc_outcome outcome = failure->outcome;
  bool is_source = entry->step > 0;
  if (outcome == MLT_GRPC_REJECTED ||
      (outcome == MLT_GRPC_UNIMPLEMENTED && is_source))
    return false;
  /* Without SendTracebacks, it is some other service that has the port. */
  if (outcome == MLT_GRPC_UNREACHABLE || outcome == MLT_GRPC_UNIMPLEMENTED) {
    wait_out_outage(sink, failure);
    return true;
  }

  struct tries *tries = &entry->tries;
  bool was_passed =
      tries->back_off.until != 0 && tries->sink_calls != sink->accepted_calls;
  if (was_passed && !tries->is_suspect) {
    tries->is_suspect = true;
    tries->back_off.delay_s = 0;
  }
  tries->sink_calls = sink->accepted_calls;
  back_off_further(&tries->back_off);

  /* Stacks that the sink asks to have later are kept, as it may only be busy.
   * A source file is not worth that: its stacks have arrived. */
  bool may_give_up = outcome == MLT_GRPC_UNANSWERED || is_source;
  if (outcome == MLT_GRPC_FAILED || (was_passed && may_give_up))
    return ++tries->failures < MAX_FAILURES;
  if (!tries->is_suspect)
    wait_out_outage(sink, failure);
  return true;
}

enum delivery { ACKNOWLEDGED, REJECTED, POSTPONED };

/* Makes the calls that the entry still needs. */
static enum delivery deliver(struct mlt_sink *sink, struct entry *entry) {
  size_t last = sink->config->send_source ? entry->traceback->source_count : 0;
  for (; entry->step <= last; entry->step++) {
    bool is_source = entry->step > 0;
    struct mlt_grpc_result result = send_step(sink, entry);
    if (result.outcome == MLT_GRPC_OK)
      sink->accepted_calls++;
    else if (atomic_load(&sink->cancel) || postpone(sink, entry, &result))
      return POSTPONED;

    note_reachability(sink, NULL);
    sink->back_off = (struct back_off){0};
    entry->tries = (struct tries){0};
    if (result.outcome == MLT_GRPC_UNIMPLEMENTED) {
      if (!sink->lacks_sources)
        say(sink, MLT_INFO, "has no SendSourceFiles; it gets the stacks alone");
      sink->lacks_sources = true;
      break;
    }
    note_rejection(sink, is_source, &result);
    if (result.outcome != MLT_GRPC_OK && !is_source)
      return REJECTED;
  }
  return ACKNOWLEDGED;
}

static void finish(struct mlt_sink *sink, struct entry *entry,
                   bool acknowledged) {
  pthread_mutex_lock(&sink->lock);
  sink->health.queued--;
  sink->health.sent += acknowledged;
  sink->health.dropped += !acknowledged;
  sink->dropped_before_outage += !acknowledged;
  uint64_t overflowed = sink->queue ? 0 : sink->overflowed;
  sink->overflowed -= overflowed;
  pthread_mutex_unlock(&sink->lock);

  if (overflowed)
    say(sink, MLT_NOTICE,
        "the queue is empty again; %" PRIu64 " tracebacks did not fit",
        overflowed);
  settle(sink, entry, acknowledged);
}

/* With the lock held. Among equals, it is the first in the queue. */
static struct entry *first_due(struct entry *queue) {
  struct entry *first = queue, *entry;
  DL_FOREACH (queue, entry)
    if (entry->tries.back_off.until < first->tries.back_off.until)
      first = entry;
  return first;
}

/* Takes an entry off the queue once it is due. NULL when the sink stops. */
static struct entry *wait_for_entry(struct mlt_sink *sink) {
  struct entry *taken = NULL;
  pthread_mutex_lock(&sink->lock);
  while (!taken && !sink->stopping) {
    struct entry *entry = first_due(sink->queue);
    if (!entry) {
      pthread_cond_wait(&sink->changed, &sink->lock);
      continue;
    }
    double due = entry->tries.back_off.until;
    bool is_untried = due == 0;
    if (!is_untried || !sink->may_be_one_message)
      due = fmax(due, sink->back_off.until);
    if (due > mlt_mono()) {
      mlt_cond_wait(&sink->changed, &sink->lock, due);
      continue;
    }
    dequeue(sink, entry);
    taken = entry;
  }
  pthread_mutex_unlock(&sink->lock);
  return taken;
}

static void *run_thread(void *context) {
  struct mlt_sink *sink = context;
  struct entry *entry;
  while ((entry = wait_for_entry(sink))) {
    enum delivery delivery = deliver(sink, entry);
    if (delivery == POSTPONED)
      enqueue(sink, entry, false);
    else
      finish(sink, entry, delivery == ACKNOWLEDGED);
  }
  pthread_mutex_lock(&sink->lock);
  sink->stopped = true;
  pthread_cond_broadcast(&sink->changed);
  pthread_mutex_unlock(&sink->lock);
  return NULL;
}

static void free_sink(struct mlt_sink *sink) {
  struct entry *entry, *next;
  DL_FOREACH_SAFE (sink->queue, entry, next)
    free_entry(entry);
  pthread_cond_destroy(&sink->changed);
  pthread_mutex_destroy(&sink->lock);
  free(sink);
}

struct mlt_sink *mlt_sink_start(const struct mlt_sink_config *config,
                                struct mlt_sink_events events) {
  struct mlt_sink *sink = mlt_sink_check(config) ? NULL : malloc(sizeof *sink);
  if (!sink)
    return NULL;
  *sink = (struct mlt_sink){.config = config,
                            .events = events,
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .health.reachable = true};
  mlt_cond_init(&sink->changed);
  if (!mlt_relay_thread_start(&sink->thread, "mltrain sink", run_thread,
                              sink)) {
    free_sink(sink);
    return NULL;
  }
  return sink;
}

void mlt_sink_stop(struct mlt_sink *sink) {
  pthread_mutex_lock(&sink->lock);
  sink->stopping = true;
  pthread_cond_broadcast(&sink->changed);
  /* A traceback that arrives but is not acknowledged is sent again after a
   * restart, so the one in flight gets a moment to finish. */
  double deadline = mlt_mono() + STOP_GRACE_S;
  while (!sink->stopped)
    if (!mlt_cond_wait(&sink->changed, &sink->lock, deadline))
      break;
  pthread_mutex_unlock(&sink->lock);
  atomic_store(&sink->cancel, true);
  pthread_join(sink->thread, NULL);
  free_sink(sink);
}
