/* What must not happen twice: the part of the state file that belongs to one
 * Directory or Sink. Every name in it is safe as a series name. */
#ifndef MLT_SAVED_STATE_H
#define MLT_SAVED_STATE_H
#include "base/containers.h"

#include <stdint.h>

enum { MLT_NAME_SIZE = 61 };

/* How far into a file's points we have come. */
struct mlt_position {
  uint64_t identity; /* a hash of the file's first point; 0 before that */
  uint64_t position; /* of a record */
  uint64_t count;    /* of the points in that record */
  double time;       /* the newest up to there */
};

struct mlt_saved_position {
  uint64_t file; /* a hash of its path */
  struct mlt_position position;
};

/* Something unfinished about a job: an alert that stands or, with no alert
 * name, a traceback that a sink has yet to acknowledge. */
struct mlt_open_alert {
  char job[MLT_NAME_SIZE], run[MLT_NAME_SIZE], alert[16];
  int severity;
};

struct mlt_saved_state {
  char scope[MLT_NAME_SIZE];
  double time; /* when it was last true */
  MLT_ARRAY(struct mlt_saved_position) delivered;
  MLT_ARRAY(struct mlt_open_alert) open;
  MLT_ARRAY(uint64_t) acknowledged; /* traceback ids, oldest first */
};

static inline void mlt_saved_state_clear(struct mlt_saved_state *saved) {
  free(saved->delivered.at);
  free(saved->open.at);
  free(saved->acknowledged.at);
  *saved = (struct mlt_saved_state){0};
}
#endif
