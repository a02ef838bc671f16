/* Stories of jobs that must page nobody: the fixture fails on any alert. */
#include "world.h"

#define RUN(name) "resnet/mltrain_run/" name

START_TEST(job_exits_with_no_end_marker) {
  struct trainer *job = start_training("resnet", 5);
  pass(2 * DAY);
  expect_state("resnet", "running");
  quit(job);
  pass(20 * MINUTE);
  expect_state("resnet", "quiet");
  pass(DAY);
  ck_assert_double_nan(series(RUN("count-step")));
  ck_assert_uint_eq(mlt_engine_health(world.engine).retired, 1);
}
END_TEST

START_TEST(job_says_it_finished_and_its_process_lingers) {
  struct trainer *job = start_training("resnet", 5);
  pass(DAY);
  hang(job);
  if (_i)
    write_snapshot(job, "finished");
  else
    log_scalar(job, "train/total_flos", job->step, DAY);
  pass(40 * MINUTE);
  expect_state("resnet", "finished");
  pass(DAY);
}
END_TEST

START_TEST(old_troubles_found_at_start_up_are_history) {
  static const double ages_s[] = {40 * MINUTE, 7 * DAY};
  world.config.retire_after_s = 0;
  stop_collectd();
  struct trainer *diverged = start_training("diverged", 5);
  struct trainer *failed = start_training("failed", 5);
  pass(3 * HOUR);
  diverged->loss = NAN;
  pass(HOUR);
  quit(diverged);
  begin_checkpoint(failed);
  write_snapshot(failed, "failed");
  quit(failed);
  pass(ages_s[_i]);
  start_collectd();
  pass(DAY);
  expect_state("diverged", "quiet");
  expect_state("failed", "failed");
}
END_TEST

START_TEST(file_has_only_its_header) {
  open_writer("resnet", spawn(0));
  pass(40 * MINUTE);
  expect_state("resnet", "running");
  pass(2 * DAY);
  expect_alert(MLT_ALERT_STARTUP, MLT_SEVERITY_WARNING, "no first step");
}
END_TEST

START_TEST(writer_flushes_every_two_minutes) {
  start_training("resnet", 2)->flush_s = 120;
  pass(2 * DAY);
  expect_series(RUN("duration-step"), 2);
  expect_series("resnet/mltrain_sampler/gauge-step_max", 2);
}
END_TEST

START_TEST(evaluation_pauses_training_regularly) {
  static const struct {
    double every_s, takes_s;
  } plans[] = {
      {10 * MINUTE, 2 * MINUTE}, {HOUR, 25 * MINUTE}, {4 * HOUR, 15 * MINUTE}};
  struct trainer *job = start_training("resnet", 5);
  for (double end = world.now + 3 * DAY; world.now < end;) {
    pass(plans[_i].every_s);
    hang(job);
    pass(plans[_i].takes_s);
    log_scalar(job, "eval/loss", job->step, 0.6);
    carry_on(job);
  }
}
END_TEST

START_TEST(keras_writes_validation_only_between_epochs) {
  struct trainer *train = start_training("resnet/train", 5), *validation = NULL;
  for (int epoch = 0; epoch < 24; epoch++) {
    pass(2 * HOUR);
    hang(train);
    pass(5 * MINUTE);
    if (!validation)
      validation = open_writer("resnet/validation", train->process);
    log_scalar(train, "epoch_loss", epoch, 0.5);
    log_scalar(validation, "epoch_loss", epoch, 0.6);
    carry_on(train);
  }
  pass(90 * MINUTE);
  expect_state("resnet__validation", "running");
  expect_series("resnet__validation/mltrain_run/count-step", 23);
}
END_TEST

START_TEST(epochs_and_batches_share_a_file) {
  struct trainer *job = start_training("resnet", 5);
  for (int epoch = 0; epoch < 200; epoch++) {
    pass(15 * MINUTE);
    log_scalar(job, "epoch_loss", epoch, 0.5);
  }
  expect_series(RUN("count-step"), 36000);
  expect_series(RUN("count-restarts"), 0);
  expect_series(RUN("duration-step"), 5);
}
END_TEST

static void take_tuning_step(struct trainer *trainer) {
  log_scalar(trainer, "tuning/loss", ++trainer->step, 0.4);
  carry_on(trainer);
}

START_TEST(new_phase_takes_19_seconds_a_step) {
  struct trainer *job = start_training("resnet", 0.7);
  pass(6 * HOUR);
  job->step_s = 19;
  if (_i & 1)
    job->act = take_tuning_step;
  if (_i & 2)
    job->step = 0;
  pass(DAY);
  ck_assert_double_eq_tol(series(RUN("duration-step")), 19, 1e-3);
  expect_series(RUN("count-step"), (double)job->step);
}
END_TEST

static void set_trial_status(const char *status) {
  replace_file("tune/experiment_state-2020-09-25_02-13-20.json",
               text("{\"trial_data\": [[\"{\\\"status\\\": \\\"%s\\\", "
                    "\\\"relative_logdir\\\": \\\"trial\\\"}\", \"{}\"]]}",
                    status));
}

static void run_trial(const struct process *worker, int from, int to) {
  set_trial_status("RUNNING");
  for (int i = from; i <= to; i++) {
    append_to("tune/trial/result.json",
              mlt_str(text("{\"loss\": 0.5, \"training_iteration\": %d, "
                           "\"timestamp\": %.0f, \"time_this_iter_s\": 60, "
                           "\"pid\": %d, \"hostname\": \"" HOST "\"}\n",
                           i, wall_time(), (int)worker->pid)));
    pass(MINUTE);
  }
}

START_TEST(ray_pauses_a_trial_and_keeps_its_worker) {
  static const double pauses_s[] = {45 * MINUTE, DAY};
  const struct process *worker = spawn(0);
  run_trial(worker, 1, 300);
  set_trial_status("PAUSED");
  pass(pauses_s[_i]);
  set_trial_status("RUNNING");
  pass(3 * MINUTE);
  run_trial(worker, 301, 1800);
  expect_no_alert();

  /* The same silence in a trial that should be running is a stall. */
  pass(HOUR);
  expect_alert(MLT_ALERT_STALL, MLT_SEVERITY_FAILURE, "at step 1800");
}
END_TEST

START_TEST(writers_clock_is_five_minutes_off) {
  struct process *process = spawn(0);
  process->clock_skew_s = _i ? 5 * MINUTE : -5 * MINUTE;
  struct trainer *job = open_writer("resnet", process);
  job->step_s = 5;
  carry_on(job);
  pass(DAY);
  restart_collectd();
  pass(DAY);
  expect_state("resnet", "running");
  ck_assert_double_le(series(RUN("duration-silence")), MINUTE);
}
END_TEST

START_TEST(one_process_trains_job_after_job) {
  struct process *process = spawn(0);
  for (int fold = 0; fold < 10; fold++) {
    struct trainer *job = open_writer(text("fold%d", fold), process);
    job->step_s = 5;
    pass(2 * MINUTE);
    carry_on(job);
    pass(2 * HOUR);
    if (fold % 3 == 2)
      restart_collectd();
    pass(3 * HOUR);
    hang(job);
    pass(MINUTE);
  }
  process->is_alive = false;
  pass(DAY);
}
END_TEST

START_TEST(pid_of_a_finished_job_is_used_again) {
  struct trainer *job = start_training("resnet", 5);
  pass(DAY);
  quit(job);
  pass(MINUTE);
  spawn(job->process->pid);
  pass(40 * MINUTE);
  expect_state("resnet", "quiet");
  pass(DAY);
}
END_TEST

START_TEST(job_on_another_host_has_the_pid_of_one_here) {
  strcpy(world.config.hosts[0], "login-node");
  struct trainer *job = start_training("resnet", 5);
  pass(DAY);
  hang(job);
  pass(40 * MINUTE);
  expect_state("resnet", "quiet");
}
END_TEST

START_TEST(step_counter_starts_again_each_epoch) {
  struct trainer *job = start_training("resnet", 5);
  for (int epoch = 0; epoch < 300; epoch++) {
    job->step = 0;
    pass(10 * MINUTE);
  }
  expect_series(RUN("duration-step"), 5);
}
END_TEST

START_TEST(wall_clock_jumps) {
  static const double jumps_s[] = {2 * HOUR, -2 * HOUR, 30 * DAY, -30 * DAY};
  struct trainer *job = start_training("resnet", 5);
  for (int i = 0; i < 48; i++) {
    if (i == 24)
      world.wall_offset += jumps_s[_i];
    pass(30 * MINUTE);
    save_checkpoint(job);
  }
  expect_state("resnet", "running");
  expect_series(RUN("duration-step"), 5);
  expect_series(RUN("count-restarts"), 0);
}
END_TEST

START_TEST(collectd_itself_was_held_up) {
  struct trainer *job = start_training("resnet", 5);
  pass(DAY);
  hang(job); /* the whole machine is suspended */
  world.next_poll = world.now += HOUR;
  pass(MINUTE);
  carry_on(job);
  pass(DAY);
}
END_TEST

START_TEST(unbroken_run_wastes_nothing) {
  start_training("resnet", 5);
  pass(DAY);
  expect_series(RUN("count-redone_steps"), 0);
  ck_assert_double_eq_tol(series(RUN("percent-goodput")), 100, 0.01);
}
END_TEST

/* Each round trains for 5 h, loses the last of them, and queues for 1 h. */
START_TEST(preemptions_cost_steps_and_goodput) {
  struct trainer *job = start_training("resnet", 5);
  for (int round = 0; round < 8; round++) {
    pass(5 * HOUR);
    quit(job);
    pass(_i ? HOUR + 30 * MINUTE : 30 * MINUTE);
    relaunch(job, job->step - 720);
  }
  pass(4 * HOUR);
  for (int i = 0; i < 2; i++) {
    expect_series(RUN("count-restarts"), 8);
    expect_series(RUN("count-redone_steps"), 8 * 720);
    ck_assert_double_eq_tol(series(RUN("percent-goodput")),
                            100.0 * 36 / (_i ? 56 : 48), 0.1);
    restart_collectd();
  }
}
END_TEST

SUITE(healthy_jobs) {
  TCase *tests = world_case("healthy_jobs");
  tcase_add_test(tests, job_exits_with_no_end_marker);
  tcase_add_loop_test(tests, job_says_it_finished_and_its_process_lingers, 0,
                      2);
  tcase_add_loop_test(tests, old_troubles_found_at_start_up_are_history, 0, 2);
  tcase_add_test(tests, file_has_only_its_header);
  tcase_add_test(tests, writer_flushes_every_two_minutes);
  tcase_add_loop_test(tests, evaluation_pauses_training_regularly, 0, 3);
  tcase_add_test(tests, keras_writes_validation_only_between_epochs);
  tcase_add_test(tests, epochs_and_batches_share_a_file);
  tcase_add_loop_test(tests, new_phase_takes_19_seconds_a_step, 1, 4);
  tcase_add_loop_test(tests, ray_pauses_a_trial_and_keeps_its_worker, 0, 2);
  tcase_add_loop_test(tests, writers_clock_is_five_minutes_off, 0, 2);
  tcase_add_test(tests, one_process_trains_job_after_job);
  tcase_add_test(tests, pid_of_a_finished_job_is_used_again);
  tcase_add_test(tests, job_on_another_host_has_the_pid_of_one_here);
  tcase_add_test(tests, step_counter_starts_again_each_epoch);
  tcase_add_loop_test(tests, wall_clock_jumps, 0, 4);
  tcase_add_test(tests, collectd_itself_was_held_up);
  tcase_add_test(tests, unbroken_run_wastes_nothing);
  tcase_add_loop_test(tests, preemptions_cost_steps_and_goodput, 0, 2);
  return suite_of("healthy_jobs", tests);
}
