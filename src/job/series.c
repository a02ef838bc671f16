#include "job/series.h"

#include "output/names.h"
#include "stats/tags.h"

#include <math.h>

enum { MAX_OTHER_FILES = 64 };

struct mlt_series *mlt_series_create(const struct mlt_config *config,
                                     struct mlt_str tag) {
  char name[MLT_NAME_SIZE];
  size_t name_size = strlen(mlt_name(name, tag)) + 1;
  struct mlt_series *series = malloc(sizeof *series + tag.len + 1 + name_size);
  if (!series)
    return NULL;
  memset(series, 0, sizeof *series);
  mlt_str_copy(series->tag, tag.len + 1, tag);
  series->tag_len = (uint32_t)tag.len;
  series->name = memcpy(series->tag + tag.len + 1, name, name_size);
  series->is_selected = mlt_config_selects_tag(config, series->tag);
  series->is_evaluation = mlt_tag_is_evaluation(series->tag);
  series->is_sampled = config->wants_trend && mlt_tag_is_loss(series->tag);
  for (size_t i = MLT_BUILT_IN_SAMPLERS; i < config->samplers.len; i++)
    if (mlt_str_is(tag, config->samplers.at[i].tag))
      series->is_sampled = true;
  return series;
}

void mlt_series_free(struct mlt_series *series) {
  struct mlt_series_extra *extra = series->extra;
  if (extra) {
    for (size_t i = 0; i < extra->samplers.len; i++)
      mlt_sampler_free(extra->samplers.at[i]);
    free(extra->samplers.at);
    free(extra->other_files.at);
    free(extra->trend);
    free(extra);
  }
  free(series);
}

static struct mlt_series_extra *extra_of(struct mlt_series *series) {
  if (!series->extra)
    series->extra = calloc(1, sizeof *series->extra);
  return series->extra;
}

bool mlt_series_switch_file(struct mlt_series *series, uint32_t file) {
  struct mlt_tag_step left = series->last;
  struct mlt_series_extra *extra = left.file ? extra_of(series) : NULL;
  series->last = (struct mlt_tag_step){file, MLT_NO_STEP, NAN};
  if (!extra)
    return false;
  size_t oldest = 0;
  for (size_t i = 0; i < extra->other_files.len; i++) {
    struct mlt_tag_step *other = &extra->other_files.at[i];
    if (other->file == file) {
      series->last = *other;
      *other = left;
      return true;
    }
    if (other->time < extra->other_files.at[oldest].time)
      oldest = i;
  }
  if (extra->other_files.len == MAX_OTHER_FILES)
    extra->other_files.at[oldest] = left;
  else
    (void)MLT_PUSH(extra->other_files, left);
  return false;
}

static void extend_trend(struct mlt_trend *trend, double value) {
  if (!trend->stretch)
    trend->stretch = 1;
  if (trend->count == trend->stretch * MLT_TREND_LEN) {
    for (size_t i = 0; i < MLT_TREND_LEN; i++)
      trend->sums[i] = i < MLT_TREND_LEN / 2
                           ? trend->sums[2 * i] + trend->sums[2 * i + 1]
                           : 0;
    trend->stretch *= 2;
  }
  trend->sums[trend->count++ / trend->stretch] += value;
}

size_t mlt_series_trend(const struct mlt_series *series, double *means) {
  const struct mlt_trend *trend = series->extra ? series->extra->trend : NULL;
  size_t len = 0;
  for (uint64_t left = trend ? trend->count : 0; left; len++) {
    uint64_t count = MLT_MIN(left, trend->stretch);
    means[len] = trend->sums[len] / (double)count;
    left -= count;
  }
  return len;
}

bool mlt_series_sample(struct mlt_series *series,
                       const struct mlt_config *config, double value) {
  struct mlt_series_extra *extra = extra_of(series);
  if (!extra || (config->wants_trend && !extra->trend &&
                 !(extra->trend = calloc(1, sizeof *extra->trend))))
    return false;
  if (extra->trend)
    extend_trend(extra->trend, value);
  for (size_t i = MLT_BUILT_IN_SAMPLERS; i < config->samplers.len; i++) {
    size_t slot = i - MLT_BUILT_IN_SAMPLERS;
    if ((slot == extra->samplers.len && !MLT_PUSH(extra->samplers, NULL)) ||
        (mlt_str_is(mlt_series_tag(series), config->samplers.at[i].tag) &&
         !mlt_sampler_add(&extra->samplers.at[slot], &config->samplers.at[i],
                          value)))
      return false;
  }
  return true;
}

bool mlt_series_set_histogram(struct mlt_series *series,
                              const struct mlt_histogram *histogram) {
  const struct mlt_bucket *buckets = histogram->buckets;
  struct mlt_histogram_figures figures = {.min = NAN, .max = NAN};
  double sum = 0;
  bool is_finite = true;
  for (size_t i = 0; i < histogram->len; i++) {
    if (!isfinite(buckets[i].low) || !isfinite(buckets[i].high))
      is_finite = false;
    if (!(buckets[i].count > 0))
      continue;
    figures.count += buckets[i].count;
    figures.min = fmin(figures.min, buckets[i].low);
    figures.max = fmax(figures.max, buckets[i].high);
    sum += buckets[i].count * (buckets[i].low / 2 + buckets[i].high / 2);
  }
  figures.mean = (isnan(histogram->sum) ? sum : histogram->sum) / figures.count;
  figures.p50 = mlt_buckets_quantile(buckets, histogram->len, 0.5);
  figures.p95 = mlt_buckets_quantile(buckets, histogram->len, 0.95);
  if (extra_of(series)) {
    series->extra->histogram = figures;
    series->extra->has_histogram = true;
  }
  return is_finite;
}
