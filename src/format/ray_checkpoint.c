/* Ray's checkpoint directories, and the list of them that Train v2 keeps. */
#include "format/pickle.h"
#include "format/save.h"

#include <fnmatch.h>
#include <math.h>

#define PREFIX "checkpoint_"
#define RESULT "checkpoint_results/[]"
#define LATEST "latest_checkpoint_result"

static bool is_dated(const char *name) {
  return fnmatch(PREFIX "[0-9][0-9][0-9][0-9]-?[0-9]-??_?[0-9]-?[0-9]-??*",
                 name, 0) == 0;
}

static bool matches_directory(struct mlt_str name, enum mlt_file_type type) {
  if (type != MLT_DIRECTORY || !mlt_str_starts(name, PREFIX))
    return false;
  struct mlt_str rest = mlt_str_from(name, strlen(PREFIX));
  return (mlt_str_digits(&rest) >= 0 && rest.len == 0) || is_dated(name.at);
}

/* Ray 1 writes a marker first and its metadata last. Ray 2 writes neither. */
struct signs {
  bool has_marker;
  char metadata[NAME_MAX + 1];
};

static void notice(void *context, const char *name) {
  struct signs *signs = context;
  signs->has_marker |= strcmp(name, ".is_checkpoint") == 0;
  if (mlt_str_ends(mlt_str(name), ".tune_metadata"))
    mlt_str_copy(signs->metadata, sizeof signs->metadata, mlt_str(name));
}

/* The directory's own number is whatever the user passed. */
static int read_metadata(struct mlt_reading *reading, const char *name,
                         struct mlt_save *save) {
  struct mlt_pickle pickle = {.arena = reading->scratch};
  int status = mlt_save_load(reading, name, 4096, false, &pickle.rest);
  while (mlt_pickle_next(&pickle)) {
    if (mlt_pickle_is(&pickle, "iteration", MLT_PICKLE_INTEGER)) {
      save->wholeness = MLT_WHOLE;
      save->join = MLT_JOIN_STEP;
      save->step = save->row_step = pickle.token.integer;
      break;
    }
  }
  return status;
}

static int inspect(struct mlt_reading *reading, const struct mlt_piece *piece) {
  (void)piece;
  struct mlt_save save = mlt_save_here(reading);
  struct signs signs = {0};
  int status = mlt_save_measure(reading, &save, notice, &signs);
  if (status == 0 && signs.metadata[0])
    status = read_metadata(reading, signs.metadata, &save);
  if (status < 0)
    return status;
  bool is_rays = signs.has_marker || signs.metadata[0];
  if (!is_rays && is_dated(reading->name))
    save.wholeness = MLT_WHOLE_IF_LINKED;
  else if (!is_rays && strlen(reading->name) == strlen(PREFIX "000000"))
    save.wholeness = MLT_WHOLE_IF_LINKED_OR_QUIET;
  save.is_doubtful = save.wholeness == MLT_WHOLE_IF_LINKED;
  is_rays |= save.wholeness != MLT_PARTIAL;
  reading->observer->saves(reading->observer, &save, is_rays);
  return 0;
}

const struct mlt_format mlt_format_ray_checkpoint = {
    .name = "Ray checkpoint",
    .framing = MLT_INSPECTED,
    .role = MLT_JOINS_RUN,
    .matches = matches_directory,
    .read = inspect,
};

struct listing {
  struct mlt_reading *reading;
  MLT_ARRAY(struct mlt_link) links;
  mlt_metrics metrics; /* of the result being read */
  size_t ranked;       /* the links from checkpoint_results, which come first */
  int64_t last_report;
  bool has_results, is_scored;
};

static bool matches_listing(struct mlt_str name, enum mlt_file_type type) {
  return type != MLT_DIRECTORY &&
         mlt_str_is(name, "checkpoint_manager_snapshot.json");
}

static int visit_result(struct listing *listing, struct mlt_str key,
                        const struct mlt_json_item *item) {
  static const struct mlt_metric none[1];
  struct mlt_arena *arena = listing->reading->scratch;
  if (key.len == 0 && item->type == MLT_JSON_OBJECT) {
    listing->metrics = (mlt_metrics){0};
    return MLT_APPEND(arena, listing->links);
  }
  if (key.len == 0 && item->type != MLT_JSON_END)
    return MLT_JSON_SKIP;
  if (!listing->links.len)
    return 0;
  struct mlt_link *link = &MLT_LAST(listing->links);
  if (key.len == 0) {
    link->step = MLT_NO_STEP; /* its report indices are not training steps */
    link->metrics = listing->metrics.len ? listing->metrics.at : none;
    link->metric_count = listing->metrics.len;
    listing->links.len -= !link->name;
  } else if (mlt_str_is(key, "/checkpoint_dir_name")) {
    return item->text.len ? mlt_keep_text(arena, item->text, &link->name) : 0;
  } else if (mlt_str_starts(key, "/metrics/")) {
    return mlt_keep_metric(arena, &listing->metrics,
                           mlt_str_from(key, strlen("/metrics/")), item);
  }
  return 0;
}

static int visit(void *context, const struct mlt_json_item *item) {
  struct listing *listing = context;
  int64_t report;
  if (mlt_str_starts(item->path, RESULT))
    return visit_result(listing, mlt_str_from(item->path, strlen(RESULT)),
                        item);
  if (mlt_str_starts(item->path, LATEST))
    return visit_result(listing, mlt_str_from(item->path, strlen(LATEST)),
                        item);
  if (mlt_json_is(item, MLT_JSON_END, "checkpoint_results")) {
    listing->has_results = true;
    listing->ranked = listing->links.len;
  } else if (mlt_str_is(item->path, "checkpoint_report_indices/[]") &&
             mlt_json_integer(item, &report)) {
    listing->is_scored |= item->index > 0 && report < listing->last_report;
    listing->last_report = report;
  }
  return 0;
}

/* With a score the list runs from worst to best, and without one by age. Ray
 * does not keep a NaN from the top, and does not say which metric it is. */
static const char *best_of(const struct listing *listing) {
  for (size_t i = MLT_MIN(listing->ranked, listing->links.len);
       listing->is_scored && i-- > 0;) {
    const struct mlt_link *link = &listing->links.at[i];
    size_t k = 0;
    while (k < link->metric_count && !isnan(link->metrics[k].value))
      k++;
    if (k == link->metric_count)
      return link->name;
  }
  return NULL;
}

/* A checkpoint that the user named is known from this list alone. */
static int observe_named(const struct listing *listing) {
  struct mlt_reading *reading = listing->reading;
  MLT_ARRAY(struct mlt_save) saves = {0};
  for (size_t i = 0; i < listing->links.len; i++) {
    struct mlt_str name = mlt_str(listing->links.at[i].name);
    if (matches_directory(name, MLT_DIRECTORY))
      continue;
    struct mlt_save save = mlt_save_here(reading);
    save.wholeness = MLT_WHOLE;
    int status = mlt_save_path_beside(reading, name, &save.path);
    if (status == 0)
      status = mlt_save_measure(reading, &save, NULL, NULL);
    if (status == 0 && (status = MLT_APPEND(reading->scratch, saves)) == 0)
      MLT_LAST(saves) = save;
    if (status < 0 && status != -ENOENT)
      return status;
  }
  reading->observer->saves(reading->observer, saves.at, saves.len);
  return 0;
}

static int read_listing(struct mlt_reading *reading,
                        const struct mlt_piece *piece) {
  struct listing listing = {.reading = reading};
  int status = mlt_walk_document(reading, piece->data, visit, &listing);
  if (status == 0 && !listing.has_results)
    status = mlt_refuse(reading, "it has no checkpoint_results");
  for (size_t i = 0; status == 0 && i < listing.links.len; i++)
    if (!listing.links.at[i].name || !listing.links.at[i].metrics)
      return mlt_refuse(reading, "a checkpoint's entry is malformed");
  if (status == 0)
    status = observe_named(&listing);
  if (status == 0)
    reading->observer->links(
        reading->observer, listing.links.at, listing.links.len,
        &(struct mlt_preference){.name = best_of(&listing)});
  return status;
}

const struct mlt_format mlt_format_ray_train = {
    .name = "Ray Train checkpoint list",
    .framing = MLT_DOCUMENT,
    .matches = matches_listing,
    .read = read_listing,
};
