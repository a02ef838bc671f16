#include "relay/message.h"

#include "base/containers.h"
#include "proto/listener.pb-c.h"

#include <errno.h>

enum {
  MAX_SCRATCH_BYTES = 1 << 30,
  /* Packing cannot be cancelled, so this also bounds the wait at shutdown. */
  MAX_GRAPH_FRAMES = 2000000,
  /* The least that these take on the wire: no need to build what cannot fit. */
  GRAPH_FRAME_BYTES = 13,
  LINE_BYTES = 2,
  LEAST_LIMIT_BYTES = 1024,
  LONG_TEXT_BYTES = 4096,
  SHORT_TEXT_BYTES = 128,
  FEW_FRAMES = 8,
};

/* A message is built again, under a tighter plan, until it fits. */
struct builder {
  const struct mlt_traceback *traceback;
  struct mlt_message_options options;
  struct mlt_arena *arena;
  size_t text_bytes; /* of each string */
  bool trimmed;
};

size_t mlt_message_next_limit(size_t refused_bytes) {
  size_t limit = (size_t)1 << 30;
  while (limit >= refused_bytes && limit >= LEAST_LIMIT_BYTES)
    limit /= 4;
  return limit >= LEAST_LIMIT_BYTES ? limit : 0;
}

char *mlt_message_text(char *out, const char *text, size_t max_bytes) {
  /* Three more bytes complete any character that starts before the cut. */
  size_t len =
      mlt_text_utf8(out, (struct mlt_str){text, strnlen(text, max_bytes + 3)});
  if (len > max_bytes)
    for (len = max_bytes; (out[len] & 0xC0) == 0x80;)
      len--;
  out[len] = '\0';
  return out;
}

static bool is_cancelled(const struct builder *builder) {
  return builder->options.cancel && atomic_load(builder->options.cancel);
}

static char *copy_text(struct builder *builder, const char *text) {
  size_t len = strlen(text);
  char *copy = mlt_arena_zeroed(
      builder->arena, 1,
      MLT_MESSAGE_TEXT_SIZE(MLT_MIN(len, builder->text_bytes)));
  return copy ? mlt_message_text(copy, text, builder->text_bytes) : NULL;
}

/* Packs `message`, where NULL stands for a build that failed. */
static int pack(const struct builder *builder, const ProtobufCMessage *message,
                struct mlt_message *out) {
  if (is_cancelled(builder))
    return -ECANCELED;
  if (!message)
    return -ENOMEM;
  size_t len = protobuf_c_message_get_packed_size(message);
  if (len > builder->options.max_bytes)
    return -EMSGSIZE;
  if (is_cancelled(builder))
    return -ECANCELED;
  uint8_t *bytes = malloc(len);
  if (!bytes)
    return -ENOMEM;
  protobuf_c_message_pack(message, bytes);
  *out = (struct mlt_message){bytes, len, builder->trimmed};
  return 0;
}

static bool start(struct builder *builder,
                  const struct mlt_traceback *traceback,
                  struct mlt_message_options options) {
  *builder = (struct builder){.traceback = traceback,
                              .options = options,
                              .arena = mlt_arena_create(MAX_SCRATCH_BYTES),
                              .text_bytes = MAX_SCRATCH_BYTES};
  return builder->arena != NULL;
}

/* These two tighten one part of a plan. False if it is at `least` already. */
static bool lower(size_t *amount, size_t least) {
  if (*amount <= least)
    return false;
  *amount = least;
  return true;
}

static bool halve(size_t *amount, size_t least) {
  return lower(amount, MLT_MAX(*amount / 2, least));
}

/* The op at fault, or NULL. */
static const struct mlt_graph_op *
named_op(const struct mlt_traceback *traceback) {
  for (size_t i = 0; i < traceback->op_count; i++)
    if (strcmp(traceback->ops[i].name, traceback->op_name) == 0)
      return &traceback->ops[i];
  return NULL;
}

/* A string table numbers its strings by first use. Id 0 is "unknown". */
struct interned {
  Mlt__InternedString row;
  UT_hash_handle hh;
};

static bool intern(struct builder *builder, struct interned **table,
                   const char *text, int64_t *id) {
  if (!*text && *table) {
    *id = 0;
    return true;
  }
  size_t len = strlen(text);
  struct interned *entry;
  HASH_FIND(hh, *table, text, len, entry);
  if (!entry) {
    if (!(entry = mlt_arena_zeroed(builder->arena, 1, sizeof *entry)))
      return false;
    mlt__interned_string__init(&entry->row);
    entry->row.id = HASH_COUNT(*table);
    if (!(entry->row.text = copy_text(builder, text)))
      return false;
    HASH_ADD_KEYPTR(hh, *table, text, len, entry);
    if (!MLT_ADDED(entry))
      return false;
  }
  *id = entry->row.id;
  return true;
}

/* Empties the table into a list. NULL if memory ran out. */
static Mlt__InternedString **take_rows(struct builder *builder,
                                       struct interned **table, size_t *count) {
  Mlt__InternedString **rows =
      mlt_arena_zeroed(builder->arena, HASH_COUNT(*table), sizeof *rows);
  if (rows)
    MLT_EACH (entry, *table)
      rows[(*count)++] = &entry->row;
  HASH_CLEAR(hh, *table);
  return rows;
}

struct call_plan {
  const struct mlt_graph_op *named; /* always kept */
  size_t ops;                       /* the first so many */
  size_t frames;                    /* the innermost so many of each stack */
};

static Mlt__InternedStack *build_stack(struct builder *builder,
                                       struct interned **table,
                                       struct mlt_stack from, size_t max_frames,
                                       int function_start_line) {
  struct mlt_arena *arena = builder->arena;
  size_t len = MLT_MIN(from.len, max_frames);
  Mlt__InternedStack *stack = mlt_arena_zeroed(arena, 1, sizeof *stack);
  Mlt__InternedFrame *frames = mlt_arena_zeroed(arena, len, sizeof *frames);
  Mlt__InternedFrame **list = mlt_arena_zeroed(arena, len, sizeof *list);
  if (!stack || !frames || !list)
    return NULL;
  mlt__interned_stack__init(stack);
  stack->frames = list;
  stack->n_frames = len;
  for (size_t i = 0; i < len; i++) {
    const struct mlt_stack_frame *source = &from.frames[from.len - len + i];
    const char *code = builder->options.with_code ? source->code : "";
    Mlt__InternedFrame *frame = list[i] = &frames[i];
    mlt__interned_frame__init(frame);
    frame->line = source->line;
    frame->function_start_line = function_start_line;
    if (is_cancelled(builder) ||
        !intern(builder, table, source->file, &frame->file_id) ||
        !intern(builder, table, source->function, &frame->function_id) ||
        !intern(builder, table, code, &frame->code_id))
      return NULL;
  }
  return stack;
}

static Mlt__LoggedOp *build_op(struct builder *builder, struct interned **table,
                               const struct mlt_graph_op *from,
                               size_t max_frames) {
  Mlt__LoggedOp *op = mlt_arena_zeroed(builder->arena, 1, sizeof *op);
  if (!op)
    return NULL;
  mlt__logged_op__init(op);
  op->name = copy_text(builder, from->name);
  op->types = mlt_arena_zeroed(builder->arena, 1, sizeof *op->types);
  if (!op->name || !op->types)
    return NULL;
  op->types[0] = copy_text(builder, from->type);
  op->n_types = *from->type ? 1 : 0;
  op->stack = build_stack(builder, table, from->stack, max_frames, -1);
  return op->types[0] && op->stack ? op : NULL;
}

static bool build_graph(struct builder *builder, struct call_plan plan,
                        Mlt__OpLog *graph) {
  const struct mlt_traceback *traceback = builder->traceback;
  struct interned *table = NULL;
  int64_t unknown;
  graph->ops =
      mlt_arena_zeroed(builder->arena, plan.ops + 1, sizeof *graph->ops);
  bool built = graph->ops && intern(builder, &table, "none", &unknown);
  for (size_t i = 0; built && i < traceback->op_count; i++) {
    const struct mlt_graph_op *op = &traceback->ops[i];
    bool is_named = plan.named && op == plan.named;
    if (i >= plan.ops && !is_named)
      continue;
    Mlt__LoggedOp *logged = build_op(builder, &table, op, plan.frames);
    graph->ops[graph->n_ops++] = logged;
    built = logged != NULL;
  }
  graph->strings = take_rows(builder, &table, &graph->n_strings);
  return built && graph->strings;
}

static int pack_call(struct builder *builder, struct call_plan plan,
                     struct mlt_message *out) {
  const struct mlt_traceback *traceback = builder->traceback;
  Mlt__CallTraceback call = MLT__CALL_TRACEBACK__INIT;
  Mlt__OpLog graph = MLT__OP_LOG__INIT;
  struct interned *table = NULL;
  int64_t unknown;
  if (intern(builder, &table, "", &unknown))
    call.origin =
        build_stack(builder, &table, traceback->origin, plan.frames, 0);
  call.origin_strings = take_rows(builder, &table, &call.n_origin_strings);
  bool built = call.origin && call.origin_strings;

  call.type = MLT__CALL_TRACEBACK__TYPE__EAGER_EXECUTION;
  if (built && *traceback->call_key) {
    call.type = MLT__CALL_TRACEBACK__TYPE__GRAPH_EXECUTION;
    call.graph_version = traceback->graph_version;
    call.graph = &graph;
    call.key = copy_text(builder, traceback->call_key);
    built = call.key && build_graph(builder, plan, &graph);
  }
  return pack(builder, built ? &call.base : NULL, out);
}

static struct call_plan fullest_plan(const struct mlt_traceback *traceback,
                                     size_t max_bytes) {
  size_t max_frames =
      MLT_MIN(max_bytes / GRAPH_FRAME_BYTES, (size_t)MAX_GRAPH_FRAMES);
  struct call_plan plan = {.frames = traceback->origin.len};
  if (!*traceback->call_key)
    return plan;
  if ((plan.named = named_op(traceback)))
    plan.frames = MLT_MAX(plan.frames, plan.named->stack.len);
  for (size_t total = 0; plan.ops < traceback->op_count; plan.ops++) {
    size_t len = traceback->ops[plan.ops].stack.len;
    if ((total += len) > max_frames)
      break;
    plan.frames = MLT_MAX(plan.frames, len);
  }
  return plan;
}

/* Gives up the next thing, the least useful first. False if nothing is left. */
static bool tighten_call(struct builder *builder, struct call_plan *plan) {
  return lower(&builder->text_bytes, LONG_TEXT_BYTES) || halve(&plan->ops, 0) ||
         halve(&plan->frames, FEW_FRAMES) ||
         halve(&builder->text_bytes, SHORT_TEXT_BYTES) ||
         halve(&plan->frames, 1) ||
         halve(&builder->text_bytes, SHORT_TEXT_BYTES / 2);
}

int mlt_message_call(const struct mlt_traceback *traceback,
                     struct mlt_message_options options,
                     struct mlt_message *out) {
  struct builder builder;
  if (!start(&builder, traceback, options))
    return -ENOMEM;
  struct call_plan plan = fullest_plan(traceback, options.max_bytes);
  builder.trimmed = *traceback->call_key && plan.ops < traceback->op_count;

  int status = pack_call(&builder, plan, out);
  while (status == -EMSGSIZE && tighten_call(&builder, &plan)) {
    builder.trimmed = true;
    mlt_arena_reset(builder.arena);
    status = pack_call(&builder, plan, out);
  }
  mlt_arena_release(builder.arena);
  return status;
}

struct source_plan {
  const struct mlt_source_file *file;
  size_t *distances; /* of each line from one that matters; NULL keeps all */
  size_t radius;     /* lines farther than this are emptied */
  size_t lines;      /* the first so many */
};

static void mark_lines(struct source_plan *plan, struct mlt_stack stack,
                       size_t distance) {
  for (size_t i = 0; i < stack.len; i++) {
    size_t at = (size_t)stack.frames[i].line - 1;
    if (at < plan->lines && distance < plan->distances[at] &&
        strcmp(stack.frames[i].file, plan->file->path) == 0)
      plan->distances[at] = distance;
  }
}

/* The lines of other ops, and the top of the file, start at a distance of 1,
 * so that the last lines left are those of the fault. */
static bool measure_distances(const struct mlt_traceback *traceback,
                              struct source_plan *plan) {
  size_t *distances = plan->distances =
      calloc(plan->lines + 1, sizeof *distances);
  if (!distances)
    return false;
  for (size_t i = 0; i < plan->lines; i++)
    distances[i] = i + 1;
  const struct mlt_graph_op *named = named_op(traceback);
  mark_lines(plan, traceback->origin, 0);
  for (size_t i = 0; i < traceback->op_count; i++)
    mark_lines(plan, traceback->ops[i].stack, &traceback->ops[i] != named);
  for (size_t i = 1; i < plan->lines; i++)
    distances[i] = MLT_MIN(distances[i], distances[i - 1] + 1);
  for (size_t i = plan->lines; i-- > 1;)
    distances[i - 1] = MLT_MIN(distances[i - 1], distances[i] + 1);
  return true;
}

static int pack_source(struct builder *builder, struct source_plan plan,
                       struct mlt_message *out) {
  Mlt__DebuggedSourceFile file = MLT__DEBUGGED_SOURCE_FILE__INIT;
  Mlt__DebuggedSourceFiles request = MLT__DEBUGGED_SOURCE_FILES__INIT;
  request.files = (Mlt__DebuggedSourceFile *[]){&file};
  request.n_files = 1;

  /* A sink finds the file by its path, so that is never cut with the lines. */
  struct builder uncut = *builder;
  uncut.text_bytes = MLT_MAX(uncut.text_bytes, (size_t)LONG_TEXT_BYTES);
  file.host = copy_text(builder, plan.file->host);
  file.path = copy_text(&uncut, plan.file->path);
  file.lines = mlt_arena_zeroed(builder->arena, plan.lines, sizeof *file.lines);
  bool built = file.host && file.path && file.lines;
  for (size_t i = 0; built && i < plan.lines; i++) {
    file.lines[i] = (char *)protobuf_c_empty_string;
    if (plan.distances && plan.distances[i] > plan.radius)
      continue;
    file.lines[i] = copy_text(builder, plan.file->lines[i]);
    file.n_lines = i + 1;
    built = file.lines[i] && !is_cancelled(builder);
  }
  return pack(builder, built ? &request.base : NULL, out);
}

static bool tighten_source(struct builder *builder, struct source_plan *plan) {
  return lower(&builder->text_bytes, LONG_TEXT_BYTES) ||
         halve(&plan->radius, 0) ||
         halve(&builder->text_bytes, SHORT_TEXT_BYTES) ||
         halve(&plan->lines, 0);
}

int mlt_message_source(const struct mlt_traceback *traceback, size_t index,
                       struct mlt_message_options options,
                       struct mlt_message *out) {
  struct builder builder;
  if (!start(&builder, traceback, options))
    return -ENOMEM;
  const struct mlt_source_file *file = &traceback->sources[index];
  size_t lines = MLT_MIN(file->line_count, options.max_bytes / LINE_BYTES);
  struct source_plan plan = {.file = file, .radius = lines, .lines = lines};

  int status;
  while ((status = pack_source(&builder, plan, out)) == -EMSGSIZE) {
    if (!plan.distances && !measure_distances(traceback, &plan)) {
      status = -ENOMEM;
      break;
    }
    if (!tighten_source(&builder, &plan))
      break;
    builder.trimmed = true;
    mlt_arena_reset(builder.arena);
  }
  free(plan.distances);
  mlt_arena_release(builder.arena);
  return status;
}
