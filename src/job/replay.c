#include "job/replay.h"

#include <math.h>

static bool is_within(const struct mlt_position *at,
                      const struct mlt_position *end) {
  return at->record <= end->record && !(at->time > end->time);
}

void mlt_replay_record(struct mlt_replay *replay, uint64_t position,
                       double time) {
  mlt_replay_move(replay, position, time);
  if (replay->is_repeat && !is_within(&replay->at, &replay->seen))
    replay->is_repeat = false;
  if (replay->is_handled && !is_within(&replay->at, replay->handled))
    replay->is_handled = false;
}

/* The state file holds these hashes, so this must never change. */
static uint64_t identity_of(const struct mlt_value *value) {
  double figures[] = {(double)value->step, isnan(value->time) ? 0 : value->time,
                      isnan(value->number) ? 0 : value->number};
  uint64_t hash = mlt_hash(MLT_HASH_START, value->tag.at, value->tag.len);
  return mlt_hash(hash, figures, sizeof figures) | 1;
}

bool mlt_replay_point(struct mlt_replay *replay,
                      const struct mlt_value *value) {
  bool is_another_file = false;
  if (!replay->at.identity) {
    replay->at.identity = identity_of(value);
    if (replay->at.identity != replay->seen.identity) {
      is_another_file = replay->seen.identity != 0;
      replay->is_repeat = false;
    }
    if (replay->at.identity != replay->handled->identity)
      replay->is_handled = false;
  }
  if (replay->is_handled && replay->at.record == replay->handled->record &&
      replay->at.count >= replay->handled->count)
    replay->is_handled = false;
  replay->at.count++;
  return is_another_file;
}

void mlt_replay_rewind(struct mlt_replay *replay) {
  if (!replay->is_repeat)
    replay->seen = replay->at;
  replay->at = (struct mlt_position){0};
  replay->is_repeat = replay->is_handled = true;
}

bool mlt_replay_history(struct mlt_replay *replay, uint64_t position,
                        double written, bool trusts_times) {
  /* The later written of two documents stands. Where times cannot be trusted,
   * the longer one does, unless it is much older. */
  bool goes_back = position < replay->history_position;
  double later_s = written - replay->history_time;
  if (goes_back && later_s <= (trusts_times ? 0 : MLT_COPY_AGE_S))
    return false;
  if (!goes_back && later_s < -MLT_COPY_AGE_S)
    return false;
  mlt_replay_rewind(replay);
  if (goes_back) {
    /* The job resumed from an earlier checkpoint, so this step's rows are new.
     */
    replay->seen.record = replay->handled->record = position;
    replay->handled->count = UINT32_MAX;
  }
  replay->history_position = position;
  replay->history_time = written;
  return true;
}

void mlt_replay_forget_rest(struct mlt_replay *replay) {
  const struct mlt_position *end =
      replay->is_repeat ? &replay->seen : replay->handled;
  if (replay->at.identity && replay->at.record < end->record)
    replay->is_repeat = replay->is_handled = false;
}

void mlt_replay_commit(struct mlt_replay *replay) {
  if (!replay->is_handled)
    *replay->handled = replay->is_repeat ? replay->seen : replay->at;
}
