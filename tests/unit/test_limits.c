/* What gives way at a limit, and storage that is unmounted. */
#include "world.h"

#include <sys/stat.h>
#include <unistd.h>

static struct mlt_health_figures health(void) {
  return mlt_engine_health(world.engine);
}

static void make_folders(const char *parent, int count) {
  char path[PATH_MAX]; /* `parent` may be from text() */
  mlt_str_copy(path, sizeof path, mlt_str(parent));
  append_to(text("%s/README", path), mlt_str("data"));
  for (int i = 0; i < count; i++)
    REQUIRE(mkdir(text("%s/%d", path, i), 0755) == 0);
}

START_TEST(max_files_keeps_the_events_and_the_newest_checkpoints) {
  world.config.max.files = 5;
  struct trainer *trainer = start_training("a", 10);
  for (int i = 0; i < 12; i++) {
    pass(MINUTE);
    trainer->saved_step = 0; /* so that none is pruned */
    save_checkpoint(trainer);
  }
  pass(MINUTE);
  expect_series("a/mltrain_checkpoint/count-kept", 4);
  expect_series("a/mltrain_checkpoint/count-step", 72);
  expect_series("a/mltrain_run/count-step", 78);
  ck_assert_uint_eq(health().drops, 1);
  ck_assert_uint_eq(health().hidden, 0);
}
END_TEST

START_TEST(max_files_keeps_the_event_file_that_is_being_written) {
  world.config.max.files = 3;
  for (int i = 0; i < 9; i++)
    append_to(text("a/events.out.tfevents.%d.other", i), mlt_str(""));
  pass(MINUTE);
  start_training("a", 10);
  pass(MINUTE);
  expect_series("a/mltrain_run/count-step", 6);
  ck_assert_uint_eq(health().hidden, 1);
}
END_TEST

/* A safetensors file with one tensor of one byte. */
static void save_weights(const char *path) {
  static const char header[] =
      "{\"weight\":{\"dtype\":\"U8\",\"shape\":[1],\"data_offsets\":[0,1]}}";
  struct wire file = {.len = 8, .at = {sizeof header - 1}};
  put_raw(&file, header, sizeof header);
  append_to(path, wire_bytes(&file));
}

static const char *sample_name(int style, int number) {
  if (style == 0)
    return text("a/sample_%d.png", number);
  if (style == 1)
    return text("a/%08x.json", number * 2654435761U);
  return text("a/a_%c%c%c_cat.png", 'a' + number % 26, 'a' + number / 26 % 26,
              'a' + number / 676);
}

START_TEST(max_entries_keeps_the_events_and_the_newest_checkpoints) {
  world.config.max.entries = _i == 2 ? 600 : 20;
  world.config.max.files = 8;
  for (int i = 0; i < 3000; i++)
    append_to(sample_name(_i, i), mlt_str(""));
  struct trainer *trainer = start_training("a", 10);
  for (int i = 0; i < 30; i++) {
    pass(MINUTE);
    trainer->saved_step = 0;
    save_checkpoint(trainer);
  }
  pass(MINUTE);
  expect_series("a/mltrain_run/count-step", 186);
  expect_series("a/mltrain_checkpoint/count-step", 180);
  expect_series("a/mltrain_checkpoint/count-kept", 7);
  delete_tree("a/checkpoint-180");
  pass(MINUTE);
  expect_series("a/mltrain_checkpoint/count-step", 174);
  ck_assert_ptr_nonnull(strstr(health().hidden_example, "MaxEntries"));
}
END_TEST

START_TEST(a_job_with_too_many_checkpoints_keeps_the_newest) {
  struct trainer *trainer = start_training("a", 10);
  pass(MINUTE);
  hang(trainer);
  stop_collectd();
  for (int step = 1; step <= 21000; step++) {
    world.now += 0.001;
    save_weights(text("a/part%d/step_%d.safetensors", step % 3, step));
  }
  start_collectd();
  pass(MINUTE);
  expect_series("a/mltrain_checkpoint/count-step", 21000);
  ck_assert_double_ge(series("a/mltrain_checkpoint/count-kept"), 18000);
  ck_assert_uint_eq(health().drops, 1);
  save_weights("a/part0/step_30000.safetensors");
  pass(MINUTE);
  expect_series("a/mltrain_checkpoint/count-step", 30000);
}
END_TEST

/* A save's path before its step and after it; and the end of what is pruned. */
static const struct {
  const char *start, *end, *pruned_end;
} saves[] = {
    {"a/step_", ".safetensors", ".safetensors"},
    {"a/checkpoints/step_", ".safetensors", ".safetensors"},
    {"a/step_", "/model.safetensors", ""},
    {"a/checkpoints/step_", "/ema.safetensors", ""},
    {"a/checkpoints/step_", "/ema.safetensors", "/ema.safetensors"},
};

/* Between its reading and its check, a job that was loaded anew has no state.
 */
static void expect_nothing_loading(void) {
  ck_assert_uint_eq(health().loading, 0);
}

START_TEST(pruning_old_checkpoints_does_not_load_the_job_again) {
  struct trainer *trainer = start_training("a", 10);
  pass(MINUTE);
  for (int i = 0; i < 6; i++) {
    int step = (int)trainer->step;
    save_weights(text("%s%d%s", saves[_i].start, step, saves[_i].end));
    if (i >= 2)
      delete_tree(
          text("%s%d%s", saves[_i].start, step - 12, saves[_i].pruned_end));
    world.after_reading = expect_nothing_loading;
    pass(MINUTE);
  }
  expect_series("a/mltrain_checkpoint/count-kept", 2);
}
END_TEST

START_TEST(a_data_set_hides_no_run_of_a_team_mate) {
  world.config.max.directories = 100;
  make_folders("team/alice/data", 200);
  pass(MINUTE);
  start_training("team/bob/new", 10);
  pass(2 * MINUTE);
  expect_series("team__bob__new/mltrain_run/count-step", 12);
}
END_TEST

static void make_data_set(int user, int classes, int samples) {
  make_folders(text("user%d/data", user), classes);
  for (int i = 0; samples && i < classes; i++)
    make_folders(text("user%d/data/%d", user, i), samples);
}

static const struct {
  int classes, samples;
  bool comes_at_once;
  const char *run, *series;
} data_sets[] = {
    {300, 0, true, "zoe/new", "zoe__new"},
    {300, 0, false, "bob/new", "bob__new"},
    {10, 12, true, "zoe/deep/down/new", "zoe__deep__down__new"},
    {10, 12, false, "user3/new", "user3__new"},
    {3, 14, false, "new", "new"},
};

START_TEST(several_data_sets_hide_no_run) {
  world.config.max.directories = 200;
  start_training("user0/old", 10);
  for (int user = 0; user < 8; user++) {
    make_data_set(user, data_sets[_i].classes, data_sets[_i].samples);
    if (!data_sets[_i].comes_at_once)
      pass(20 * MINUTE);
  }
  pass(20 * MINUTE);
  ck_assert_ptr_nonnull(strstr(health().hidden_example, "MaxDirectories"));
  start_training(data_sets[_i].run, 10);
  pass(5 * MINUTE);
  expect_series(text("%s/mltrain_run/count-step", data_sets[_i].series), 30);

  /* The folders do not go on taking room from one another. */
  pass(2 * HOUR);
  uint64_t drops = health().drops;
  pass(2 * HOUR);
  ck_assert_uint_eq(health().drops, drops);
  ck_assert_uint_eq(health().runs[MLT_JOB_RUNNING], 2);
}
END_TEST

START_TEST(many_small_folders_may_use_all_of_max_directories) {
  world.config.max.directories = 101;
  for (int i = 0; i < 20; i++)
    make_folders(text("user%d", i), 4);
  pass(MINUTE);
  ck_assert_uint_eq(health().hidden, 0);
}
END_TEST

START_TEST(empty_event_files_hide_no_run) {
  world.config.max.runs = 4;
  for (int i = 0; i < 9; i++)
    append_to(text("empty%d/events.out.tfevents.1.other", i), mlt_str(""));
  pass(MINUTE);
  start_training("new", 10);
  pass(MINUTE);
  expect_series("new/mltrain_run/count-step", 6);
}
END_TEST

START_TEST(event_files_with_only_a_header_give_way_until_they_grow) {
  world.config.max.runs = 4;
  struct trainer *waiting = NULL;
  for (int i = 0; i < 9; i++) {
    waiting = open_writer(text("empty%d", i), spawn(0));
    quit(waiting);
  }
  pass(MINUTE);
  start_training("new", 10);
  pass(10 * MINUTE);
  expect_series("new/mltrain_run/count-step", 60);
  waiting->step_s = 10;
  relaunch(waiting, 0);
  pass(MINUTE);
  expect_state("empty8", "running");
}
END_TEST

START_TEST(sweeps_that_come_in_turn_leave_room_for_a_run) {
  world.config.max.runs = 300;
  for (int user = 0; user < 5; user++) {
    for (int i = 0; i < (user ? 30 : 300); i++)
      append_to(text("user%d/%d/metrics.csv", user, i),
                mlt_str("step,loss\n1,1\n"));
    pass(MINUTE);
  }
  start_training("zoe/new", 10);
  pass(MINUTE);
  expect_series("zoe__new/mltrain_run/count-step", 6);
}
END_TEST

START_TEST(a_sweep_hides_no_run_of_a_team_mate) {
  world.config.max.runs = 20;
  for (int i = 0; i < 30; i++)
    start_training(text("team/alice/%d", i), 10);
  pass(MINUTE);
  ck_assert_uint_eq(health().hidden, 10);
  start_training("team/bob/new", 10);
  pass(MINUTE);
  expect_series("team__bob__new/mltrain_run/count-step", 6);
  ck_assert_uint_eq(health().hidden, 10);
}
END_TEST

START_TEST(a_new_data_set_is_soon_looked_at_seldom) {
  world.wall_offset = mlt_now().wall - world.now; /* as mkdir dates them */
  make_folders("data", 5000);
  pass(5 * MINUTE);
  uint64_t calls = health().calls;
  pass(16 * MINUTE);
  ck_assert_uint_lt(health().calls - calls, 5200);
  start_training("new", 10);
  pass(MINUTE);
  expect_series("new/mltrain_run/count-step", 6);
}
END_TEST

START_TEST(a_data_set_beyond_max_directories_is_not_listed_again) {
  world.wall_offset = mlt_now().wall - world.now;
  world.config.max.directories = 5100;
  make_data_set(0, 5000, 1);
  pass(HOUR);
  uint64_t calls = health().calls;
  pass(16 * MINUTE);
  ck_assert_uint_lt(health().calls - calls, 6000);
}
END_TEST

START_TEST(a_tree_that_is_too_deep_neither_masks_errors_nor_counts_for_ever) {
  world.config.max.depth = 2;
  world.config.max.entries = 3;
  append_to("a/b/c/file", mlt_str(""));
  make_folders("z", 4);
  pass(MINUTE);
  ck_assert_uint_eq(health().hidden, 2);
  ck_assert_ptr_nonnull(strstr(health().hidden_example, "MaxEntries"));
  delete_tree("z");
  pass(MINUTE);
  ck_assert_uint_eq(health().hidden, 1);
  pass(world.config.retire_after_s);
  ck_assert_uint_eq(health().hidden, 0);
}
END_TEST

static void log_long_record(struct trainer *trainer) {
  char tag[4000] = "";
  log_scalar(trainer, memset(tag, 't', sizeof tag - 1), ++trainer->step, 1);
  trainer->due += trainer->step_s;
}

static void log_long_row(struct trainer *trainer) {
  char row[4000];
  memset(row, ' ', sizeof row);
  row[sizeof row - 1] = '\n';
  append_to("a/result.json", (struct mlt_str){row, sizeof row});
  trainer->due += trainer->step_s;
}

START_TEST(records_that_are_too_long_count_as_progress) {
  world.config.max.record_bytes = world.config.max.line_bytes = 1024;
  append_to("a/params.pkl", mlt_str(""));
  struct trainer *trainer = start_training("a", 60);
  pass(HOUR);
  trainer->act = _i ? log_long_row : log_long_record;
  pass(2 * HOUR);
  restart_collectd();
  pass(HOUR);
  expect_no_alert();
  expect_state("a", "running");
  hang(trainer);
  pass(HOUR);
  expect_alert(MLT_ALERT_STALL, MLT_SEVERITY_FAILURE, "");
}
END_TEST

static struct trainer *stall_a_job(void) {
  struct trainer *trainer = start_training("a", 10);
  pass(HOUR);
  hang(trainer);
  pass(HOUR);
  expect_alert(MLT_ALERT_STALL, MLT_SEVERITY_FAILURE, "");
  return trainer;
}

static const double unmounted_s[] = {MINUTE, 3 * HOUR};

START_TEST(an_unmounted_share_resolves_no_alert) {
  struct trainer *trainer = stall_a_job();
  take_storage_away();
  REQUIRE(mkdir(world.config.path, 0755) == 0);
  pass(unmounted_s[_i]);
  ck_assert_ptr_nonnull(strstr(health().hidden_example, "unmounted"));
  ck_assert_uint_eq(health().hidden, 1);
  REQUIRE(rmdir(world.config.path) == 0);
  bring_storage_back();
  pass(HOUR);
  ck_assert_uint_eq(health().hidden, 0);
  expect_no_alert();
  carry_on(trainer);
  pass(5 * MINUTE);
  expect_alert(MLT_ALERT_STALL, MLT_SEVERITY_OKAY, "");
}
END_TEST

START_TEST(deleting_the_last_run_resolves_its_alert) {
  stall_a_job();
  delete_tree("a");
  pass(MINUTE);
  expect_alert(MLT_ALERT_STALL, MLT_SEVERITY_OKAY, "the run is gone");
  ck_assert_uint_eq(health().hidden, 0);
}
END_TEST

SUITE(limits) {
  TCase *tests = world_case("limits");
  tcase_add_test(tests, max_files_keeps_the_events_and_the_newest_checkpoints);
  tcase_add_test(tests, max_files_keeps_the_event_file_that_is_being_written);
  tcase_add_loop_test(
      tests, max_entries_keeps_the_events_and_the_newest_checkpoints, 0, 3);
  tcase_add_test(tests, a_job_with_too_many_checkpoints_keeps_the_newest);
  ADD_LOOP(tests, pruning_old_checkpoints_does_not_load_the_job_again, saves);
  tcase_add_test(tests, a_data_set_hides_no_run_of_a_team_mate);
  ADD_LOOP(tests, several_data_sets_hide_no_run, data_sets);
  tcase_add_test(tests, many_small_folders_may_use_all_of_max_directories);
  tcase_add_test(tests, empty_event_files_hide_no_run);
  tcase_add_test(tests,
                 event_files_with_only_a_header_give_way_until_they_grow);
  tcase_add_test(tests, sweeps_that_come_in_turn_leave_room_for_a_run);
  tcase_add_test(tests, a_sweep_hides_no_run_of_a_team_mate);
  tcase_add_test(tests, a_new_data_set_is_soon_looked_at_seldom);
  tcase_add_test(tests, a_data_set_beyond_max_directories_is_not_listed_again);
  tcase_add_test(
      tests, a_tree_that_is_too_deep_neither_masks_errors_nor_counts_for_ever);
  tcase_add_loop_test(tests, records_that_are_too_long_count_as_progress, 0, 2);
  ADD_LOOP(tests, an_unmounted_share_resolves_no_alert, unmounted_s);
  tcase_add_test(tests, deleting_the_last_run_resolves_its_alert);
  return suite_of("limits", tests);
}
