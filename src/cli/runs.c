/* mltrain runs: the table for someone who has just been paged. */
#include "cli/json_out.h"

#include <inttypes.h>
#include <langinfo.h>
#include <math.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { SPARK_LEN = 16, MAX_NAME = 44 };
#define RED "1;31"
#define YELLOW "33"
#define GREEN "32"
#define DIM "2"

static bool has_nonfinite(const struct mlt_summary *job) {
  for (const struct mlt_streak *streak = job->streaks; streak;
       streak = streak->next)
    if (mlt_streak_lasts(streak, MLT_FINITE_TO_RECOVER))
      return true;
  return false;
}

static bool is_troubled(const struct mlt_run_summary *run) {
  return has_nonfinite(run->job) || run->steps->slowdown.is_slow;
}

static int urgency_of(const struct mlt_run_summary *run) {
  static const int by_state[MLT_JOB_STATES] = {
      [MLT_JOB_STALLED] = 0, [MLT_JOB_FAILED] = 1,  [MLT_JOB_RUNNING] = 4,
      [MLT_JOB_QUIET] = 5,   [MLT_JOB_STOPPED] = 6, [MLT_JOB_FINISHED] = 7};
  int urgency = by_state[run->job->state];
  if (urgency > 1 && is_troubled(run))
    return run->job->state == MLT_JOB_RUNNING ? 2 : 3;
  return urgency;
}

static int by_urgency(const void *a, const void *b) {
  const struct mlt_run_summary *x = *(const struct mlt_run_summary *const *)a;
  const struct mlt_run_summary *y = *(const struct mlt_run_summary *const *)b;
  int order = urgency_of(x) - urgency_of(y);
  return order ? order : strverscmp(x->path, y->path);
}

static void add_sparkline(struct mlt_table *table,
                          const struct mlt_series *loss) {
  static const char *const blocks[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  static const char *const plain[] = {"_", ".", ",", "-", "~", "=", "*", "#"};
  const char *const *levels =
      strcmp(nl_langinfo(CODESET), "UTF-8") ? plain : blocks;
  double means[MLT_TREND_LEN], low = INFINITY, high = -INFINITY;
  size_t count = loss ? mlt_series_trend(loss, means) : 0;
  size_t len = MLT_MIN(count, (size_t)SPARK_LEN);
  for (size_t i = 0; i < len; i++) {
    means[i] = means[len > 1 ? i * (count - 1) / (len - 1) : 0];
    low = fmin(low, means[i]);
    high = fmax(high, means[i]);
  }
  char line[4 * SPARK_LEN] = "", *at = line;
  for (size_t i = 0; i < len; i++) {
    /* Halves, so that no difference overflows. A flat line gives NaN. */
    double share = (means[i] / 2 - low / 2) / (high / 2 - low / 2);
    at = stpcpy(at, levels[lround(7 * fmin(fmax(share, 0), 1))]);
  }
  mlt_table_add(table, NULL, "%s", line);
}

static void add_duration(struct mlt_table *table, double seconds) {
  char text[MLT_DURATION_SIZE];
  mlt_table_add(table, NULL, "%s",
                isnan(seconds) ? "-" : mlt_text_duration(text, seconds));
}

static void add_note(struct mlt_table *table,
                     const struct mlt_run_summary *run) {
  const struct mlt_summary *job = run->job;
  const struct mlt_slowdown *slowdown = &run->steps->slowdown;
  const struct mlt_stack_frame *frame =
      job->stack.traceback ? mlt_traceback_user_frame(job->stack.traceback)
                           : NULL;
  if (job->state == MLT_JOB_STALLED && frame)
    mlt_table_add(table, RED, "pid %" PRId64 " at %s:%d", job->writer.pid,
                  mlt_str_base(mlt_str(frame->file)).at, frame->line);
  else if (job->state == MLT_JOB_STALLED)
    mlt_table_add(table, RED, "pid %" PRId64 " is alive", job->writer.pid);
  else if (job->ending.exception)
    mlt_table_add(table, RED, "%.60s", job->ending.exception->exception);
  else if (run->nonfinite)
    mlt_table_add(table, is_troubled(run) ? YELLOW : NULL,
                  "%" PRIu64 " NaN or Inf", run->nonfinite);
  else if (has_nonfinite(job))
    mlt_table_add(table, YELLOW, "NaN or Inf");
  else if (slowdown->is_slow)
    mlt_table_add(table, YELLOW, "%.1f times slower",
                  mlt_slowdown_step_s(slowdown) / slowdown->baseline_s);
  else if (run->steps->restarts)
    mlt_table_add(table, NULL, "%" PRIu64 " restart%s", run->steps->restarts,
                  run->steps->restarts == 1 ? "" : "s");
  else
    mlt_table_add(table, NULL, "%s", "");
}

/* The run in a job's own directory, if its rows have no times and the job's
 * steps come from event files below it, as with the Hugging Face Trainer. The
 * two tell of one training, so they share a row. Else NULL. */
static const struct mlt_run_summary *
find_summing_run(const struct mlt_summary *job) {
  if (!job->steps || job->steps->has_no_times)
    return NULL;
  const struct mlt_run_summary *own = NULL;
  bool has_stepping_run = false;
  MLT_EACH_RUN (run, job) {
    if (strcmp(run->path, job->path) == 0)
      own = run;
    if (own && !own->steps->has_no_times)
      return NULL;
    if (run->steps == job->steps && run->has_own_steps)
      has_stepping_run = true;
  }
  return has_stepping_run ? own : NULL;
}

/* Keeps one row for such a job: that of the run with its latest steps. */
static void drop_repeated_rows(mlt_run_list *runs) {
  size_t len = 0;
  for (size_t i = 0; i < runs->len; i++) {
    const struct mlt_run_summary *run = runs->at[i];
    bool is_earlier_attempt =
        run->steps == run->job->steps && !run->has_own_steps;
    bool is_own = strcmp(run->path, run->job->path) == 0;
    if (!(is_own || is_earlier_attempt) || !find_summing_run(run->job))
      runs->at[len++] = run;
  }
  runs->len = len;
}

static void add_name(struct mlt_table *table,
                     const struct mlt_run_summary *run) {
  const struct mlt_run_summary *summing =
      run->steps == run->job->steps ? find_summing_run(run->job) : NULL;
  if (summing)
    run = summing;
  /* A long path would push the rest off a terminal; its series name is short.
   */
  bool is_long = isatty(STDOUT_FILENO) && strlen(run->path) > MAX_NAME &&
                 strlen(run->name) < strlen(run->path);
  mlt_table_add(table, NULL, "%s", is_long ? run->name : mlt_shown(run->path));
}

static void add_row(struct mlt_table *table,
                    const struct mlt_run_summary *run) {
  static const char *const colours[MLT_JOB_STATES] = {[MLT_JOB_RUNNING] = GREEN,
                                                      [MLT_JOB_STALLED] = RED,
                                                      [MLT_JOB_FAILED] = RED,
                                                      [MLT_JOB_QUIET] = DIM};
  const struct mlt_summary *job = run->job;
  const struct mlt_series *loss = run->loss;
  const struct mlt_checkpoint *saved =
      job->checkpoints ? job->checkpoints->latest : NULL;
  add_name(table, run);
  mlt_table_add(table, colours[job->state], "%s",
                mlt_job_state_name(job->state));
  if (run->step == MLT_NO_STEP)
    mlt_table_add(table, NULL, "-");
  else
    mlt_table_add(table, NULL, "%" PRId64, run->step);
  add_duration(table, mlt_steps_seconds_each(run->steps));
  add_duration(table, fmax(round(job->silence_s), 1));
  add_duration(table,
               saved ? fmax(round(job->now.wall - saved->info.time), 1) : NAN);
  double value = loss ? mlt_series_value(loss) : 0;
  if (loss)
    mlt_table_add(table, isfinite(value) ? NULL : RED, "%.4g",
                  isnan(value) ? NAN : value);
  else
    mlt_table_add(table, NULL, "-");
  add_sparkline(table, loss);
  add_note(table, run);
}

static void print_table(struct mlt_cli *cli, mlt_run_list runs) {
  static const char *const headings[] = {"RUN",       "STATE",  "STEP",
                                         "STEP TIME", "SILENT", "SAVED",
                                         "LOSS",      "TREND",  "NOTE"};
  struct mlt_table table = {.alignment = "llrrrrrll"};
  struct winsize screen;
  drop_repeated_rows(&runs);
  size_t shown = runs.len;
  if (cli->options.watch && ioctl(STDOUT_FILENO, TIOCGWINSZ, &screen) == 0 &&
      screen.ws_row > 3)
    shown = MLT_MIN(shown, screen.ws_row - 3u);
  for (size_t i = 0; i < MLT_LEN(headings); i++)
    mlt_table_add(&table, "1", "%s", headings[i]);
  for (size_t i = 0; i < shown; i++)
    add_row(&table, runs.at[i]);
  /* On a screen, long lines are cut: wrapped, they would push off the top. */
  bool is_screen = cli->options.watch && isatty(STDOUT_FILENO);
  if (cli->options.watch)
    fputs(is_screen ? "\033[H\033[J\033[?7l" : "\n", stdout);
  if (!mlt_table_print(&table))
    cli->is_out_of_memory = true;
  if (is_screen)
    fputs("\033[?7h", stdout);
  if (shown < runs.len)
    printf("and %zu more\n", runs.len - shown);
}

static void print_json(struct mlt_cli *cli, mlt_run_list runs) {
  yajl_gen json = mlt_json_start();
  if (!json)
    cli->is_out_of_memory = true;
  if (!json)
    return;
  yajl_gen_array_open(json);
  for (size_t i = 0; i < runs.len; i++) {
    const struct mlt_series *loss = runs.at[i]->loss;
    mlt_json_open_run(json, runs.at[i]);
    if (loss)
      mlt_json_put_number(json, "loss", mlt_series_value(loss));
    else
      mlt_json_put_text(json, "loss", NULL);
    yajl_gen_map_close(json);
  }
  yajl_gen_array_close(json);
  mlt_json_end_line(json);
  yajl_gen_free(json);
}

int mlt_runs(struct mlt_cli *cli) {
  cli->config.wants_trend = true;
  for (;;) {
    int status = mlt_load(cli);
    if (status != 0)
      return status;
    mlt_run_list runs = mlt_list_runs(cli);
    MLT_SORT(runs, by_urgency);
    (cli->options.json ? print_json : print_table)(cli, runs);
    free(runs.at);
    if (!cli->options.watch || fflush(stdout) != 0)
      return mlt_exit_status(cli);
    struct timespec pause = mlt_timespec(cli->options.interval_s);
    nanosleep(&pause, NULL);
  }
}
