/* The event files beside a trial's result.json. Ray's own repeat it, unless
 * they are from a launch that it no longer holds. The user's own repeat
 * nothing. */
#include "reader/tensorboard/events.h"

#include "base/bytes.h"

#include <errno.h>
#include <math.h>

#define TAG_PREFIX "ray/tune/"
enum {
  FRAME_HEAD_BYTES = 12,
  FRAME_BYTES = 16,
  MAX_ROW_START_BYTES = 1 << 20,
  TIME_FIELD = 0x09,
  CLOCK_SLACK_S = 30, /* a row is dated by the worker, an event by the driver */
};

struct first_events {
  bool has_any;    /* after the file's header */
  double ray_time; /* of the first with one of Ray's tags, or NaN */
};

static struct first_events look_at(struct mlt_str head) {
  struct first_events events = {false, NAN};
  for (size_t count = 0; head.len > FRAME_BYTES; count++) {
    uint64_t len = mlt_le64(head.at);
    struct mlt_str event = {head.at + FRAME_HEAD_BYTES,
                            (size_t)MLT_MIN(len, head.len - FRAME_BYTES)};
    if (event.len > 8 && event.at[0] == TIME_FIELD &&
        memmem(event.at, event.len, TAG_PREFIX, strlen(TAG_PREFIX))) {
      events.ray_time = mlt_double_bits(mlt_le64(event.at + 1));
      return events;
    }
    bool is_hparams = memmem(event.at, event.len, "_hparams_", 9) != NULL;
    if (count > 0 && !is_hparams && (event.len == len || len > MLT_HEAD_BYTES))
      events.has_any = true;
    head = mlt_str_from(head, event.len + FRAME_BYTES);
  }
  return events;
}

/* Ray writes with tensorboardX, which puts no pid in a name. */
static bool may_be_rays(struct mlt_entry *entry) {
  return entry->type == MLT_REGULAR &&
         (mlt_entry_has_sibling(entry, "result.json") ||
          mlt_entry_has_sibling(entry, "params.json")) &&
         mlt_events_match(entry) == MLT_MATCH_YES &&
         !mlt_events_writer(entry->name).pid;
}

static int visit_row(void *time, const struct mlt_json_item *item) {
  if (!mlt_json_is(item, MLT_JSON_NUMBER, "timestamp"))
    return 0;
  *(double *)time = mlt_json_number(item);
  return -ECANCELED;
}

/* NaN if it cannot be told. A launch that has emptied the file has its first
 * row still to come. */
static double time_of_first_row(struct mlt_entry *entry) {
  char path[PATH_MAX], why[MLT_WHY_SIZE];
  if (!mlt_path_join(path, mlt_str(entry->directory), "result.json"))
    return NAN;
  double time = NAN;
  entry->has_head = false;
  /* The time comes after the metrics, of which RLlib has thousands. */
  for (size_t len = MLT_HEAD_BYTES; len <= MAX_ROW_START_BYTES; len *= 16) {
    struct mlt_file_stat file_stat;
    mlt_buffer *start = entry->buffer;
    int status =
        mlt_root_load(entry->root, path, len, false, start, &file_stat);
    if (status == -ENOMEM)
      entry->error = ENOMEM;
    if (status < 0 || !start->len)
      return status < 0 ? NAN : file_stat.modified;
    mlt_json_walk((struct mlt_str){start->at, start->len}, true, visit_row,
                  &time, why);
    if (!isnan(time) || start->len < len)
      break;
  }
  return time;
}

static enum mlt_match match_earlier(struct mlt_entry *entry) {
  if (!may_be_rays(entry))
    return MLT_MATCH_NO;
  double time = look_at(mlt_entry_head(entry)).ray_time;
  return mlt_yes_if(!isnan(time) &&
                    time + CLOCK_SLACK_S < time_of_first_row(entry));
}

static enum mlt_match match_copy(struct mlt_entry *entry) {
  if (!may_be_rays(entry))
    return MLT_MATCH_NO;
  struct first_events events = look_at(mlt_entry_head(entry));
  if (!isnan(events.ray_time))
    return MLT_MATCH_YES;
  return events.has_any ? MLT_MATCH_NO : MLT_MATCH_WAIT;
}

const struct mlt_reader mlt_reader_ray_earlier_events = {
    .name = "TensorBoard events of an earlier launch",
    .match = match_earlier,
    MLT_EVENTS_READING,
};

const struct mlt_reader mlt_reader_ray_events = {
    .name = "TensorBoard events",
    .match = match_copy,
    MLT_EVENTS_READING,
};
