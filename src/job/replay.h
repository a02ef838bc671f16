/* Tells the records of a file that we have not met before from those that we
 * have. A file is read again from its start whenever it is rewritten, its job
 * is loaded again, or collectd restarts.
 *
 * For each file we keep how far we came. If it begins with the same point as
 * before, we have met all up to that position, or up to the first record that
 * is newer than any we saw. */
#ifndef MLT_REPLAY_H
#define MLT_REPLAY_H
#include "reader/facts.h"

/* How far into a file's points we have come. */
struct mlt_position {
  uint64_t identity; /* a hash of the file's first point; 0 before that */
  uint64_t record;   /* the last one's position, plus 1 */
  uint64_t count;    /* of the points in that record */
  double time;       /* the newest up to there */
};

struct mlt_replay {
  struct mlt_position at;
  /* Where we were before a rewind. Up to there, records are in the job already.
   */
  struct mlt_position seen;
  /* Outlives the job. Up to there, records have been acted on, and are read
   * only to rebuild the job. */
  struct mlt_position *handled;
  bool is_repeat, is_handled; /* the current record or point */

  /* Of the last document that held a whole history. */
  uint64_t history_position;
  double history_time;
};

static inline struct mlt_replay mlt_replay_begin(struct mlt_position *handled) {
  return (struct mlt_replay){.handled = handled, .is_handled = true};
}

static inline void mlt_replay_move(struct mlt_replay *replay, uint64_t position,
                                   double time) {
  replay->at.record = position + 1;
  replay->at.count = 0;
  if (time > replay->at.time && time < 1e12)
    replay->at.time = time;
}

/* The observer's `record`, `value` for a scalar, and `history`. */
void mlt_replay_record(struct mlt_replay *replay, uint64_t position,
                       double time);
/* True if the point shows that another file has taken this one's name. */
bool mlt_replay_point(struct mlt_replay *replay, const struct mlt_value *value);
/* `trusts_times` is false among documents that were all found at once, whose
 * times a copy may have shuffled. */
bool mlt_replay_history(struct mlt_replay *replay, uint64_t position,
                        double written, bool trusts_times);

/* The file is about to be read again from its start. */
void mlt_replay_rewind(struct mlt_replay *replay);
/* If the file now ends before where it did, what follows will count as new. */
void mlt_replay_forget_rest(struct mlt_replay *replay);
/* All that has been read is now acted on. */
void mlt_replay_commit(struct mlt_replay *replay);

/* A file this much newer than its last record is a copy. */
enum { MLT_COPY_AGE_S = 3600 };
#endif
