#include "stats/job_sampler.h"

#include <math.h>

enum { MAX_SAMPLERS = 1024, MAX_SAMPLER_BYTES = 4 << 20, MAX_KEY = 1024 };

/* What one process has added so far. */
struct mlt_process_counts {
  struct mlt_process_counts *next;
  uint32_t source;
  double num, sum, sum_squares, counts[];
};

/* Name and labels, each terminated. Returns the length, or 0 if too long. */
static size_t key_of(char key[MAX_KEY],
                     const struct mlt_sampler_reading *cell) {
  size_t len = 0;
  for (size_t i = 0; i <= 2 * cell->label_count; i++) {
    const char *part = i == 0  ? cell->name
                       : i % 2 ? cell->labels[i / 2].key
                               : cell->labels[i / 2 - 1].value;
    size_t size = strlen(part) + 1;
    if (size > MAX_KEY - len)
      return 0;
    memcpy(key + len, part, size);
    len += size;
  }
  return len;
}

static struct mlt_job_sampler *build(struct mlt_arena *arena,
                                     struct mlt_str key,
                                     const struct mlt_sampler_reading *cell) {
  struct mlt_job_sampler *sampler = mlt_arena_zeroed(arena, 1, sizeof *sampler);
  const char *part = mlt_arena_text(arena, key);
  char *text = mlt_arena_text(arena, key);
  struct mlt_label *labels =
      mlt_arena_zeroed(arena, cell->label_count, sizeof *labels);
  double *numbers = mlt_arena_zeroed(arena, 3 * cell->len, sizeof *numbers);
  if (!sampler || !part || !text || !labels || !numbers)
    return NULL;
  sampler->arena = arena;
  sampler->series_text = text;
  sampler->counts = numbers + cell->len;
  sampler->recent = numbers + 2 * cell->len;
  sampler->total = (struct mlt_sampler_reading){
      .name = part,
      .labels = labels,
      .label_count = cell->label_count,
      .min = cell->min,
      .max = cell->max,
      .limits = memcpy(numbers, cell->limits, cell->len * sizeof *numbers),
      .counts = sampler->counts,
      .len = cell->len};
  text = strchr(text, '\0');
  for (size_t i = 0; i < cell->label_count; i++) {
    labels[i].key = part = strchr(part, '\0') + 1;
    labels[i].value = part = strchr(part, '\0') + 1;
    text = stpcpy(stpcpy(text, "/"), part);
  }
  return sampler;
}

static void free_sampler(struct mlt_job_sampler *sampler) {
  mlt_arena_release(sampler->arena);
}

static struct mlt_job_sampler *
sampler_of(struct mlt_job_sampler **job_samplers,
           const struct mlt_sampler_reading *cell) {
  char key[MAX_KEY];
  size_t len = key_of(key, cell);
  if (!len || cell->len > MLT_MAX_BUCKETS)
    return NULL;
  struct mlt_job_sampler *sampler;
  HASH_FIND(hh, *job_samplers, key, len, sampler);
  if (sampler && sampler->total.len == cell->len &&
      !memcmp(sampler->total.limits, cell->limits, cell->len * sizeof(double)))
    return sampler;
  if (sampler) { /* the job came back with other buckets */
    HASH_DEL(*job_samplers, sampler);
    free_sampler(sampler);
  }
  if (HASH_COUNT(*job_samplers) == MAX_SAMPLERS)
    return NULL;
  struct mlt_arena *arena = mlt_arena_create(MAX_SAMPLER_BYTES);
  sampler = arena ? build(arena, (struct mlt_str){key, len}, cell) : NULL;
  if (sampler)
    HASH_ADD_KEYPTR(hh, *job_samplers, sampler->total.name, len, sampler);
  if (sampler && MLT_ADDED(sampler))
    return sampler;
  mlt_arena_release(arena);
  return NULL;
}

bool mlt_job_samplers_update(struct mlt_job_sampler **job_samplers,
                             uint32_t source,
                             const struct mlt_sampler_reading *cell) {
  struct mlt_job_sampler *sampler = sampler_of(job_samplers, cell);
  if (!sampler)
    return false;
  size_t size = sizeof(struct mlt_process_counts) + cell->len * sizeof(double);
  struct mlt_process_counts *share;
  LL_SEARCH_SCALAR(sampler->shares, share, source, source);
  if (!share) {
    if (!(share = mlt_arena_zeroed(sampler->arena, 1, size)))
      return false;
    share->source = source;
    LL_PREPEND(sampler->shares, share);
  }
  if (cell->num < share->num) { /* a new process with the old pid */
    share->num = share->sum = share->sum_squares = 0;
    memset(share->counts, 0, cell->len * sizeof(double));
  }
  double added = cell->num - share->num;
  if (added == 0)
    return true;

  /* Single values are not to be had, so the older ones fade together. */
  double room = fmax(MLT_RECENT - added, 0);
  double kept = sampler->recent_num > room ? room / sampler->recent_num : 1;
  sampler->recent_num = sampler->recent_num * kept + added;
  sampler->recent_sum =
      (isfinite(sampler->recent_sum) ? sampler->recent_sum * kept : 0) +
      (cell->sum - share->sum);
  for (size_t i = 0; i < cell->len; i++) {
    double more = fmax(cell->counts[i] - share->counts[i], 0);
    sampler->counts[i] += more;
    sampler->recent[i] = sampler->recent[i] * kept + more;
    share->counts[i] = cell->counts[i];
  }
  struct mlt_sampler_reading *total = &sampler->total;
  total->min = total->num ? fmin(total->min, cell->min) : cell->min;
  total->max = total->num ? fmax(total->max, cell->max) : cell->max;
  total->num += added;
  total->sum += cell->sum - share->sum;
  total->sum_squares += cell->sum_squares - share->sum_squares;
  share->num = cell->num;
  share->sum = cell->sum;
  share->sum_squares = cell->sum_squares;
  return true;
}

void mlt_job_samplers_clear(struct mlt_job_sampler **job_samplers) {
  MLT_CLEAR(*job_samplers, free_sampler);
}

void mlt_tally_report(const struct mlt_job_sampler *sampler,
                      const struct mlt_context *context, const char *run) {
  struct mlt_sampler_reading cell = sampler->total;
  struct mlt_bucket buckets[MLT_MAX_BUCKETS];
  for (size_t i = 0; i < cell.len; i++)
    buckets[i] =
        (struct mlt_bucket){i ? fmax(cell.limits[i - 1], cell.min) : cell.min,
                            fmin(cell.limits[i], cell.max), sampler->recent[i]};
  struct mlt_recent_figures summary = {
      sampler->recent_sum / sampler->recent_num,
      mlt_buckets_quantile(buckets, cell.len, 0.5),
      mlt_buckets_quantile(buckets, cell.len, 0.95),
      mlt_buckets_quantile(buckets, cell.len, 0.99)};
  cell.name = sampler->series_text;
  mlt_cell_report(&cell, &summary, context, run);
}
