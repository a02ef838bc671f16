/* The alert rules. Each says how things stand, and whether that is news: an
 * alert is raised only by news, and ends whenever its cause has. */
#include "model/job.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>

enum { MESSAGE_SIZE = 256, MOST_POINTS_TO_CLEAR = 3000 };

struct finding {
  enum mlt_severity severity;
  bool is_news;
  /* Messages are rare and findings are not, so a rule words one on request. */
  bool wants_text;
  char text[2 * MESSAGE_SIZE];
};

MLT_PRINTF(2)
static void say(struct finding *finding, const char *format, ...) {
  size_t len = strlen(finding->text);
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(finding->text + len, sizeof finding->text - len, format, arguments);
  va_end(arguments);
}

#define DURATION(seconds)                                                      \
  mlt_text_duration((char[MLT_DURATION_SIZE]){0}, seconds)

static void say_step(struct finding *finding, int64_t step) {
  if (step != MLT_NO_STEP)
    say(finding, " at step %" PRId64, step);
}

static void say_line(struct finding *finding,
                     const struct mlt_traceback *traceback) {
  const struct mlt_stack *origin = &traceback->origin;
  const struct mlt_stack_frame *frame = mlt_traceback_user_frame(traceback);
  if (!frame && origin->len)
    frame = &origin->frames[origin->len - 1];
  if (!frame)
    return;
  struct mlt_str file = mlt_str(frame->file);
  file = file.len > 48 ? mlt_str_base(file) : file;
  say(finding, " at %.48s:%d in %.32s", file.at, frame->line, frame->function);
}

static bool is_over(const struct mlt_job *job) {
  return job->state == MLT_JOB_FINISHED || job->state == MLT_JOB_FAILED;
}

static void judge_silence(struct mlt_job *job,
                          const struct mlt_alert_settings *rule, bool is_silent,
                          struct finding *finding) {
  const struct mlt_context *context = job->context;
  double timeout_s = mlt_gaps_timeout(&job->gaps, rule);
  double watched_s =
      context->now.mono - fmax(job->excused, context->sighted_since);
  finding->severity = is_silent && job->silence_s > timeout_s
                          ? MLT_SEVERITY_FAILURE
                          : MLT_SEVERITY_OKAY;
  finding->is_news = job->may_page && watched_s > timeout_s;
  if (!finding->wants_text)
    return;
  if (finding->severity)
    say(finding, "no progress for %s (limit %s)", DURATION(job->silence_s),
        DURATION(timeout_s));
  else
    say(finding, "%s",
        job->state == MLT_JOB_RUNNING ? "progress again"
        : job->state == MLT_JOB_QUIET ? "its writer is gone"
                                      : mlt_job_state_name(job->state));
  say_step(finding, mlt_job_step(job));
}

static void judge_stall(struct mlt_job *job,
                        const struct mlt_alert_settings *rule,
                        struct finding *finding) {
  judge_silence(job, rule, job->state == MLT_JOB_STALLED, finding);
  if (!finding->wants_text || !finding->severity)
    return;
  const struct mlt_source *stack =
      mlt_job_traceback_source(job, MLT_CAUSE_STALL);
  say(finding, "; pid %" PRId64 " is alive", job->writer->pid);
  if (stack)
    say_line(finding, stack->traceback);
}

static void judge_quiet(struct mlt_job *job,
                        const struct mlt_alert_settings *rule,
                        struct finding *finding) {
  bool is_silent =
      !is_over(job) && job->outcome != MLT_OUTCOME_PAUSED &&
      job->silence_s > rule->after_s && mlt_job_has_begun(job) &&
      job->state != MLT_JOB_STALLED &&
      (job->state == MLT_JOB_QUIET || !mlt_job_is_writer_alive(job));
  judge_silence(job, rule, is_silent, finding);
  finding->severity = MLT_MIN(finding->severity, MLT_SEVERITY_WARNING);
  if (finding->wants_text && finding->severity)
    say(finding, "; its writer is gone or cannot be seen");
}

static void judge_slowdown(struct mlt_job *job,
                           const struct mlt_alert_settings *rule,
                           struct finding *finding) {
  (void)rule;
  const struct mlt_slowdown *slowdown =
      job->lead ? &job->lead->progress->slowdown : NULL;
  bool is_slow = slowdown && slowdown->is_slow && !is_over(job) &&
                 job->state != MLT_JOB_QUIET;
  finding->severity = is_slow ? MLT_SEVERITY_WARNING : MLT_SEVERITY_OKAY;
  finding->is_news = job->has_progressed;
  if (!finding->wants_text)
    return;
  if (is_slow)
    say(finding, "steps have taken %s for %s, %.1f times the usual %s,",
        DURATION(mlt_slowdown_step_s(slowdown)),
        DURATION(slowdown->streak.elapsed_s),
        mlt_slowdown_step_s(slowdown) / slowdown->baseline_s,
        DURATION(slowdown->baseline_s));
  else
    say(finding, "%s",
        job->state != MLT_JOB_RUNNING   ? mlt_job_state_name(job->state)
        : slowdown && slowdown->learned ? "steps are back to their usual pace"
                                        : "the new pace is now the baseline");
  say_step(finding, mlt_job_step(job));
}

void mlt_job_taint(struct mlt_job *job, struct mlt_taint *taint,
                   const struct mlt_nonfinite *news, bool is_live) {
  struct mlt_nonfinite *nonfinite = &job->nonfinite;
  if (!news) {
    taint->bad_streak = 0;
    if (++taint->good_streak >= nonfinite->points_to_clear) {
      taint->is_tainted = false;
      nonfinite->tainted--;
    }
    return;
  }
  nonfinite->tainted += !taint->is_tainted;
  taint->is_tainted = true;
  taint->good_streak = 0;
  taint->bad_streak += taint->bad_streak < UINT16_MAX;
  enum mlt_severity severity =
      taint->bad_streak >=
              job->context->config->alerts[MLT_ALERT_NONFINITE].count
          ? MLT_SEVERITY_FAILURE
          : MLT_SEVERITY_WARNING;
  if (!is_live || severity <= nonfinite->news)
    return;
  nonfinite->news = severity;
  nonfinite->run = news->run;
  nonfinite->series = news->series;
  nonfinite->step = news->step;
  nonfinite->value = news->value;
}

static const struct mlt_traceback *latest_origin(const struct mlt_job *job) {
  const struct mlt_traceback *origin = NULL;
  for (const struct mlt_run *run = job->runs; run; run = run->next)
    for (const struct mlt_dump *dump = run->dumps.list; dump; dump = dump->next)
      if (dump->origin && (!origin || dump->origin->time > origin->time))
        origin = dump->origin;
  return origin;
}

static void judge_nonfinite(struct mlt_job *job,
                            const struct mlt_alert_settings *rule,
                            struct finding *finding) {
  const struct mlt_nonfinite *nonfinite = &job->nonfinite;
  finding->is_news = nonfinite->news != MLT_SEVERITY_OKAY;
  finding->severity = finding->is_news     ? nonfinite->news
                      : nonfinite->tainted ? MLT_SEVERITY_WARNING
                                           : MLT_SEVERITY_OKAY;
  if (!finding->wants_text)
    return;
  if (!finding->is_news) {
    say(finding, "values are finite again");
    say_step(finding, mlt_job_step(job));
    return;
  }
  if (nonfinite->series)
    say(finding, "%s%s\"%.48s\" is %s",
        nonfinite->run->is_evaluation
            ? mlt_str_base(mlt_str(nonfinite->run->path)).at
            : "",
        nonfinite->run->is_evaluation ? " " : "", nonfinite->series->tag,
        isnan(nonfinite->value) ? "NaN" : "infinite");
  else
    say(finding, "a tensor holds NaN or Inf");
  say_step(finding, nonfinite->step);
  if (finding->severity == MLT_SEVERITY_FAILURE)
    say(finding, ", %zu times in a row", rule->count);
  const struct mlt_traceback *origin = latest_origin(job);
  if (origin) {
    say(finding, "; first made by %.32s",
        *origin->op_type ? origin->op_type : origin->op_name);
    say_line(finding, origin);
  }
}

static double largest(const double *values, size_t len) {
  double most = 0;
  for (size_t i = 0; i < len; i++)
    most = fmax(most, values[i]);
  return most;
}

/* In both time and steps, since a job may save by either. One that saves only
 * its best has no interval to keep. */
static bool is_overdue(const struct mlt_job *job,
                       const struct mlt_alert_settings *rule) {
  const struct mlt_checkpoints *checkpoints = job->checkpoints;
  if (checkpoints->interval_count < 2 || !job->lead || !checkpoints->latest ||
      strcasestr(mlt_str_base(mlt_str(checkpoints->latest->path)).at, "best"))
    return false;
  double usual_s = largest(checkpoints->intervals_s, MLT_SAVE_INTERVALS);
  double usual_steps = largest(checkpoints->interval_steps, MLT_SAVE_INTERVALS);
  return job->progressed - fmax(checkpoints->saved, job->restarted) >
             fmax(rule->after_s, rule->factor * usual_s) &&
         (checkpoints->saved_step == MLT_NO_STEP ||
          (double)mlt_job_step(job) - (double)checkpoints->saved_step >
              rule->factor * usual_steps);
}

/* After a restart of collectd, too few checkpoints may be kept to show their
 * interval. But it can be seen that none has come since we last watched. */
static bool is_as_we_left_it(const struct mlt_job *job) {
  const struct mlt_context *context = job->context;
  const struct mlt_checkpoint *latest = job->checkpoints->latest;
  return latest && latest->is_history && job->checkpoints->interval_count < 2 &&
         context->now.wall - latest->save.time >
             context->downtime_s + context->now.mono - context->started;
}

static void judge_checkpoint(struct mlt_job *job,
                             const struct mlt_alert_settings *rule,
                             struct finding *finding) {
  const struct mlt_checkpoints *checkpoints = job->checkpoints;
  const struct mlt_checkpoint *left =
      checkpoints ? checkpoints->unfinished : NULL;
  bool stands = job->standing[MLT_ALERT_CHECKPOINT];
  bool is_left = left && ((stands && left->is_history) ||
                          left->inspected - left->changed > rule->after_s);
  bool is_late = checkpoints && !is_over(job) &&
                 (is_overdue(job, rule) || (stands && is_as_we_left_it(job)));
  finding->severity =
      is_left || is_late ? MLT_SEVERITY_WARNING : MLT_SEVERITY_OKAY;
  finding->is_news =
      (is_left && !left->is_history) || (is_late && job->has_progressed);
  if (!finding->wants_text)
    return;
  if (is_left)
    say(finding, "\"%.64s\" was left half written %s ago",
        mlt_str_base(mlt_str(left->path)).at,
        DURATION(job->context->now.mono - left->changed));
  else if (is_late)
    say(finding, "no checkpoint for %s, where %s is usual,",
        DURATION(job->context->now.mono - checkpoints->saved),
        DURATION(largest(checkpoints->intervals_s, MLT_SAVE_INTERVALS)));
  else
    say(finding, "%s",
        is_over(job) ? mlt_job_state_name(job->state)
                     : "checkpoints are in order");
  say_step(finding, mlt_job_step(job));
}

static void judge_failed(struct mlt_job *job,
                         const struct mlt_alert_settings *rule,
                         struct finding *finding) {
  (void)rule;
  bool has_failed = job->state == MLT_JOB_FAILED;
  const struct mlt_source *source =
      has_failed ? mlt_job_traceback_source(job, MLT_CAUSE_EXCEPTION) : NULL;
  finding->severity = has_failed ? MLT_SEVERITY_FAILURE : MLT_SEVERITY_OKAY;
  /* The exception is in a file of its own, so it gets one poll to arrive. */
  finding->is_news = job->is_ending_news && (source || job->awaits_exception);
  job->awaits_exception = has_failed;
  if (!finding->wants_text)
    return;
  say(finding, "%s", has_failed ? "failed" : "no longer failed");
  say_step(finding, mlt_job_step(job));
  if (source) {
    say(finding, "%s", source->traceback->origin.len ? "," : "");
    say_line(finding, source->traceback);
    say(finding, ": %s", source->traceback->exception);
  }
}

static void judge_restarts(struct mlt_job *job,
                           const struct mlt_alert_settings *rule,
                           struct finding *finding) {
  const struct mlt_steps *progress = job->lead ? job->lead->progress : NULL;
  size_t len = progress ? progress->vain_starts.len : 0, count = rule->count;
  bool is_looping = progress && len >= count && job->state != MLT_JOB_FINISHED;
  double span_s = is_looping ? progress->vain_starts.at[len - 1] -
                                   progress->vain_starts.at[len - count]
                             : 0;
  finding->severity = is_looping ? MLT_SEVERITY_WARNING : MLT_SEVERITY_OKAY;
  finding->is_news = span_s <= rule->after_s && job->has_restarted;
  if (!finding->wants_text)
    return;
  if (is_looping)
    say(finding, "%zu restarts in %s without passing step %" PRId64 "; now",
        count, DURATION(span_s), progress->highest);
  else
    say(finding, "past the step where it kept restarting,");
  say_step(finding, mlt_job_step(job));
}

static void judge_retracing(struct mlt_job *job,
                            const struct mlt_alert_settings *rule,
                            struct finding *finding) {
  for (const struct mlt_run *run = job->runs; run; run = run->next) {
    const struct mlt_dumps *dumps = &run->dumps;
    if (!dumps->retraced || is_over(job) ||
        job->context->now.mono - dumps->retraced_at > rule->after_s)
      continue;
    finding->severity = MLT_SEVERITY_WARNING;
    finding->is_news = dumps->is_retracing_news;
    if (finding->wants_text)
      say(finding, "function \"%.64s\" has been traced %" PRIu64 " times",
          mlt_dump_key(&dumps->retraced->entry), dumps->retraced->count);
    return;
  }
  if (finding->wants_text)
    say(finding, "no function is being retraced");
}

/* A job is known by the run at its top, or else by the one with its steps. */
static const struct mlt_run *face_of(const struct mlt_job *job) {
  const struct mlt_run *face = job->lead;
  for (const struct mlt_run *run = job->runs; run; run = run->next)
    if (run->is_real && (!face || strcmp(run->path, job->path) == 0))
      face = run;
  return face;
}

static bool has_standing(const struct mlt_job *job) {
  static const uint8_t none[MLT_ALERTS];
  return memcmp(job->standing, none, sizeof none) != 0;
}

static void notify(struct mlt_job *job, enum mlt_alert_kind kind,
                   enum mlt_severity severity, const char *text) {
  const struct mlt_output *output = job->context->output;
  const struct mlt_run *face = face_of(job);
  if (!has_standing(job))
    memcpy(job->alert_run, face ? face->name : job->name, MLT_NAME_SIZE);
  job->standing[kind] = (uint8_t)severity;

  char line[3 * MESSAGE_SIZE], message[MESSAGE_SIZE];
  snprintf(line, sizeof line, "%s: %s", job->alert_run, text);
  const struct mlt_source *writer = job->writer;
  const struct mlt_source *any = writer ? writer : face ? face->sources : NULL;
  struct mlt_alert alert = {
      .kind = kind,
      .severity = severity,
      .instance = job->alert_run,
      .message = mlt_text_printable(message, sizeof message, mlt_str(line)),
      .path = face ? face->path : job->path,
      .host = writer ? writer->host : "",
      .owner = any ? (int64_t)any->owner : -1,
      .pid = writer ? writer->pid : 0,
      .step = mlt_job_step(job)};
  if (output->alert)
    output->alert(output->context, &alert);
}

/* Once for each stall, and under the same id after a restart of collectd. */
static void send_stack(struct mlt_job *job) {
  bool is_due =
      job->state == MLT_JOB_STALLED &&
      (job->standing[MLT_ALERT_STALL] || !job->context->output->alert);
  struct mlt_source *source =
      is_due && !job->is_stack_sent
          ? mlt_job_traceback_source(job, MLT_CAUSE_STALL)
          : NULL;
  job->is_stack_sent = is_due && (job->is_stack_sent || source);
  struct mlt_traceback *copy =
      source ? mlt_traceback_create(MLT_CAUSE_STALL) : NULL;
  if (copy && mlt_traceback_set_origin(copy, source->traceback->origin)) {
    int64_t step = mlt_job_step(job);
    copy->time = source->traceback->time;
    copy->id = mlt_hash(source->traceback_id, &step, sizeof step);
    mlt_run_send(source->run, copy);
  }
  mlt_traceback_release(copy);
}

void mlt_job_alert(struct mlt_job *job) {
  static void (*const judges[])(
      struct mlt_job *, const struct mlt_alert_settings *,
      struct finding *) = {[MLT_ALERT_STALL] = judge_stall,
                           [MLT_ALERT_QUIET] = judge_quiet,
                           [MLT_ALERT_SLOWDOWN] = judge_slowdown,
                           [MLT_ALERT_NONFINITE] = judge_nonfinite,
                           [MLT_ALERT_CHECKPOINT] = judge_checkpoint,
                           [MLT_ALERT_FAILED] = judge_failed,
                           [MLT_ALERT_RESTARTS] = judge_restarts,
                           [MLT_ALERT_RETRACING] = judge_retracing};
  const struct mlt_context *context = job->context;
  /* An alert from before a restart stands until its cause had time to show. */
  bool may_end = job->has_progressed || job->alerts_resume < context->now.mono;
  for (enum mlt_alert_kind kind = 0; kind < MLT_LEN(judges); kind++) {
    const struct mlt_alert_settings *rule = &context->config->alerts[kind];
    struct finding finding;
    finding.severity = MLT_SEVERITY_OKAY;
    finding.is_news = finding.wants_text = false;
    if (rule->enabled)
      judges[kind](job, rule, &finding);
    bool rises = finding.is_news && finding.severity > job->standing[kind];
    if (!rises && (finding.severity || !job->standing[kind] || !may_end))
      continue;
    finding.wants_text = true;
    finding.text[0] = '\0';
    if (rule->enabled)
      judges[kind](job, rule, &finding);
    notify(job, kind, finding.severity,
           rule->enabled ? finding.text : "this alert is now switched off");
    /* Mixed precision overflows now and then: each episode lasts longer. */
    if (kind == MLT_ALERT_NONFINITE && !rises)
      job->nonfinite.points_to_clear = (uint16_t)MLT_MIN(
          job->nonfinite.points_to_clear * 10, MOST_POINTS_TO_CLEAR);
  }
  job->nonfinite.news = MLT_SEVERITY_OKAY;
  job->has_restarted = false;
  send_stack(job);
}

void mlt_job_end_alerts(struct mlt_job *job, const char *reason) {
  for (enum mlt_alert_kind kind = 0; kind < MLT_ALERTS; kind++)
    if (job->standing[kind])
      notify(job, kind, MLT_SEVERITY_OKAY, reason);
}
