/* One tag of one run. Only job/ writes it; a summary shows it to the rest.
 * Its size is what ten thousand runs cost. */
#ifndef MLT_SERIES_H
#define MLT_SERIES_H
#include "reader/reader.h"
#include "stats/sampler.h"

enum { MLT_MAX_TAG_BYTES = 4096, MLT_RECENT_POINTS = 4, MLT_TREND_LEN = 32 };

/* The tag's last step in one file. */
struct mlt_tag_step {
  uint32_t file;
  int64_t step;
  double time;
};

/* A whole curve in a fixed space: means of ever longer stretches. */
struct mlt_trend {
  double sums[MLT_TREND_LEN];
  uint64_t count, stretch;
};

struct mlt_histogram_figures {
  double count, min, max, mean, p50, p95;
};

/* What only a few tags need. */
struct mlt_series_extra {
  MLT_ARRAY(struct mlt_tag_step) other_files;
  MLT_ARRAY(struct mlt_sampler *) samplers; /* parallel to the configured */
  struct mlt_trend *trend;
  struct mlt_histogram_figures histogram;
  bool has_histogram;
};

struct mlt_series {
  struct mlt_series *follower; /* the tag that came next last time */
  struct mlt_tag_step last;
  struct {
    int64_t step;
    double value;
  } recent[MLT_RECENT_POINTS];
  uint64_t points;
  uint32_t advances;
  uint32_t tag_len;
  uint8_t kind, graph_flags;
  uint8_t steps_alone; /* advances while the run's step tag stood still */
  uint8_t loss_rank;   /* an mlt_loss_rank */
  bool has_been_finite;
  bool is_selected, is_evaluation, is_sampled;
  bool is_closing_tag; /* a point of it means that training has ended */
  bool may_use_fast_path;
  struct mlt_streak *streak; /* unless it has long been finite */
  double point_time;         /* of the last point, with Points "all" */
  /* The format that gives its points, where a run has it in several; and the
   * last step from the format that it took over from, or MLT_NO_STEP. */
  const struct mlt_reader *source;
  int64_t earlier_last_step;
  const char *name;
  const char *metric; /* its name in checkpoints, once needed */
  struct mlt_series_extra *extra;
  UT_hash_handle hh;
  char tag[]; /* terminated, though it may hold NUL */
};

struct mlt_series *mlt_series_create(const struct mlt_config *config,
                                     struct mlt_str tag);
void mlt_series_free(struct mlt_series *series);

static inline struct mlt_str mlt_series_tag(const struct mlt_series *series) {
  return (struct mlt_str){series->tag, series->tag_len};
}
/* Counts back from 0, the newest, to below MLT_RECENT_POINTS. */
static inline size_t mlt_series_slot(const struct mlt_series *series,
                                     size_t back) {
  return (series->points - 1 - back) % MLT_RECENT_POINTS;
}

/* True if what this format says of the tag only repeats another format. */
static inline bool mlt_series_is_repeated_in(const struct mlt_series *series,
                                             const struct mlt_reader *format) {
  return series->source != format &&
         (format->may_repeat_tags || series->source->may_repeat_tags);
}

static inline bool mlt_series_is_graph(const struct mlt_series *series) {
  return series->graph_flags & ~MLT_UNKNOWN_VERSION;
}
static inline double mlt_series_value(const struct mlt_series *series) {
  return series->recent[mlt_series_slot(series, 0)].value;
}

/* Makes series->last that of this file. False if the tag is new to it. */
bool mlt_series_switch_file(struct mlt_series *series, uint32_t file);
/* Feeds a finite value to the samplers and trend of a tag that is_sampled.
 * False if memory ran out. */
bool mlt_series_sample(struct mlt_series *series,
                       const struct mlt_config *config, double value);
/* Returns false if the histogram holds a NaN or an Inf. */
bool mlt_series_set_histogram(struct mlt_series *series,
                              const struct mlt_histogram *histogram);
/* Writes up to MLT_TREND_LEN means, oldest first, and returns how many. */
size_t mlt_series_trend(const struct mlt_series *series, double *means);
#endif
