/* Any Event, decoded by protobuf-c. */
#ifndef MLT_EVENT_DECODE_H
#define MLT_EVENT_DECODE_H
#include "reader/reader.h"

/* Answers as a format's `read` does. */
int mlt_event_decode(struct mlt_reading *reading,
                     const struct mlt_record *record);
#endif
