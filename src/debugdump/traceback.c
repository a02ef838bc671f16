/* Builds a traceback from a dump. Its text stays in the dump's arena. */
#include "debugdump/dump.h"
#include "reader/tfdebug/library.h"

struct building {
  struct mlt_dump *dump;
  struct mlt_traceback *traceback;
  MLT_ARRAY(const struct mlt_source_file *) files;
  bool is_complete, has_failed;
};

static const struct mlt_source_file *
file_of(const struct mlt_dump_frame *frame) {
  const struct mlt_file_set *set = frame->set;
  return set && frame->file_index >= 0 &&
                 (size_t)frame->file_index < set->files.len
             ? set->files.at[frame->file_index]
             : NULL;
}

static void note_file(struct building *building,
                      const struct mlt_source_file *file) {
  for (size_t i = building->files.len; i-- > 0;)
    if (building->files.at[i] == file)
      return;
  building->has_failed |= !MLT_PUSH(building->files, file);
}

static const char *code_of(const struct mlt_source_file *file, int line) {
  if (!file || line < 1 || (size_t)line > file->line_count)
    return "";
  const char *code = file->lines[line - 1];
  return code + strspn(code, " \t");
}

/* Leaves out the frames whose records have not come. */
static struct mlt_stack resolve(struct building *building,
                                struct mlt_dump_stack *stack) {
  struct mlt_dump_frame *const *frames = stack->entry.hh.key;
  size_t len = stack->entry.hh.keylen / sizeof(void *), known = 0;
  bool is_complete = true;
  for (size_t i = 0; i < len; i++) {
    const struct mlt_source_file *file = file_of(frames[i]);
    is_complete &= file != NULL;
    if (file)
      note_file(building, file);
  }
  building->is_complete &= is_complete;
  if (stack->resolved.frames)
    return stack->resolved;

  /* A whole one is kept, since the ops of a graph share few stacks. */
  struct mlt_stack_frame *out =
      is_complete ? mlt_arena_zeroed(building->dump->arena, len, sizeof *out)
                  : NULL;
  if (out)
    stack->resolved = (struct mlt_stack){out, len};
  else if (!(out = mlt_arena_zeroed(building->traceback->arena, len,
                                    sizeof *out)))
    building->has_failed = true;
  for (size_t i = 0; out && i < len; i++) {
    const struct mlt_dump_frame *frame = frames[i];
    const struct mlt_source_file *file = file_of(frame);
    if (frame->set)
      out[known++] =
          (struct mlt_stack_frame){file ? file->path : "", frame->function,
                                   code_of(file, frame->line), frame->line};
  }
  return (struct mlt_stack){out, known};
}

static void add_graph(struct building *building,
                      const struct mlt_dump_graph *graph) {
  struct mlt_traceback *traceback = building->traceback;
  struct mlt_graph_op *ops =
      mlt_arena_zeroed(traceback->arena, HASH_COUNT(graph->ops), sizeof *ops);
  building->has_failed |= !ops;
  traceback->ops = ops;
  MLT_EACH (entry, graph->ops) {
    const struct mlt_dump_op *op = (const struct mlt_dump_op *)entry;
    if (ops && op->type)
      ops[traceback->op_count++] = (struct mlt_graph_op){
          mlt_dump_key(entry), op->type, resolve(building, op->stack)};
  }
}

static void add_sources(struct building *building) {
  struct mlt_traceback *traceback = building->traceback;
  struct mlt_source_file *sources =
      mlt_arena_zeroed(traceback->arena, building->files.len, sizeof *sources);
  building->has_failed |= !sources;
  traceback->sources = sources;
  for (size_t i = 0; sources && i < building->files.len; i++) {
    const struct mlt_source_file *file = building->files.at[i];
    if (file->line_count &&
        !mlt_debug_is_library_file(building->dump->library, file->path))
      sources[traceback->source_count++] = *file;
  }
}

/* A trace has no stack of its own: it has the one that defined its op. If that
 * never reached the disk, the call that returned a bad tensor is next best. */
static struct mlt_dump_stack *stack_of(struct building *building,
                                       const struct mlt_dump_event *event) {
  struct mlt_traceback *traceback = building->traceback;
  if (!event->op_name) {
    traceback->op_type = event->op_type;
    return event->stack;
  }
  struct mlt_dump_entry *entry;
  HASH_FIND_STR(event->graph->ops, event->op_name, entry);
  const struct mlt_dump_op *op = (const struct mlt_dump_op *)entry;
  traceback->op_name = event->op_name;
  if (op && op->type) {
    traceback->op_type = op->type;
    return op->stack;
  }
  building->is_complete = false;
  const struct mlt_dump_event *call = &building->dump->bad_execution;
  return call->graph ? call->stack : NULL;
}

/* A call is the same call in a later process if its stack is. */
static uint64_t id_of(const struct building *building) {
  const struct mlt_traceback *traceback = building->traceback;
  uint64_t id = MLT_HASH_START;
  if (traceback->cause != MLT_CAUSE_CALL)
    return mlt_hash(id + building->is_complete, &traceback->time,
                    sizeof traceback->time);
  for (size_t i = 0; i < traceback->origin.len; i++) {
    const struct mlt_stack_frame *frame = &traceback->origin.frames[i];
    id = mlt_hash_text(mlt_hash_text(id, frame->file), frame->function);
    id = mlt_hash(id, &frame->line, sizeof frame->line);
  }
  return id;
}

struct mlt_traceback *mlt_dump_traceback(struct mlt_dump *dump,
                                         const struct mlt_dump_event *event,
                                         enum mlt_cause cause, bool with_graph,
                                         bool *is_complete) {
  struct mlt_traceback *traceback = mlt_traceback_create(cause);
  if (!traceback)
    return NULL;
  struct building building = {dump, traceback, .is_complete = true};
  traceback->borrowed = mlt_arena_hold(dump->arena);
  traceback->time = event->time;
  struct mlt_dump_stack *stack = stack_of(&building, event);
  if (stack)
    traceback->origin = resolve(&building, stack);

  const struct mlt_dump_graph *graph = event->graph;
  if (graph) {
    building.is_complete &= graph->name != NULL;
    traceback->call_key = graph->name && *graph->name ? graph->name
                          : *mlt_dump_key(&graph->entry)
                              ? mlt_dump_key(&graph->entry)
                              : "graph";
    /* In TensorFlow, a graph's version is the number of its ops. */
    traceback->graph_version = HASH_COUNT(graph->ops);
  }
  /* The other ops' frames are not worth waiting for. */
  bool is_origin_complete = building.is_complete;
  traceback->id = id_of(&building);
  if (graph && with_graph)
    add_graph(&building, graph);
  add_sources(&building);
  free(building.files.at);
  if (building.has_failed) {
    mlt_traceback_release(traceback);
    return NULL;
  }
  *is_complete = is_origin_complete;
  return traceback;
}
