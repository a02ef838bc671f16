/* The callbacks by which the pacer hears of values that leave collectd's queue.
 * They must not change what collectd or any other plugin does. */
#ifndef MLT_TAPS_H
#define MLT_TAPS_H
#include "plugin/pacer.h"

/* collectd calls its writers in the order of their registration. Ours, the
 * Sinks' included, are registered between these two calls. */
void mlt_taps_register_first(void);
void mlt_taps_register_last(struct mlt_pacer *pacer);

/* What a write callback of ours returns for a value that it has not written. */
int mlt_status_of_unwritten_value(void);
#endif
