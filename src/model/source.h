/* A source listens to one file, and applies what it hears to the run. */
#ifndef MLT_SOURCE_H
#define MLT_SOURCE_H
#include "model/job.h"

/* `delivered` outlives the source, which moves it forward. */
struct mlt_source *mlt_source_create(struct mlt_run *run,
                                     struct mlt_position *delivered,
                                     bool is_history);
/* Its checkpoints go with it. */
void mlt_source_free(struct mlt_source *source);

void mlt_source_set_writer(struct mlt_source *source,
                           const struct mlt_writer *writer);
/* The file is about to be read again from its start. */
void mlt_source_rewind(struct mlt_source *source);
/* A visit to the file is over. Its owner and `modified` were set before it. */
void mlt_source_rest(struct mlt_source *source, bool is_at_end);

/* values.c: the observer's callbacks for tags. */
void mlt_source_on_value(struct mlt_observer *observer,
                         const struct mlt_value *value);
void mlt_source_on_lone_value(struct mlt_observer *observer, uint64_t position,
                              const struct mlt_value *value);
bool mlt_source_ignores(struct mlt_observer *observer, struct mlt_str tag);

static inline struct mlt_source *mlt_source_of(struct mlt_observer *observer) {
  return (struct mlt_source *)observer;
}
static inline void mlt_source_move(struct mlt_source *source, uint64_t position,
                                   double time) {
  source->at.position = position + 1; /* 0 is before the first record */
  source->at.count = 0;
  source->saved = NULL;
  if (time > source->at.time && time < 1e12)
    source->at.time = time;
}
static inline bool mlt_source_is_live(const struct mlt_source *source) {
  return !source->is_history && !source->is_known;
}
#endif
