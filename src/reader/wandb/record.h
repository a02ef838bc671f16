/* One record of a Weights & Biases run file: a protobuf message. */
#ifndef MLT_WANDB_RECORD_H
#define MLT_WANDB_RECORD_H
#include "reader/reader.h"

/* Observes what it says, and returns as a reader does. `last_time` is that of
 * the latest row, and is kept between records. */
int mlt_wandb_read_record(struct mlt_reading *reading, struct mlt_str bytes,
                          uint64_t position, double *last_time);
#endif
