/* TensorFlow's debugger dumps: tfdbg_events.TIME.HOST.SUFFIX, six to a set. */
#include "proto/debug.pb-c.h"
#include "reader/reader.h"
#include "reader/tensor.h"

#include <errno.h>
#include <math.h>

#define PREFIX "tfdbg_events."
enum { CURT_HEALTH = 2, CONCISE_HEALTH = 3, FULL_HEALTH = 4, FULL_TENSOR = 7 };

/* Each file refers only to those before it. */
static int64_t rank(struct mlt_str name) {
  static const char *const suffixes[] = {
      ".metadata", ".source_files",           ".stack_frames",
      ".graphs",   ".graph_execution_traces", ".execution"};
  for (size_t i = 0; i < MLT_LEN(suffixes); i++)
    if (mlt_str_ends(name, suffixes[i]))
      return (int64_t)i;
  return -1;
}

static enum mlt_match match(struct mlt_entry *entry) {
  return mlt_yes_if(mlt_entry_is_file(entry) &&
                    mlt_str_starts(entry->name, PREFIX) &&
                    rank(entry->name) >= 0);
}

static struct mlt_str file_set_of(const char *name) {
  return (struct mlt_str){name, (size_t)(strrchr(name, '.') - name)};
}

static struct mlt_writer writer_in_name(struct mlt_str name) {
  struct mlt_str set = file_set_of(name.at);
  struct mlt_str rest = mlt_str_from(set, MLT_MIN(set.len, strlen(PREFIX)));
  int64_t time = mlt_str_digits(&rest);
  if (time < 0 || rest.len == 0)
    return (struct mlt_writer){mlt_str(""), 0, NAN};
  return (struct mlt_writer){mlt_str_from(rest, 1), 0, (double)time};
}

static void add_health(const Mlt__Tensor *tensor, int32_t mode,
                       struct mlt_health *health) {
  uint64_t count = tensor ? mlt_tensor_count(tensor) : 0;
  size_t first = mode == CONCISE_HEALTH ? 2 : 5; /* counts of -Inf, +Inf, NaN */
  bool bad = false, nan = false, inf = false;
  if (mode == CURT_HEALTH && count >= 2) {
    bad = mlt_tensor_at(tensor, 1) != 0;
  } else if ((mode == CONCISE_HEALTH || mode == FULL_HEALTH) &&
             count >= first + 3) {
    inf = mlt_tensor_at(tensor, first) + mlt_tensor_at(tensor, first + 1) > 0;
    nan = mlt_tensor_at(tensor, first + 2) > 0;
  } else if (mode == FULL_TENSOR && count &&
             mlt_dtype_is_floating(tensor->dtype)) {
    count = MLT_MIN(count, mlt_tensor_stored(tensor));
    for (size_t i = 0; i < count; i++) {
      double element = mlt_tensor_at(tensor, i);
      nan = nan || isnan(element);
      inf = inf || isinf(element);
    }
  }
  health->bad += bad || nan || inf;
  health->nan += nan;
  health->inf += inf;
}

static int set_items(struct mlt_reading *reading, struct mlt_debug_record *fact,
                     const ProtobufCBinaryData *from, size_t count) {
  struct mlt_str *items =
      mlt_arena_zeroed(reading->scratch, count, sizeof *items);
  if (!items)
    return -ENOMEM;
  for (size_t i = 0; i < count; i++)
    items[i] = mlt_str_of(from[i]);
  fact->items = items;
  fact->item_count = count;
  return 0;
}

static int set_stack(struct mlt_reading *reading, struct mlt_debug_record *fact,
                     const Mlt__CodeLocation *location) {
  return location ? set_items(reading, fact, location->frame_ids,
                              location->n_frame_ids)
                  : 0;
}

enum { UNUSED_RECORD = 1 };

/* Returns 0, -ENOMEM, or UNUSED_RECORD for a kind that we have no use for. */
static int convert(struct mlt_reading *reading, const Mlt__DebugEvent *event,
                   struct mlt_debug_record *fact) {
  switch (event->what_case) {
  case MLT__DEBUG_EVENT__WHAT_RUN:
    fact->type = MLT_DEBUG_RUN;
    fact->id = mlt_str_of(event->run->id);
    return 0;
  case MLT__DEBUG_EVENT__WHAT_SOURCE:
    fact->type = MLT_DEBUG_SOURCE;
    fact->name = mlt_str_of(event->source->path);
    fact->host = mlt_str_of(event->source->host);
    /* Frames name a file by its place, which a lost record makes unknown. */
    fact->file_index = reading->has_losses ? -1 : 0;
    return set_items(reading, fact, event->source->lines,
                     event->source->n_lines);
  case MLT__DEBUG_EVENT__WHAT_FRAME:
    if (!event->frame->place)
      return UNUSED_RECORD;
    fact->type = MLT_DEBUG_FRAME;
    fact->id = mlt_str_of(event->frame->id);
    fact->name = mlt_str_of(event->frame->place->function);
    fact->file_index = event->frame->place->file_index;
    fact->line = event->frame->place->line;
    return 0;
  case MLT__DEBUG_EVENT__WHAT_GRAPH:
    fact->type = MLT_DEBUG_GRAPH;
    fact->id = mlt_str_of(event->graph->id);
    fact->name = mlt_str_of(event->graph->name);
    fact->outer_id = mlt_str_of(event->graph->outer_id);
    return 0;
  case MLT__DEBUG_EVENT__WHAT_OP:
    fact->type = MLT_DEBUG_OP;
    fact->id = mlt_str_of(event->op->graph_id);
    fact->name = mlt_str_of(event->op->name);
    fact->op_type = mlt_str_of(event->op->op_type);
    return set_stack(reading, fact, event->op->location);
  case MLT__DEBUG_EVENT__WHAT_DEVICE:
    fact->type = MLT_DEBUG_DEVICE;
    fact->id = mlt_str_of(event->device->name);
    return 0;
  case MLT__DEBUG_EVENT__WHAT_EXECUTION:
    fact->type = MLT_DEBUG_EXECUTION;
    fact->id = mlt_str_of(event->execution->graph_id);
    fact->op_type = mlt_str_of(event->execution->op_type);
    for (size_t i = 0; i < event->execution->n_tensors; i++)
      add_health(event->execution->tensors[i], event->execution->mode,
                 &fact->health);
    return set_stack(reading, fact, event->execution->location);
  case MLT__DEBUG_EVENT__WHAT_TRACE:
    fact->type = MLT_DEBUG_TRACE;
    fact->id = mlt_str_of(event->trace->graph_id);
    fact->name = mlt_str_of(event->trace->op_name);
    add_health(event->trace->tensor, event->trace->mode, &fact->health);
    return 0;
  default:
    return UNUSED_RECORD;
  }
}

static int read_record(struct mlt_reading *reading,
                       const struct mlt_record *record) {
  mlt_arena_reset(reading->scratch);
  ProtobufCAllocator allocator = mlt_arena_allocator(reading->scratch);
  errno = 0;
  Mlt__DebugEvent *event = mlt__debug_event__unpack(
      &allocator, record->data.len, (const uint8_t *)record->data.at);
  if (!event && errno == ENOMEM)
    return -ENOMEM;
  if (!event)
    return mlt_refuse(reading, "not a DebugEvent, or too large to decode");
  struct mlt_debug_record fact = {.file_set = file_set_of(reading->name),
                                  .time = event->wall_time};
  int status = convert(reading, event, &fact);
  if (status != 0)
    return status == UNUSED_RECORD ? 0 : status;
  reading->observer->record(reading->observer, record->position, fact.time);
  reading->observer->debug(reading->observer, &fact);
  return 0;
}

const struct mlt_reader mlt_reader_debug = {
    .name = "TensorFlow debugger dump",
    .purpose = MLT_PURPOSE_METRICS,
    .framing = MLT_FRAMING_TFRECORDS,
    .scope = MLT_SCOPE_FILE_SET,
    .match = match,
    .read = read_record,
    .rank = rank,
    .writer_in_name = writer_in_name,
};
