/* The two orders in which checkpoints are sorted. */
#include "checkpoint/private.h"

/* Those with no step go first, and aliases after their originals. */
int mlt_checkpoint_by_step(const void *a, const void *b) {
  const struct mlt_checkpoint *x = *(struct mlt_checkpoint *const *)a;
  const struct mlt_checkpoint *y = *(struct mlt_checkpoint *const *)b;
  if (x->step != y->step)
    return MLT_ORDER(x->step, y->step);
  if (x->info.is_alias != y->info.is_alias)
    return x->info.is_alias - y->info.is_alias;
  return strverscmp(x->path, y->path);
}

int mlt_checkpoint_by_time(const void *a, const void *b) {
  double x = (*(struct mlt_checkpoint *const *)a)->info.time;
  double y = (*(struct mlt_checkpoint *const *)b)->info.time;
  return x != y ? MLT_ORDER(x, y) : mlt_checkpoint_by_step(a, b);
}
