/* Shares work among jobs, a slice each in turn. */
#include "engine/private.h"

/* A live job's few new points go first, but not for ever. */
enum { QUICK_PER_BACKLOG = 64 };

void mlt_turns_add(struct mlt_turns *turns, struct mlt_turn *turn,
                   bool is_quick) {
  if (turn->queue)
    return;
  turn->queue = is_quick ? &turns->quick : &turns->backlogs;
  DL_APPEND(*turn->queue, turn);
}

void mlt_turn_cancel(struct mlt_turn *turn) {
  if (turn->queue)
    DL_DELETE(*turn->queue, turn);
  turn->queue = NULL;
}

struct mlt_job_slot *mlt_turns_take(struct mlt_turns *turns) {
  struct mlt_turn *turn = turns->quick;
  turns->count++;
  if (turns->backlogs && (!turn || turns->count % QUICK_PER_BACKLOG == 0))
    turn = turns->backlogs;
  if (!turn)
    return NULL;
  mlt_turn_cancel(turn);
  return turn->slot;
}
