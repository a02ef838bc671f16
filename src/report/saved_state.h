/* What must not happen twice, or be forgotten: the part of the state file that
 * belongs to one Directory or Sink. Every name in it is safe as a series name,
 * but a path may hold any byte.
 */
#ifndef MLT_SAVED_STATE_H
#define MLT_SAVED_STATE_H
#include "alert/tracker.h"
#include "job/job.h"

struct mlt_saved_position {
  uint64_t file; /* a hash of its path */
  struct mlt_position position;
};
typedef MLT_ARRAY(struct mlt_saved_position) mlt_saved_positions;

/* An alert that is open. With no alert name, it stands for a traceback of this
 * job that a sink has yet to acknowledge. */
struct mlt_open_alert {
  char job[MLT_NAME_SIZE], run[MLT_NAME_SIZE], alert[MLT_ALERT_NAME_SIZE];
  int severity;
};

/* The writer of a job, which was alive. */
struct mlt_saved_process {
  char job[MLT_NAME_SIZE];
  struct mlt_known_process process;
};

/* The ending in a log that the alerts have dealt with. */
struct mlt_saved_ending {
  uint64_t file;      /* a hash of its path */
  uint64_t told_size; /* as in mlt_newness */
};

/* A log that a job had through its process. The paths are on the heap, and are
 * NULL if the state file lacks them. */
struct mlt_saved_log {
  char *job;  /* below the root */
  char *path; /* likewise, or absolute if it lies outside */
  /* Of one outside, which is opened only if both still hold. Else 0. */
  uint64_t identity;
  uint32_t owner;
};
typedef MLT_ARRAY(struct mlt_saved_log) mlt_saved_logs;

struct mlt_saved_state {
  char scope[MLT_NAME_SIZE];
  double time;                   /* when it was last true */
  mlt_saved_positions delivered; /* with Points "all" */
  mlt_saved_positions checked;   /* by the alerts */
  MLT_ARRAY(struct mlt_open_alert) open;
  MLT_ARRAY(struct mlt_saved_process) processes;
  mlt_saved_logs logs;
  MLT_ARRAY(struct mlt_saved_ending) told;
  MLT_ARRAY(uint64_t) acknowledged; /* traceback ids, oldest first */
};

/* False if memory ran out. */
bool mlt_saved_state_add_alerts(struct mlt_saved_state *saved, const char *job,
                                const struct mlt_alert_set *alerts);
bool mlt_saved_state_add_job(struct mlt_saved_state *saved, const char *job,
                             const struct mlt_alert_set *alerts,
                             const struct mlt_known_process *process);
/* Copies the paths. */
bool mlt_saved_logs_add(mlt_saved_logs *logs, const struct mlt_saved_log *log);
/* Both must have all their paths. */
bool mlt_saved_logs_equal(const mlt_saved_logs *a, const mlt_saved_logs *b);

void mlt_saved_log_clear(struct mlt_saved_log *log);
void mlt_saved_logs_clear(mlt_saved_logs *logs);
void mlt_saved_state_clear(struct mlt_saved_state *saved);
#endif
