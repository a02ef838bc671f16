/* One Directory: a worker thread that alone touches its files, and a read
 * callback that only asks it to poll and sees whether it still moves. A dead
 * mount then costs that worker and nothing else. */
#ifndef MLT_WATCHER_H
#define MLT_WATCHER_H
#include "engine/engine.h"
#include "plugin/sinks.h"

/* What all the watchers share. */
struct mlt_services {
  struct mlt_state_writer *state_writer;
  struct mlt_pacer *pacer;
  struct mlt_sinks *sinks;
  struct mlt_identity *own_identity;
  double max_values_per_s;
};

/* Marks are saved this many polls late, for writers that hold a buffer. */
enum { MLT_MARK_LAG = 3 };

struct mlt_watcher {
  const struct mlt_directory_options *options;
  const struct mlt_services *services;
  char scope[MLT_NAME_SIZE], blind_scope[MLT_NAME_SIZE];
  pthread_t thread;
  struct mlt_sender sender;
  atomic_uint beats; /* rises as long as the worker moves */
  atomic_bool was_hung, is_abandoned;

  pthread_mutex_t lock;
  pthread_cond_t changed;
  uint64_t polls_asked, polls_done;
  bool is_idle, has_stopped;
  double stop_deadline;
  size_t hidden;
  char hidden_example[256];

  /* The read callback's own. */
  uint64_t seen_polls;
  unsigned seen_beats;
  double moved, sighted;
  bool is_blind, is_blind_in_part;

  /* The worker's own. */
  struct mlt_engine *engine;
  struct mlt_output output;
  double reported; /* monotonic: when the last report began */
  struct {
    struct mlt_saved_state ledger;
    uint64_t ticket;
  } recent[MLT_MARK_LAG + 1]; /* the oldest first */
  size_t gauges, log_lines;   /* in this poll */
};

/* Starts the worker. NULL on failure. */
struct mlt_watcher *
mlt_watcher_start(const struct mlt_directory_options *options,
                  const struct mlt_services *services);
/* The read callback. It never fails, or collectd would call it less often. */
void mlt_watcher_tick(struct mlt_watcher *watcher);
/* True if the worker ended by the monotonic deadline, and the watcher is freed.
 * If not, it is left behind, and so must be all that it points to. */
bool mlt_watcher_stop(struct mlt_watcher *watcher, double deadline);

/* worker.c. False if memory ran out. */
bool mlt_worker_prepare(struct mlt_watcher *watcher);
void *mlt_worker_run(void *watcher);
void mlt_worker_clear(struct mlt_watcher *watcher);
#endif
