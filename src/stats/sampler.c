#include "stats/sampler.h"

#include "base/number.h"
#include "output/names.h"

#include <float.h>
#include <math.h>

/* The room in a type instance for "_mean", and for "_LOW_HIGH". */
enum { FIGURE_ROOM = 5, EDGE_SIZE = 14, EDGES_ROOM = 2 * EDGE_SIZE };

bool mlt_sampler_add(struct mlt_sampler **sampler_at,
                     const struct mlt_sampler_config *config, double value) {
  struct mlt_sampler *sampler = *sampler_at;
  if (!(fabs(value) < DBL_MAX))
    return true;
  if (!sampler) {
    sampler = calloc(1, sizeof *sampler + config->len * sizeof(double));
    if (!(*sampler_at = sampler))
      return false;
    sampler->config = config;
    sampler->min = sampler->max = value;
  }
  size_t low = 0, high = config->len - 1;
  while (low < high) {
    size_t middle = (low + high) / 2;
    if (value < config->limits[middle])
      high = middle;
    else
      low = middle + 1;
  }
  sampler->counts[low]++;
  sampler->num++;
  sampler->sum += value;
  sampler->min = MLT_MIN(sampler->min, value);
  sampler->max = MLT_MAX(sampler->max, value);
  sampler->is_summarised = false;

  float kept = (float)MLT_MAX(-FLT_MAX, MLT_MIN(value, FLT_MAX));
  if (sampler->recent.len < MLT_RECENT)
    return MLT_RESERVE(sampler->recent, sampler->recent.len ? 1 : 32) &&
           MLT_PUSH(sampler->recent, kept);
  sampler->recent.at[sampler->oldest] = kept;
  sampler->oldest = (sampler->oldest + 1) % MLT_RECENT;
  return true;
}

void mlt_sampler_free(struct mlt_sampler *sampler) {
  if (sampler)
    free(sampler->recent.at);
  free(sampler);
}

static int by_value(const void *a, const void *b) {
  return MLT_ORDER(*(const float *)a, *(const float *)b);
}

static struct mlt_recent_figures summarise(const struct mlt_sampler *sampler) {
  size_t len = sampler->recent.len;
  if (len == 0)
    return (struct mlt_recent_figures){NAN, NAN, NAN, NAN};
  float sorted[MLT_RECENT];
  double sum = 0;
  for (size_t i = 0; i < len; i++)
    sum += sorted[i] = sampler->recent.at[i];
  qsort(sorted, len, sizeof *sorted, by_value);
  /* By nearest rank. */
  return (struct mlt_recent_figures){
      sum / (double)len, sorted[(len * 50 - 1) / 100],
      sorted[(len * 95 - 1) / 100], sorted[(len * 99 - 1) / 100]};
}

void mlt_sampler_report(struct mlt_sampler *sampler,
                        const struct mlt_context *context, const char *run) {
  if (!sampler)
    return;
  if (!sampler->is_summarised)
    sampler->summary = summarise(sampler);
  sampler->is_summarised = true;
  struct mlt_sampler_reading cell = {.name = sampler->config->name,
                                     .num = sampler->num,
                                     .sum = sampler->sum,
                                     .min = sampler->min,
                                     .max = sampler->max,
                                     .limits = sampler->config->limits,
                                     .counts = sampler->counts,
                                     .len = sampler->config->len};
  mlt_cell_report(&cell, &sampler->summary, context, run);
}

/* 0.001 is "0p001": a dot is a level to Graphite. */
static void spell_edge(char out[EDGE_SIZE], double edge) {
  char text[MLT_NUMBER_SIZE];
  mlt_number_text(text, edge == DBL_MAX ? INFINITY : edge, 6);
  size_t len = 0;
  for (const char *at = text; *at && len + 1 < EDGE_SIZE; at++)
    if (*at != '+')
      out[len++] = (char)(*at == '.' ? 'p' : *at);
  out[len] = '\0';
}

static void report_buckets(const struct mlt_sampler_reading *cell,
                           struct mlt_str text,
                           const struct mlt_context *context, const char *run) {
  size_t start = 0, end = cell->len;
  while (start < end && cell->counts[start] == 0)
    start++;
  while (start < end && cell->counts[end - 1] == 0)
    end--;
  char name[MLT_NAME_SIZE], low[EDGE_SIZE], high[EDGE_SIZE];
  char *edges = strchr(mlt_name_between(name, "", text, EDGES_ROOM, "_"), '\0');
  spell_edge(low, start ? cell->limits[start - 1] : -INFINITY);
  double count = 0;
  for (size_t i = start; i < end; i++) {
    spell_edge(high, cell->limits[i]);
    count += cell->counts[i];
    if (i + 1 < end && strcmp(low, high) == 0)
      continue; /* too narrow for a name of its own */
    stpcpy(stpcpy(stpcpy(edges, low), "_"), high);
    mlt_emit(context, "mltrain_sampler", run, "bucket", name, count);
    memcpy(low, high, sizeof low);
    count = 0;
  }
}

void mlt_cell_report(const struct mlt_sampler_reading *cell,
                     const struct mlt_recent_figures *summary,
                     const struct mlt_context *context, const char *run) {
  struct mlt_str text = mlt_str(cell->name);
  char name[MLT_NAME_SIZE];
  char *suffix =
      strchr(mlt_name_between(name, "", text, FIGURE_ROOM, ""), '\0');
  mlt_emit(context, "mltrain_sampler", run, "count", name, cell->num);
  if (cell->num == 0)
    return;
  const struct {
    const char *suffix;
    double value;
  } figures[] = {{"_sum", cell->sum},    {"_min", cell->min},
                 {"_max", cell->max},    {"_mean", summary->mean},
                 {"_p50", summary->p50}, {"_p95", summary->p95},
                 {"_p99", summary->p99}};
  for (size_t i = 0; i < MLT_LEN(figures); i++) {
    stpcpy(suffix, figures[i].suffix);
    mlt_emit(context, "mltrain_sampler", run, "gauge", name, figures[i].value);
  }
  report_buckets(cell, text, context, run);
}

double mlt_buckets_quantile(const struct mlt_bucket *buckets, size_t len,
                            double q) {
  double total = 0, below = 0;
  for (size_t i = 0; i < len; i++)
    total += buckets[i].count;
  for (size_t i = 0; i < len; below += buckets[i++].count) {
    const struct mlt_bucket *bucket = &buckets[i];
    if (bucket->count > 0 && below + bucket->count >= q * total)
      return bucket->low +
             (bucket->high - bucket->low) * (q * total - below) / bucket->count;
  }
  return NAN;
}
