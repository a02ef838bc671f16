#include "model/tally.h"

#include <math.h>

enum { MAX_TALLIES = 1024, MAX_TALLY_BYTES = 4 << 20, MAX_KEY = 1024 };

/* What one process has added so far. */
struct mlt_share {
  struct mlt_share *next;
  uint32_t source;
  double num, sum, sum_squares, counts[];
};

/* Name and labels, each terminated. Returns the length, or 0 if too long. */
static size_t key_of(char key[MAX_KEY], const struct mlt_cell *cell) {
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

static struct mlt_tally *build(struct mlt_arena *arena, struct mlt_str key,
                               const struct mlt_cell *cell) {
  struct mlt_tally *tally = mlt_arena_zeroed(arena, 1, sizeof *tally);
  const char *part = mlt_arena_text(arena, key);
  char *text = mlt_arena_text(arena, key);
  struct mlt_label *labels =
      mlt_arena_zeroed(arena, cell->label_count, sizeof *labels);
  double *numbers = mlt_arena_zeroed(arena, 3 * cell->len, sizeof *numbers);
  if (!tally || !part || !text || !labels || !numbers)
    return NULL;
  tally->arena = arena;
  tally->series_text = text;
  tally->counts = numbers + cell->len;
  tally->recent = numbers + 2 * cell->len;
  tally->total = (struct mlt_cell){
      .name = part,
      .labels = labels,
      .label_count = cell->label_count,
      .min = cell->min,
      .max = cell->max,
      .limits = memcpy(numbers, cell->limits, cell->len * sizeof *numbers),
      .counts = tally->counts,
      .len = cell->len};
  text = strchr(text, '\0');
  for (size_t i = 0; i < cell->label_count; i++) {
    labels[i].key = part = strchr(part, '\0') + 1;
    labels[i].value = part = strchr(part, '\0') + 1;
    text = stpcpy(stpcpy(text, "/"), part);
  }
  return tally;
}

static void free_tally(struct mlt_tally *tally) {
  mlt_arena_release(tally->arena);
}

static struct mlt_tally *tally_of(struct mlt_tally **tallies,
                                  const struct mlt_cell *cell) {
  char key[MAX_KEY];
  size_t len = key_of(key, cell);
  if (!len || cell->len > MLT_MAX_BUCKETS)
    return NULL;
  struct mlt_tally *tally;
  HASH_FIND(hh, *tallies, key, len, tally);
  if (tally && tally->total.len == cell->len &&
      !memcmp(tally->total.limits, cell->limits, cell->len * sizeof(double)))
    return tally;
  if (tally) { /* the job came back with other buckets */
    HASH_DEL(*tallies, tally);
    free_tally(tally);
  }
  if (HASH_COUNT(*tallies) == MAX_TALLIES)
    return NULL;
  struct mlt_arena *arena = mlt_arena_create(MAX_TALLY_BYTES);
  tally = arena ? build(arena, (struct mlt_str){key, len}, cell) : NULL;
  if (tally)
    HASH_ADD_KEYPTR(hh, *tallies, tally->total.name, len, tally);
  if (tally && MLT_ADDED(tally))
    return tally;
  mlt_arena_release(arena);
  return NULL;
}

bool mlt_tallies_update(struct mlt_tally **tallies, uint32_t source,
                        const struct mlt_cell *cell) {
  struct mlt_tally *tally = tally_of(tallies, cell);
  if (!tally)
    return false;
  size_t size = sizeof(struct mlt_share) + cell->len * sizeof(double);
  struct mlt_share *share;
  LL_SEARCH_SCALAR(tally->shares, share, source, source);
  if (!share) {
    if (!(share = mlt_arena_zeroed(tally->arena, 1, size)))
      return false;
    share->source = source;
    LL_PREPEND(tally->shares, share);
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
  double kept = tally->recent_num > room ? room / tally->recent_num : 1;
  tally->recent_num = tally->recent_num * kept + added;
  tally->recent_sum =
      (isfinite(tally->recent_sum) ? tally->recent_sum * kept : 0) +
      (cell->sum - share->sum);
  for (size_t i = 0; i < cell->len; i++) {
    double more = fmax(cell->counts[i] - share->counts[i], 0);
    tally->counts[i] += more;
    tally->recent[i] = tally->recent[i] * kept + more;
    share->counts[i] = cell->counts[i];
  }
  struct mlt_cell *total = &tally->total;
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

void mlt_tallies_clear(struct mlt_tally **tallies) {
  MLT_CLEAR(*tallies, free_tally);
}

void mlt_tally_report(const struct mlt_tally *tally,
                      const struct mlt_context *context, const char *run) {
  struct mlt_cell cell = tally->total;
  struct mlt_bucket buckets[MLT_MAX_BUCKETS];
  for (size_t i = 0; i < cell.len; i++)
    buckets[i] =
        (struct mlt_bucket){i ? fmax(cell.limits[i - 1], cell.min) : cell.min,
                            fmin(cell.limits[i], cell.max), tally->recent[i]};
  struct mlt_summary summary = {tally->recent_sum / tally->recent_num,
                                mlt_buckets_quantile(buckets, cell.len, 0.5),
                                mlt_buckets_quantile(buckets, cell.len, 0.95),
                                mlt_buckets_quantile(buckets, cell.len, 0.99)};
  cell.name = tally->series_text;
  mlt_cell_report(&cell, &summary, context, run);
}
