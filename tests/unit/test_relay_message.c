#include "base/containers.h"
#include "proto/listener.pb-c.h"
#include "relay/message.h"
#include "support.h"

#include <errno.h>
#include <stdio.h>

#define REPLACED "\xef\xbf\xbd"

static const struct mlt_message_options whole = {MLT_MESSAGE_WHOLE, true, NULL};
static const struct mlt_stack_frame frames[] = {
    {"train.py", "<module>", "main()", 30},
    {"train.py", "main", "", 20},
    {"model.py", "main", "y = log(x)", 7},
};
static struct mlt_traceback *traceback;
static struct mlt_message message;

static void set_up(void) {
  traceback = mlt_traceback_create(MLT_CAUSE_NONFINITE);
  traceback->origin = (struct mlt_stack){frames, MLT_LEN(frames)};
}

static void tear_down(void) { mlt_traceback_release(traceback); }

static struct mlt_message_options within(size_t max_bytes) {
  return (struct mlt_message_options){max_bytes, true, NULL};
}

static void *array(size_t count, size_t size) {
  return mlt_arena_zeroed(traceback->arena, count, size);
}

static const char *numbered(const char *prefix, size_t number) {
  char text[64];
  snprintf(text, sizeof text, "%s%zu", prefix, number);
  return mlt_arena_text(traceback->arena, mlt_str(text));
}

static const char *long_text(size_t len) {
  return memset(array(len + 1, 1), 'x', len);
}

static void *decode(const ProtobufCMessageDescriptor *type, size_t max_bytes) {
  ck_assert_uint_le(message.len, max_bytes);
  ProtobufCAllocator allocator = mlt_arena_allocator(traceback->arena);
  void *decoded =
      protobuf_c_message_unpack(type, &allocator, message.len, message.bytes);
  free(message.bytes);
  ck_assert_ptr_nonnull(decoded);
  return decoded;
}

static Mlt__CallTraceback *sent_call(struct mlt_message_options options) {
  ck_assert_int_eq(mlt_message_call(traceback, options, &message), 0);
  return decode(&mlt__call_traceback__descriptor, options.max_bytes);
}

static Mlt__DebuggedSourceFile *sent_source(size_t index, size_t max_bytes) {
  ck_assert_int_eq(
      mlt_message_source(traceback, index, within(max_bytes), &message), 0);
  Mlt__DebuggedSourceFiles *request =
      decode(&mlt__debugged_source_files__descriptor, max_bytes);
  ck_assert_uint_eq(request->n_files, 1);
  return request->files[0];
}

static void assert_table(Mlt__InternedString **rows, size_t count,
                         const char *const *want, size_t want_count) {
  ck_assert_uint_eq(count, want_count);
  for (size_t i = 0; i < count; i++) {
    ck_assert_int_eq(rows[i]->id, (int64_t)i);
    ck_assert_str_eq(rows[i]->text, want[i]);
  }
}

/* Every stack has lines 1 to `depth`, and the last op is the one at fault. */
static void make_graph(size_t op_count, size_t depth) {
  struct mlt_stack_frame *deep = array(depth, sizeof *deep);
  for (size_t i = 0; i < depth; i++)
    deep[i] = (struct mlt_stack_frame){"model.py", numbered("layer", i),
                                       numbered("code", i), (int)i + 1};
  traceback->origin = (struct mlt_stack){deep, depth};
  struct mlt_graph_op *ops = array(op_count, sizeof *ops);
  for (size_t i = 0; i < op_count; i++)
    ops[i] = (struct mlt_graph_op){numbered("op", i), "Log", traceback->origin};
  traceback->call_key = "step";
  traceback->ops = ops;
  traceback->op_count = op_count;
  traceback->op_name = ops[op_count - 1].name;
}

static const char **make_source(size_t line_count) {
  const char **lines = array(line_count, sizeof *lines);
  for (size_t i = 0; i < line_count; i++)
    lines[i] = numbered("this is the text of line ", i + 1);
  struct mlt_source_file *file = array(1, sizeof *file);
  *file = (struct mlt_source_file){"host", "model.py", lines, line_count};
  traceback->sources = file;
  traceback->source_count = 1;
  return lines;
}

START_TEST(eager_call_interns_by_first_use) {
  traceback->graph_version = 9;
  Mlt__CallTraceback *call = sent_call(whole);
  ck_assert(!message.trimmed);
  ck_assert_int_eq(call->type, MLT__CALL_TRACEBACK__TYPE__EAGER_EXECUTION);
  ck_assert_ptr_null(call->graph);
  ck_assert_int_eq(call->graph_version, 0);
  const char *want[] = {"",     "train.py", "<module>",  "main()",
                        "main", "model.py", "y = log(x)"};
  assert_table(call->origin_strings, call->n_origin_strings, want,
               MLT_LEN(want));
  const int ids[][3] = {{1, 2, 3}, {1, 4, 0}, {5, 4, 6}};
  ck_assert_uint_eq(call->origin->n_frames, MLT_LEN(ids));
  for (size_t i = 0; i < MLT_LEN(ids); i++) {
    const Mlt__InternedFrame *frame = call->origin->frames[i];
    ck_assert_int_eq(frame->line, frames[i].line);
    ck_assert_int_eq(frame->file_id, ids[i][0]);
    ck_assert_int_eq(frame->function_id, ids[i][1]);
    ck_assert_int_eq(frame->code_id, ids[i][2]);
  }
}
END_TEST

START_TEST(graph_call_has_a_table_of_its_own) {
  const struct mlt_graph_op ops[] = {{"x", "", {NULL, 0}},
                                     {"loss/Log", "Log", {frames + 2, 1}}};
  traceback->call_key = "step";
  traceback->graph_version = 9;
  traceback->ops = ops;
  traceback->op_count = MLT_LEN(ops);
  Mlt__CallTraceback *call = sent_call(whole);
  ck_assert(!message.trimmed);
  ck_assert_int_eq(call->type, MLT__CALL_TRACEBACK__TYPE__GRAPH_EXECUTION);
  ck_assert_str_eq(call->key, "step");
  ck_assert_int_eq(call->graph_version, 9);
  ck_assert_uint_eq(call->origin->n_frames, 3);
  const char *want[] = {"none", "model.py", "main", "y = log(x)"};
  assert_table(call->graph->strings, call->graph->n_strings, want,
               MLT_LEN(want));
  ck_assert_uint_eq(call->graph->n_ops, 2);
  ck_assert_uint_eq(call->graph->ops[0]->n_types, 0);
  const Mlt__LoggedOp *op = call->graph->ops[1];
  ck_assert_str_eq(op->name, "loss/Log");
  ck_assert_str_eq(op->types[0], "Log");
  ck_assert_int_eq(op->stack->frames[0]->file_id, 1);
  ck_assert_int_eq(op->stack->frames[0]->function_start_line, -1);
}
END_TEST

START_TEST(withholds_code) {
  make_graph(2, 3);
  struct mlt_message_options options = {.max_bytes = MLT_MESSAGE_WHOLE};
  ck_assert_int_eq(mlt_message_call(traceback, options, &message), 0);
  ck_assert_ptr_nonnull(memmem(message.bytes, message.len, "layer", 5));
  ck_assert_ptr_null(memmem(message.bytes, message.len, "code", 4));
  free(message.bytes);
}
END_TEST

START_TEST(repairs_every_string) {
  const char *bad = "a\xff", *good = "a" REPLACED;
  const struct mlt_stack_frame frame = {bad, bad, bad, 1};
  const struct mlt_graph_op op = {bad, bad, {&frame, 1}};
  const struct mlt_source_file source = {bad, bad, &bad, 1};
  traceback->origin = op.stack;
  traceback->call_key = bad;
  traceback->ops = &op;
  traceback->sources = &source;
  traceback->op_count = traceback->source_count = 1;
  Mlt__CallTraceback *call = sent_call(whole);
  Mlt__DebuggedSourceFile *file = sent_source(0, MLT_MESSAGE_WHOLE);
  const char *got[] = {call->key,
                       call->origin_strings[1]->text,
                       call->graph->strings[1]->text,
                       call->graph->ops[0]->name,
                       call->graph->ops[0]->types[0],
                       file->host,
                       file->path,
                       file->lines[0]};
  for (size_t i = 0; i < MLT_LEN(got); i++)
    ck_assert_str_eq(got[i], good);
}
END_TEST

static const struct {
  const char *name, *text;
  size_t max_bytes;
  const char *want;
} cuts[] = {
    {"exact fit", "a\xc3\xa9", 3, "a\xc3\xa9"},
    {"inside a character", "a\xc3\xa9", 2, "a"},
    {"inside a long character", "\xf0\x9f\x98\x80", 3, ""},
    {"grows when repaired", "\xff\xff\xff", 7, REPLACED REPLACED},
};
START_TEST(cuts_between_characters) {
  char out[MLT_MESSAGE_TEXT_SIZE(7)];
  mlt_message_text(out, cuts[_i].text, cuts[_i].max_bytes);
  ck_assert_msg(strcmp(out, cuts[_i].want) == 0, "%s", cuts[_i].name);
}
END_TEST

START_TEST(limits_fall_and_end) {
  ck_assert_uint_eq(mlt_message_next_limit((4 << 20) + 1), 4 << 20);
  ck_assert_uint_eq(mlt_message_next_limit(4 << 20), 1 << 20);
  ck_assert_uint_eq(mlt_message_next_limit(1025), 1024);
  ck_assert_uint_eq(mlt_message_next_limit(1024), 0);
  ck_assert_uint_eq(mlt_message_next_limit(0), 0);
}
END_TEST

static const struct {
  const char *name;
  size_t max_bytes;
  bool other_ops, all_frames;
} trims[] = {
    {"other ops go first", 64 << 10, true, true},
    {"then outer frames", 4 << 10, false, false},
    {"the least limit", 1 << 10, false, false},
};
START_TEST(trimming_keeps_the_fault) {
  make_graph(500, 200);
  Mlt__CallTraceback *call = sent_call(within(trims[_i].max_bytes));
  ck_assert(message.trimmed);
  const Mlt__LoggedOp *op = call->graph->ops[call->graph->n_ops - 1];
  ck_assert_str_eq(op->name, "op499");
  ck_assert_msg((call->graph->n_ops > 1) == trims[_i].other_ops &&
                    (op->stack->n_frames == 200) == trims[_i].all_frames,
                "%s", trims[_i].name);
  ck_assert_int_eq(op->stack->frames[op->stack->n_frames - 1]->line, 200);
  const Mlt__InternedFrame *innermost =
      call->origin->frames[call->origin->n_frames - 1];
  ck_assert_str_eq(call->origin_strings[innermost->code_id]->text, "code199");
}
END_TEST

START_TEST(one_long_string_costs_no_op) {
  make_graph(10, 5);
  traceback->call_key = long_text(1 << 20);
  Mlt__CallTraceback *call = sent_call(within(64 << 10));
  ck_assert_uint_eq(call->graph->n_ops, 10);
  ck_assert_uint_eq(strlen(call->key), 4096);
}
END_TEST

START_TEST(longest_strings_fit_the_least_limit) {
  const struct mlt_stack_frame frame = {long_text(5000), long_text(5001),
                                        long_text(5002), 3};
  const struct mlt_graph_op op = {frame.file, frame.file, {&frame, 1}};
  traceback->origin = op.stack;
  traceback->call_key = traceback->op_name = op.name;
  traceback->ops = &op;
  traceback->op_count = 1;
  ck_assert_int_eq(sent_call(within(1024))->origin->frames[0]->line, 3);
  ck_assert_int_eq(mlt_message_call(traceback, within(16), &message),
                   -EMSGSIZE);
}
END_TEST

START_TEST(whole_source_keeps_empty_lines) {
  const char **lines = make_source(4);
  lines[0] = lines[3] = "";
  Mlt__DebuggedSourceFile *file = sent_source(0, MLT_MESSAGE_WHOLE);
  ck_assert(!message.trimmed);
  ck_assert_str_eq(file->host, "host");
  ck_assert_str_eq(file->path, "model.py");
  ck_assert_uint_eq(file->n_lines, 4);
  for (size_t i = 0; i < 4; i++)
    ck_assert_str_eq(file->lines[i], lines[i]);
}
END_TEST

START_TEST(trimmed_source_keeps_line_numbers) {
  const char **lines = make_source(20000);
  const struct mlt_stack_frame named[] = {{"model.py", "f", "", 9000},
                                          {"other.py", "f", "", 5000},
                                          {"model.py", "f", "", 0},
                                          {"model.py", "f", "", 20001}};
  traceback->origin = (struct mlt_stack){named, MLT_LEN(named)};
  Mlt__DebuggedSourceFile *file = sent_source(0, 64 << 10);
  ck_assert(message.trimmed);
  ck_assert_uint_gt(file->n_lines, 9100);
  for (size_t i = 0; i < file->n_lines; i++)
    if (*file->lines[i] || (i >= 8900 && i < 9100))
      ck_assert_str_eq(file->lines[i], lines[i]);
  ck_assert_str_eq(file->lines[4999], "");

  file = sent_source(0, 1024); /* too little to count up to line 9000 */
  ck_assert_uint_lt(file->n_lines, 512);
  ck_assert_str_eq(file->lines[0], lines[0]);
}
END_TEST

START_TEST(gives_up_when_cancelled) {
  make_source(3);
  atomic_bool cancel = true;
  struct mlt_message_options options = {MLT_MESSAGE_WHOLE, true, &cancel};
  ck_assert_int_eq(mlt_message_call(traceback, options, &message), -ECANCELED);
  ck_assert_int_eq(mlt_message_source(traceback, 0, options, &message),
                   -ECANCELED);
}
END_TEST

SUITE(relay_message) {
  TCase *tests = tcase_create("message");
  tcase_add_checked_fixture(tests, set_up, tear_down);
  tcase_add_test(tests, eager_call_interns_by_first_use);
  tcase_add_test(tests, graph_call_has_a_table_of_its_own);
  tcase_add_test(tests, withholds_code);
  tcase_add_test(tests, repairs_every_string);
  tcase_add_loop_test(tests, cuts_between_characters, 0, MLT_LEN(cuts));
  tcase_add_test(tests, limits_fall_and_end);
  tcase_add_loop_test(tests, trimming_keeps_the_fault, 0, MLT_LEN(trims));
  tcase_add_test(tests, one_long_string_costs_no_op);
  tcase_add_test(tests, longest_strings_fit_the_least_limit);
  tcase_add_test(tests, whole_source_keeps_empty_lines);
  tcase_add_test(tests, trimmed_source_keeps_line_numbers);
  tcase_add_test(tests, gives_up_when_cancelled);
  Suite *suite = suite_create("relay_message");
  suite_add_tcase(suite, tests);
  return suite;
}
