/* Keeps the ledgers, and writes them to the state file on a thread of its own,
 * so that a slow or broken disk holds up nobody. */
#ifndef MLT_KEEPER_H
#define MLT_KEEPER_H
#include "io/state.h"

struct mlt_keeper;

/* Reads the file, logging what is wrong with it. NULL if there is no memory or
 * no thread to be had. `path` outlives the keeper. */
struct mlt_keeper *mlt_keeper_start(const char *path);
/* Writes once more, waiting until the monotonic deadline at most. True if the
 * keeper has ended and is freed. */
bool mlt_keeper_stop(struct mlt_keeper *keeper, double deadline);

/* The ledgers as they were read: for start-up, before any is published. */
const mlt_ledgers *mlt_keeper_ledgers(const struct mlt_keeper *keeper);
/* One of those, or an empty one. */
const struct mlt_ledger *mlt_keeper_find(const struct mlt_keeper *keeper,
                                         const char *scope);

/* Replaces the ledger of this scope. Takes its arrays, and leaves it empty. */
void mlt_keeper_publish(struct mlt_keeper *keeper, struct mlt_ledger *ledger);
#endif
