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

START_TEST(a_data_set_hides_no_run_of_a_team_mate) {
  world.config.max.directories = 100;
  make_folders("team/alice/data", 200);
  pass(MINUTE);
  start_training("team/bob/new", 10);
  pass(2 * MINUTE);
  expect_series("team__bob__new/mltrain_run/count-step", 12);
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
  tcase_add_test(tests, a_data_set_hides_no_run_of_a_team_mate);
  tcase_add_test(tests, many_small_folders_may_use_all_of_max_directories);
  tcase_add_test(tests, empty_event_files_hide_no_run);
  tcase_add_test(tests, a_sweep_hides_no_run_of_a_team_mate);
  tcase_add_test(tests, a_new_data_set_is_soon_looked_at_seldom);
  tcase_add_test(
      tests, a_tree_that_is_too_deep_neither_masks_errors_nor_counts_for_ever);
  tcase_add_loop_test(tests, records_that_are_too_long_count_as_progress, 0, 2);
  ADD_LOOP(tests, an_unmounted_share_resolves_no_alert, unmounted_s);
  tcase_add_test(tests, deleting_the_last_run_resolves_its_alert);
  return suite_of("limits", tests);
}
