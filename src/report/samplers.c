/* The series of samplers: ours, those of a tag, and the job's own. */
#include "report/samplers.h"

#include "base/number.h"
#include "output/names.h"

#include <float.h>
#include <math.h>

/* The room in a type instance for "_LOW_HIGH". */
enum { EDGE_SIZE = 14, EDGES_ROOM = 2 * EDGE_SIZE };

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

static void report_buckets(const struct mlt_sampler_reading *reading,
                           struct mlt_str text,
                           const struct mlt_context *context, const char *run) {
  size_t start = 0, end = reading->len;
  while (start < end && reading->counts[start] == 0)
    start++;
  while (start < end && reading->counts[end - 1] == 0)
    end--;
  char name[MLT_NAME_SIZE], low[EDGE_SIZE], high[EDGE_SIZE];
  char *edges = strchr(mlt_name_between(name, "", text, EDGES_ROOM, "_"), '\0');
  spell_edge(low, start ? reading->limits[start - 1] : -INFINITY);
  double count = 0;
  for (size_t i = start; i < end; i++) {
    spell_edge(high, reading->limits[i]);
    count += reading->counts[i];
    if (i + 1 < end && strcmp(low, high) == 0)
      continue; /* too narrow for a name of its own */
    stpcpy(stpcpy(stpcpy(edges, low), "_"), high);
    mlt_emit(context, "mltrain_sampler", run, "bucket", name, count);
    memcpy(low, high, sizeof low);
    count = 0;
  }
}

static void report_reading(const struct mlt_sampler_reading *reading,
                           const struct mlt_recent_figures *recent,
                           const struct mlt_context *context, const char *run) {
  struct mlt_str text = mlt_str(reading->name);
  char name[MLT_NAME_SIZE];
  char *suffix =
      strchr(mlt_name_between(name, "", text, MLT_FIGURE_ROOM, ""), '\0');
  mlt_emit(context, "mltrain_sampler", run, "count", name, reading->num);
  if (reading->num == 0)
    return;
  const struct {
    const char *suffix;
    double value;
  } figures[] = {{"_sum", reading->sum}, {"_min", reading->min},
                 {"_max", reading->max}, {"_mean", recent->mean},
                 {"_p50", recent->p50},  {"_p95", recent->p95},
                 {"_p99", recent->p99}};
  for (size_t i = 0; i < MLT_LEN(figures); i++) {
    stpcpy(suffix, figures[i].suffix);
    mlt_emit(context, "mltrain_sampler", run, "gauge", name, figures[i].value);
  }
  report_buckets(reading, text, context, run);
}

void mlt_report_sampler(const struct mlt_context *context, const char *run,
                        struct mlt_sampler *sampler) {
  if (!sampler)
    return;
  struct mlt_recent_figures recent;
  struct mlt_sampler_reading reading = mlt_sampler_read(sampler, &recent);
  report_reading(&reading, &recent, context, run);
}

void mlt_report_job_sampler(const struct mlt_context *context, const char *run,
                            const struct mlt_job_sampler *sampler) {
  struct mlt_recent_figures recent = mlt_job_sampler_recent(sampler);
  struct mlt_sampler_reading reading = sampler->total;
  reading.name = sampler->series_text;
  report_reading(&reading, &recent, context, run);
}
