/* Once a poll: brings a job up to date with what was read, and sums it up. */
#include "job/private.h"

#include <assert.h>
#include <math.h>

static void update_checkpoints(struct mlt_job *job) {
  if (!job->checkpoints)
    return;
  mlt_checkpoints_update(job->checkpoints, mlt_job_step(job),
                         job->main_run ? job->main_run->steps->time : NAN);
  if (!job->checkpoints->latest && !job->checkpoints->unfinished)
    return;
  /* Checkpoints go by the job's own name, which makes its directory a run. */
  struct mlt_run *run = mlt_job_run(job, job->path, false);
  if (run)
    run->has_output = true;
  else
    mlt_lacks_memory(job->context, job->path);
}

static void send_for_run(void *run, struct mlt_traceback *traceback) {
  mlt_run_send(run, traceback);
}

static void update_dumps(struct mlt_job *job) {
  MLT_EACH (run, job->runs)
    if (run->dumps)
      mlt_run_note_dump_health(
          run, mlt_dumps_update(run->dumps, (struct mlt_traceback_sender){
                                                run, send_for_run}));
}

static bool has_begun(const struct mlt_job *job) {
  if (mlt_job_has_taken_steps(job))
    return true;
  MLT_EACH_INPUT (input, job)
    if (input->log && input->log->has_steps)
      return true;
  MLT_EACH (run, job->runs) {
    if (!run->dumps)
      continue;
    struct mlt_dump_totals totals = mlt_dumps_totals(run->dumps);
    if (totals.executions || totals.traces)
      return true;
  }
  return job->checkpoints && job->checkpoints->latest;
}

static enum mlt_launch_phase phase_of(const struct mlt_job *job) {
  if (!job->summary.has_begun)
    return MLT_BEFORE_FIRST_STEP;
  if (!job->main_run)
    return job->liveness.gaps.count ? MLT_STEPPING : MLT_AT_FIRST_STEP;
  const struct mlt_steps *steps = job->main_run->steps;
  if (mlt_job_newest_launch(job) > steps->time)
    return MLT_BEFORE_FIRST_STEP;
  return steps->has_second_step ? MLT_STEPPING : MLT_AT_FIRST_STEP;
}

/* Rows with no times tell no gaps, but their checkpoints do. */
static void learn_from_saves(const struct mlt_job *job,
                             const struct mlt_input *writer,
                             struct mlt_past *past) {
  const struct mlt_checkpoints *checkpoints = job->checkpoints;
  size_t count = (size_t)MLT_MIN(checkpoints->interval_count,
                                 (uint64_t)MLT_SAVE_INTERVALS);
  for (size_t i = 0; i < count; i++)
    mlt_gaps_add(&past->gaps, &job->alerts[MLT_ALERT_STALL],
                 checkpoints->intervals_s[i], i == 0 ? INFINITY : 0);
  if (!count && writer)
    past->first_wait_s =
        fmax(past->first_wait_s, checkpoints->saved_time - writer->since);
}

static void take_past(struct mlt_job *job, const struct mlt_input *writer) {
  struct mlt_steps *steps = job->main_run ? job->main_run->steps : NULL;
  struct mlt_past past = {.phase = phase_of(job),
                          .visible_since = job->visible_since,
                          .patience_s = job->context->config->patience_s};
  if (steps) {
    past.gaps = steps->gaps;
    past.first_wait_s = steps->first_wait_s;
    if (writer)
      mlt_gaps_limit_age(&past.gaps, steps->time - writer->since);
  }
  if (job->checkpoints && job->checkpoints->latest &&
      (!steps || steps->has_no_times))
    learn_from_saves(job, writer, &past);
  mlt_liveness_take_past(&job->liveness, job->context->now.mono, &past);
}

/* An evaluator sleeps until the next checkpoint comes. */
static double idle_s_of(const struct mlt_job *job) {
  const struct mlt_series *step_tag = mlt_job_step_tag(job);
  return step_tag && step_tag->is_evaluation ? 0 : job->answer.idle_s;
}

static void advance(struct mlt_job *job, const struct mlt_job_poll *poll) {
  const struct mlt_steps *steps = job->summary.steps;
  struct mlt_poll_evidence evidence = {
      .now = job->context->now.mono,
      .interval_s = job->context->config->interval_s,
      .watched_s = poll->watch_clock - job->watch_clock,
      .is_visible = poll->visibility == MLT_VISIBLE,
      .phase = phase_of(job),
      .has_restarted = job->summary.has_restarted,
      .idle_s = idle_s_of(job),
      .first_wait_s = steps ? steps->first_wait_s : 0,
      .longest_gap_s =
          steps && !steps->has_no_times ? steps->longest_recent_gap_s : 0};
  mlt_liveness_advance(&job->liveness, &evidence);
}

static void summarize_owner(struct mlt_job *job, const struct mlt_input *file) {
  if (!job->owner || job->owner->id != file->owner) {
    mlt_owner_release(&job->jobs->owners, job->owner);
    job->owner = mlt_owner_hold(&job->jobs->owners, file->owner);
  }
  job->summary.writer.owner = file->owner;
  if (job->owner)
    job->summary.writer.owner_name = job->owner->name;
  else
    mlt_lacks_memory(job->context, job->path);
}

static void summarize_writer(struct mlt_job *job,
                             const struct mlt_input *writer) {
  const struct mlt_launch_facts *launch = job->answer.launch;
  struct mlt_writer_summary *summary = &job->summary.writer;
  *summary =
      (struct mlt_writer_summary){.job_id = "",
                                  .container = "",
                                  .owner_name = "",
                                  .owner = -1,
                                  .rank = -1,
                                  .life = mlt_job_writer_life(job, writer)};
  job->summary.has_left_host = mlt_job_has_left_host(job, writer);
  if (writer) {
    memcpy(summary->host, writer->host, sizeof summary->host);
    summary->pid = writer->pid;
    summarize_owner(job, writer);
  }
  if (!launch->number || job->summary.has_left_host)
    return;
  /* The pid is of use only with the host on which it is valid. */
  if (!writer || !mlt_input_is_local(writer))
    mlt_str_copy(summary->host, sizeof summary->host,
                 mlt_str(job->context->config->hosts[0]));
  summary->pid = launch->writer.pid;
  summary->rank = launch->writer.rank;
  summary->job_id = launch->job_id;
  summary->container = launch->container;
}

/* While a process still says that it is running, it may yet tell of an end. */
static bool has_recent_heartbeat(const struct mlt_job *job) {
  const struct mlt_context *context = job->context;
  MLT_EACH_INPUT (input, job)
    if (input->ending.outcome == MLT_OUTCOME_RUNNING &&
        context->now.wall - input->modified <= context->config->retire_after_s)
      return true;
  return false;
}

static bool has_opened_metrics(const struct mlt_job *job) {
  MLT_EACH_INPUT (input, job)
    if (input->reader->purpose == MLT_PURPOSE_METRICS && input->is_recognised &&
        !input->reader->is_written_late)
      return true;
  return false;
}

static enum mlt_expectation expectation_of(const struct mlt_job *job) {
  if (job->has_moved_on || job->summary.is_written_late)
    return MLT_EXPECT_NOTHING;
  if (job->summary.has_begun)
    return MLT_EXPECT_PROGRESS;
  return has_opened_metrics(job) && !mlt_job_trains_elsewhere(job)
             ? MLT_EXPECT_FIRST_STEP
             : MLT_EXPECT_NOTHING;
}

static void summarize_state(struct mlt_job *job,
                            const struct mlt_job_poll *poll) {
  struct mlt_summary *summary = &job->summary;
  const struct mlt_job_ending *ending = &summary->ending;
  struct mlt_liveness *liveness = &job->liveness;
  double now = summary->now.mono;
  bool had_ended = mlt_job_state_is_end(liveness->state);
  summary->is_written_late =
      job->main_run && mlt_run_is_written_late(job->main_run);
  enum mlt_expectation expectation = expectation_of(job);
  mlt_liveness_update_state(liveness, now, ending->outcome,
                            summary->writer.life, expectation);
  bool has_ended = mlt_job_state_is_end(liveness->state);
  if (has_ended && !had_ended && ending->is_new)
    mlt_liveness_note_end(liveness, now);
  if (liveness->state != MLT_JOB_RUNNING)
    job->has_had_other_state = true;

  summary->state = liveness->state;
  summary->has_always_run = !job->has_had_other_state;
  summary->has_moved_on = job->has_moved_on;
  summary->crashes_seen = mlt_job_crashes_seen(job);
  summary->is_paused = ending->outcome == MLT_OUTCOME_PAUSED;
  summary->has_exited = has_ended || summary->writer.life == MLT_WRITER_EXITED;
  summary->is_starting = expectation == MLT_EXPECT_FIRST_STEP &&
                         summary->state == MLT_JOB_RUNNING &&
                         summary->writer.life == MLT_WRITER_ALIVE;
  summary->may_retire =
      poll->visibility == MLT_VISIBLE &&
      mlt_liveness_may_retire(liveness, job->context->config->retire_after_s,
                              summary->writer.life) &&
      !has_recent_heartbeat(job);
}

/* An earlier attempt shares the job's steps, but stopped at a step of its own.
 */
static bool is_earlier_attempt(const struct mlt_run *run) {
  return run->steps == run->job->attempts &&
         (!run->step_input || run->step_input->id != run->steps->file);
}

static int64_t step_of(const struct mlt_run *run) {
  if (!run->step_tag)
    return *run->path_in_job ? MLT_NO_STEP : mlt_job_step(run->job);
  return is_earlier_attempt(run) ? run->step_tag->last.step : run->steps->step;
}

static void summarize_run(struct mlt_run *run) {
  /* A median is worth keeping: in most polls, most jobs have nothing new. */
  double step_s = run->job->was_read ? mlt_steps_seconds_each(run->steps)
                                     : run->summary.step_s;
  run->summary = (struct mlt_run_summary){
      .job = &run->job->summary,
      .name = run->name,
      .path = run->path,
      .step = step_of(run),
      .steps = run->steps,
      .step_s = step_s,
      .has_own_steps = run->step_tag && !is_earlier_attempt(run),
      .nonfinite = run->nonfinite,
      .series = &run->series,
      .loss = run->loss,
      .tag_counts = run->tag_counts,
      .has_run_graph = run->has_run_graph,
      .has_graph_tags = run->has_graph_tags,
      .profile_s = run->profile_s,
      .samplers = run->samplers,
      .dumps = run->dumps};
}

static void summarize_runs(struct mlt_job *job) {
  struct mlt_summary *summary = &job->summary;
  const struct mlt_run_summary **link = &summary->runs;
  /* A job is known by the run in its own directory, or else by its main run. */
  const struct mlt_run *alert_run = job->main_run;
  MLT_EACH (run, job->runs) {
    if (!run->has_output)
      continue;
    summarize_run(run);
    *link = &run->summary;
    link = &run->summary.next;
    summary->run_count++;
    if (!alert_run || !*run->path_in_job)
      alert_run = run;
  }
  summary->alert_run_name = alert_run ? alert_run->name : job->name;
  summary->alert_run_path = alert_run ? alert_run->path : job->path;
  if (summary->writer.owner < 0 && alert_run && alert_run->inputs)
    summarize_owner(job, alert_run->inputs);
}

const struct mlt_summary *mlt_job_summarize(struct mlt_job *job,
                                            const struct mlt_job_poll *poll) {
  update_checkpoints(job);
  if (poll->visibility != MLT_BACKLOG)
    update_dumps(job);
  mlt_job_update_streaks(job);
  mlt_job_send_exceptions(job);

  struct mlt_summary *summary = &job->summary;
  struct mlt_steps *steps = job->main_run ? job->main_run->steps : NULL;
  uint64_t restarts = job->main_run ? steps->restarts : 0;
  *summary = (struct mlt_summary){
      .name = job->name,
      .path = job->path,
      .now = job->context->now,
      .config = job->context->config,
      .alert_settings = job->alerts,
      .step = mlt_job_step(job),
      .step_before_exit =
          job->has_summary ? summary->step_before_exit : MLT_NO_STEP,
      .steps = steps,
      .liveness = &job->liveness,
      .has_begun = has_begun(job),
      .has_restarted = job->has_summary && restarts != job->restarts,
      .last_watched = job->last_watched,
      .checkpoints = job->checkpoints,
      .unsaved_steps = mlt_job_unsaved_steps(job),
      .streaks = job->streaks,
      .nonfinite_origin = mlt_job_nonfinite_origin(job)};
  const struct mlt_input *writer = mlt_job_find_writer(job);
  if (job->has_summary)
    advance(job, poll);
  else
    take_past(job, writer);
  summary->silence_s = mlt_liveness_silence(&job->liveness, summary->now.mono);
  mlt_job_update_moved_on(job);
  summarize_writer(job, writer);
  summary->ending = mlt_job_find_ending(job, writer);
  mlt_job_summarize_exit(job);
  summarize_state(job, poll);
  summarize_runs(job);
  if (!summary->runs) /* any program's log may hold a traceback */
    summary->ending.is_new = false;
  mlt_job_summarize_logs(job);
  mlt_job_summarize_spike(job);
  mlt_job_summarize_space(job);
  mlt_job_summarize_stack(job);
  summary->crash_loop = job->crash_loop;
  summary->has_restarted = summary->has_restarted || job->has_new_launch;

  job->has_new_launch = false;
  if (steps)
    steps->longest_recent_gap_s = 0;
  job->restarts = restarts;
  job->watch_clock = poll->watch_clock;
  job->has_summary = true;
  return summary;
}

void mlt_job_end_poll(struct mlt_job *job, bool has_stall_alert) {
  assert(job->has_summary);
  if (has_stall_alert)
    mlt_job_send_stacks(job);
  struct mlt_streak *streak;
  DL_FOREACH (job->streaks, streak)
    streak->new_bad = 0;
  if (job->was_read)
    MLT_EACH_INPUT (input, job)
      mlt_replay_commit(&input->replay);
  job->was_read = false;
}
