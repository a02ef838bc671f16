#include "plugin/collectd.h"

#include "base/thread.h"
#include "plugin/status_writer.h"
#include "plugin/write_errors.h"
#include "report/own_file.h"
#include "report/status_alerts.h"

#include <assert.h>
#include <math.h>

enum { BYTES_PER_S = 256 << 10 }; /* a large file is written less often */

/* What one poll of a Directory found. */
struct poll {
  const struct mlt_config *config;
  struct mlt_status_directory row;
  struct mlt_arena *texts;
  bool lacks_memory;
};

struct directory {
  const struct mlt_config *config;
  struct poll *newest; /* NULL once the thread has taken it */
  struct poll *shown;  /* only the thread changes it; NULL before any poll */
};

struct mlt_status_writer {
  char path[PATH_MAX];
  struct mlt_write_errors errors; /* the thread's own */

  struct mlt_background thread; /* its lock is for the rest */
  MLT_ARRAY(struct directory) directories;
  struct mlt_status_alerts alerts;
  double interval_s; /* the shortest of any Directory */
  bool is_dirty, has_lost_alert;
};

static void free_poll(struct poll *poll) {
  if (!poll)
    return;
  free(poll->row.jobs.at);
  mlt_arena_release(poll->texts);
  free(poll);
}

/* The thread */

static struct mlt_status_directory row_of(const struct directory *directory) {
  if (directory->shown)
    return directory->shown->row;
  return (struct mlt_status_directory){.path = directory->config->path,
                                       .interval_s =
                                           directory->config->interval_s,
                                       .polled = NAN};
}

/* Under the lock. The status borrows its jobs from the polls that are shown. */
static bool gather(struct mlt_status_writer *writer,
                   struct mlt_status *status) {
  *status = (struct mlt_status){.time = mlt_clock(CLOCK_REALTIME),
                                .interval_s = writer->interval_s,
                                .has_stopped = writer->thread.must_stop,
                                .texts = mlt_arena_create(SIZE_MAX)};
  for (size_t i = 0; i < writer->directories.len; i++) {
    struct directory *directory = &writer->directories.at[i];
    if (directory->newest) {
      free_poll(directory->shown);
      directory->shown = directory->newest;
      directory->newest = NULL;
    }
    if (!MLT_PUSH(status->directories, row_of(directory)))
      return false;
  }
  return status->texts && mlt_status_alerts_copy(&writer->alerts, status);
}

/* Returns the file's size, or a negative errno. */
static long replace_file(const char *path, const struct mlt_status *status) {
  struct mlt_draft draft;
  int result = mlt_draft_open(&draft, path, 0640);
  if (result < 0)
    return result;
  result = mlt_status_print(draft.out, status);
  long size = ftell(draft.out);
  result = mlt_draft_finish(&draft, result);
  return result < 0 ? result : MLT_MAX(size, 0);
}

/* Called under the lock, which it gives up while it writes. Returns the seconds
 * to pause before the next write. */
static double write_file(struct mlt_status_writer *writer) {
  struct mlt_status status;
  bool is_whole = gather(writer, &status);
  bool has_lost_alert = writer->has_lost_alert;
  writer->is_dirty = writer->has_lost_alert = false;
  pthread_mutex_unlock(&writer->thread.lock);

  long size = is_whole ? replace_file(writer->path, &status) : -ENOMEM;
  mlt_write_errors_note(&writer->errors, size < 0 ? (int)-size : 0);
  if (has_lost_alert)
    MLT_LOG(LOG_WARNING, "out of memory; 'mltrain status' lacks an open alert");
  free(status.alerts.at);
  free(status.directories.at);
  mlt_arena_release(status.texts);

  pthread_mutex_lock(&writer->thread.lock);
  return fmin(fmax((double)size, 0) / BYTES_PER_S, writer->interval_s / 2);
}

/* The file is written even if no poll ends, so that a Directory that hangs can
 * be told from a collectd that is dead. */
static void wait_for_change(struct mlt_status_writer *writer) {
  double until = mlt_mono() + 1.5 * writer->interval_s;
  while (!writer->thread.must_stop && !writer->is_dirty &&
         mlt_cond_wait(&writer->thread.changed, &writer->thread.lock, until))
    continue;
}

static void run(void *context) {
  struct mlt_status_writer *writer = context;
  pthread_mutex_lock(&writer->thread.lock);
  while (!writer->thread.must_stop && !writer->directories.len)
    pthread_cond_wait(&writer->thread.changed, &writer->thread.lock);
  wait_for_change(writer);
  while (!writer->thread.must_stop) {
    mlt_background_pause(&writer->thread, write_file(writer));
    wait_for_change(writer);
  }
  if (writer->directories.len)
    write_file(writer);
  pthread_mutex_unlock(&writer->thread.lock);
}

/* For other threads */

static void free_status_writer(struct mlt_status_writer *writer) {
  for (size_t i = 0; i < writer->directories.len; i++) {
    free_poll(writer->directories.at[i].newest);
    free_poll(writer->directories.at[i].shown);
  }
  free(writer->directories.at);
  mlt_status_alerts_clear(&writer->alerts);
  free(writer);
}

/* Without the former file, only the ages and messages of open alerts are lost.
 */
static void recall_alerts(struct mlt_status_writer *writer) {
  struct mlt_status former;
  char why[MLT_WHY_SIZE];
  if (mlt_status_load(writer->path, &former, why) < 0)
    return;
  mlt_status_alerts_recall(&writer->alerts, &former);
  mlt_status_clear(&former);
}

struct mlt_status_writer *mlt_status_writer_start(const char *state_path) {
  struct mlt_status_writer *writer = calloc(1, sizeof *writer);
  if (!writer)
    return NULL;
  const char *state_name = mlt_str_base(mlt_str(state_path)).at;
  /* A StateFile that has taken our name must not be overwritten. */
  bool is_taken = strcmp(state_name, MLT_STATUS_FILE_NAME) == 0;
  ssnprintf(writer->path, sizeof writer->path, "%.*s%s%s",
            (int)(state_name - state_path), state_path, MLT_STATUS_FILE_NAME,
            is_taken ? ".json" : "");
  writer->errors = (struct mlt_write_errors){
      .label = "",
      .path = writer->path,
      .consequence = "'mltrain status' is out of date"};
  writer->interval_s = INFINITY;
  recall_alerts(writer);
  if (mlt_background_start(&writer->thread, "mltrain status", run, writer) == 0)
    return writer;
  free_status_writer(writer);
  return NULL;
}

bool mlt_status_writer_stop(struct mlt_status_writer *writer, double deadline) {
  if (!writer)
    return true;
  if (!mlt_background_stop_or_leave(&writer->thread, deadline))
    return false;
  free_status_writer(writer);
  return true;
}

bool mlt_status_writer_add_directory(struct mlt_status_writer *writer,
                                     const struct mlt_config *config,
                                     const struct mlt_saved_state *of_jobs,
                                     const struct mlt_saved_state *own) {
  pthread_mutex_lock(&writer->thread.lock);
  writer->interval_s = fmin(writer->interval_s, config->interval_s);
  bool is_added =
      MLT_PUSH(writer->directories, (struct directory){.config = config}) &&
      mlt_status_alerts_restore(&writer->alerts, config, of_jobs) &&
      mlt_status_alerts_restore(&writer->alerts, config, own);
  pthread_cond_broadcast(&writer->thread.changed);
  pthread_mutex_unlock(&writer->thread.lock);
  return is_added;
}

static void mark_dirty(struct mlt_status_writer *writer) {
  if (!writer->is_dirty)
    pthread_cond_broadcast(&writer->thread.changed);
  writer->is_dirty = true;
}

void mlt_status_writer_note_alert(struct mlt_status_writer *writer,
                                  const struct mlt_config *config,
                                  const struct mlt_alert *alert) {
  pthread_mutex_lock(&writer->thread.lock);
  if (!mlt_status_alerts_note(&writer->alerts, config, alert,
                              mlt_clock(CLOCK_REALTIME)))
    writer->has_lost_alert = true;
  mark_dirty(writer);
  pthread_mutex_unlock(&writer->thread.lock);
}

static void add_job(void *context, const struct mlt_summary *job) {
  struct poll *poll = context;
  struct mlt_status_job row = mlt_status_of_job(job, poll->config);
  if (!mlt_status_copy_text(poll->texts, &row.path) ||
      !mlt_status_copy_text(poll->texts, &row.run) ||
      !mlt_status_copy_text(poll->texts, &row.job_id) ||
      !MLT_PUSH(poll->row.jobs, row))
    poll->lacks_memory = true;
}

/* NULL if memory ran out. */
static struct poll *copy_poll(const struct mlt_config *config,
                              const struct mlt_engine *engine,
                              const struct mlt_health_figures *health) {
  struct poll *poll = calloc(1, sizeof *poll);
  if (!poll)
    return NULL;
  poll->config = config;
  poll->row = (struct mlt_status_directory){
      .path = config->path,
      .error = health->root_error ? strerrordesc_np(health->root_error) : NULL,
      .interval_s = config->interval_s,
      .polled = mlt_clock(CLOCK_REALTIME),
      .loading = (double)health->loading,
      .retired = (double)health->retired,
      .elsewhere = (double)health->elsewhere,
      .hidden = (double)health->hidden};
  poll->texts = mlt_arena_create(SIZE_MAX);
  /* Growing it by steps in every poll would leave holes in the heap. */
  poll->lacks_memory =
      !MLT_RESERVE(poll->row.jobs, mlt_health_live_runs(health));
  if (poll->texts)
    mlt_engine_each_job(engine, add_job, poll);
  if (poll->texts && !poll->lacks_memory)
    return poll;
  free_poll(poll);
  return NULL;
}

void mlt_status_writer_note_poll(struct mlt_status_writer *writer,
                                 const struct mlt_config *config,
                                 const struct mlt_engine *engine,
                                 const struct mlt_health_figures *health) {
  /* If memory has run out, the former poll stays, and its time shows that. */
  struct poll *poll = copy_poll(config, engine, health);
  if (!poll)
    return;
  pthread_mutex_lock(&writer->thread.lock);
  size_t i = 0;
  while (i < writer->directories.len &&
         writer->directories.at[i].config != config)
    i++;
  assert(i < writer->directories.len);
  struct poll *unshown = writer->directories.at[i].newest;
  writer->directories.at[i].newest = poll;
  mark_dirty(writer);
  pthread_mutex_unlock(&writer->thread.lock);
  free_poll(unshown);
}
