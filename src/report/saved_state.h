/* What must not happen twice, or be forgotten: the part of the state file that
 * belongs to one Directory or Sink. Every name in it is safe as a series name.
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

struct mlt_saved_state {
  char scope[MLT_NAME_SIZE];
  double time;                   /* when it was last true */
  mlt_saved_positions delivered; /* with Points "all" */
  mlt_saved_positions checked;   /* by the alerts */
  MLT_ARRAY(struct mlt_open_alert) open;
  MLT_ARRAY(struct mlt_saved_process) processes;
  MLT_ARRAY(uint64_t) acknowledged; /* traceback ids, oldest first */
};

/* False if memory ran out. */
bool mlt_saved_state_add_alerts(struct mlt_saved_state *saved, const char *job,
                                const struct mlt_alert_set *alerts);
bool mlt_saved_state_add_job(struct mlt_saved_state *saved, const char *job,
                             const struct mlt_alert_set *alerts,
                             const struct mlt_known_process *process);
void mlt_saved_state_clear(struct mlt_saved_state *saved);
#endif
