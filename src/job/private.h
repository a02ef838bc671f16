/* The inside of a job, for the files of this folder. */
#ifndef MLT_JOB_PRIVATE_H
#define MLT_JOB_PRIVATE_H
#include "job/job.h"

struct mlt_input {
  struct mlt_observer observer; /* first, so that one points to the other */
  struct mlt_run *run;
  struct mlt_replay replay;
  uint32_t id;
  bool may_use_fast_path;
  bool has_progress;                   /* in the current reading */
  struct mlt_checkpoint *saved_by_row; /* by the row being read */

  struct mlt_input *prev, *next;
  const struct mlt_reader *reader;
  struct mlt_newness *newness;
  struct mlt_position before_reading;
  bool is_recognised, has_incomplete_checkpoint;
  uint32_t owner;
  double opened; /* the time of its first record */
  double modified;
  double step_s; /* as the current row states it, or NaN */

  /* The process that writes it. */
  char host[MLT_HOST_SIZE];
  int64_t pid;
  double since, since_mono; /* when that process was known to exist */
  bool states_its_writer;   /* in its content, and not only in its name */

  struct mlt_ending ending;
  bool is_ending_new;
  struct mlt_traceback *traceback;
  uint64_t traceback_id; /* as the file gave it */
  bool is_traceback_sent;
  struct mlt_checkpoint_file checkpoints;
};

struct mlt_run {
  struct mlt_job *job;
  struct mlt_series *series, *last_series;
  struct mlt_series *step_tag;  /* whose steps are the run's */
  struct mlt_input *step_input; /* that last moved it */
  struct mlt_steps *steps;      /* its own, or those of the job's attempts */

  UT_hash_handle hh; /* by path */
  struct mlt_input *inputs;
  struct mlt_job_sampler *samplers;
  struct mlt_dumps *dumps;
  struct mlt_streak *dump_streak;
  uint64_t nonfinite;
  uint32_t tag_counts[MLT_KINDS];
  double profile_s;
  bool has_output; /* of training, and not just a file with a name like it */
  bool is_evaluation, has_run_graph, has_graph_tags;
  bool has_logged_tags, has_logged_version, has_logged_samplers;
  struct mlt_run_summary summary;
  const char *path_in_job;
  char name[MLT_NAME_SIZE];
  char path[];
};

struct mlt_job {
  struct mlt_jobs *jobs;
  struct mlt_context *context;
  const struct mlt_alert_settings *alerts; /* by kind */
  struct mlt_steps_settings steps_settings;

  struct mlt_run *runs;       /* a hash table */
  struct mlt_run *main_run;   /* whose steps are the job's */
  struct mlt_steps *attempts; /* shared by the runs that are attempts */
  uint64_t step_updates;      /* of the main run, whichever it was */
  struct mlt_checkpoints *checkpoints;
  struct mlt_streak *streaks;
  uint32_t last_streak_id;

  enum mlt_outcome trial_outcome;
  bool is_trial_outcome_new;
  bool has_changed_since_watch; /* in one of its files */

  int64_t local_pid; /* of its latest writer on this host, or 0 */
  double local_time; /* when that last wrote */
  bool has_moved_on; /* that process has since written to another job */
  int64_t pid_seen_alive;

  struct mlt_liveness liveness;
  bool was_retired, has_summary, was_read, is_stack_sent;
  double last_watched, visible_since, watch_clock;
  uint64_t restarts; /* as of the last summary */
  struct mlt_summary summary;
  char name[MLT_NAME_SIZE];
  char path[];
};

#define MLT_EACH_INPUT(input, job)                                             \
  MLT_EACH (run_, (job)->runs)                                                 \
    for (struct mlt_input *input = run_->inputs; input; input = input->next)

static inline struct mlt_input *mlt_input_of(struct mlt_observer *observer) {
  return (struct mlt_input *)observer;
}

static inline int64_t mlt_job_step(const struct mlt_job *job) {
  return job->main_run ? job->main_run->steps->step : MLT_NO_STEP;
}

static inline bool mlt_run_is_written_late(const struct mlt_run *run) {
  return run->step_input && run->step_input->reader->is_written_late;
}

/* The current record or point, which is dated `time`, may raise an alert. */
static inline bool mlt_input_is_at_news(const struct mlt_input *input,
                                        double time) {
  const struct mlt_replay *replay = &input->replay;
  const struct mlt_newness *newness = input->newness;
  if (replay->is_repeat || replay->is_handled)
    return false;
  bool follows_checked =
      replay->at.identity && replay->at.identity == newness->checked.identity;
  return !newness->predates_watch || follows_checked ||
         time > newness->new_after;
}

/* runs.c */
/* The run at `path`, made if need be; or NULL. */
struct mlt_run *mlt_job_run(struct mlt_job *job, const char *path,
                            bool is_attempt);
/* This run has a new step, which may make it the main run. */
void mlt_job_consider_main_run(struct mlt_job *job, struct mlt_run *run);
/* Names the traceback after its run, and hands it to the output. */
void mlt_run_send(const struct mlt_run *run, struct mlt_traceback *traceback);
struct mlt_series *mlt_run_find_series(const struct mlt_run *run,
                                       struct mlt_str tag);

/* lookup.c: gives checkpoints their points. */
/* The job's checkpoints, made if need be; or NULL. */
struct mlt_checkpoints *mlt_job_checkpoints(struct mlt_job *job);
void mlt_input_offer_point(struct mlt_input *input, struct mlt_series *series,
                           const struct mlt_value *value);
double mlt_job_unsaved_steps(const struct mlt_job *job);

/* streaks.c */
/* Notes a point that is not finite, or any point of a tag that has a streak. */
void mlt_input_note_health(struct mlt_input *input, struct mlt_series *series,
                           const struct mlt_value *value, bool is_finite);
void mlt_run_note_dump_health(struct mlt_run *run,
                              struct mlt_dump_health health);
void mlt_job_update_streaks(struct mlt_job *job);

/* ingest.c: the observer's callbacks for tags. */
void mlt_input_on_value(struct mlt_observer *observer,
                        const struct mlt_value *value);
void mlt_input_on_lone_value(struct mlt_observer *observer, uint64_t position,
                             const struct mlt_value *value);
bool mlt_input_ignores(struct mlt_observer *observer, struct mlt_str tag);

/* writers.c */
void mlt_input_set_writer(struct mlt_input *input,
                          const struct mlt_writer *writer);
/* The input has shown progress, so this job is its process's latest. */
void mlt_input_claim_writer(const struct mlt_input *input);
void mlt_job_release_writer(struct mlt_job *job);
/* Its process has since written to another job. */
bool mlt_job_has_moved_on(struct mlt_job *job);
/* The input of the process that is running the job, or NULL. */
const struct mlt_input *mlt_job_find_writer(const struct mlt_job *job);
enum mlt_writer_life mlt_input_writer_life(const struct mlt_input *input);
bool mlt_input_is_local(const struct mlt_input *input);
/* When a process other than the one with the steps last appeared; or NaN. */
double mlt_job_newest_launch(const struct mlt_job *job);

/* outcome.c */
struct mlt_job_ending {
  enum mlt_outcome outcome;
  bool is_new;
  const struct mlt_input *cause; /* that has the exception, or NULL */
};
struct mlt_job_ending mlt_job_find_ending(const struct mlt_job *job);

/* tracebacks.c */
void mlt_job_send_exceptions(struct mlt_job *job);
/* The input that has the stack of this writer, or NULL. Accepts NULL. */
const struct mlt_input *mlt_job_find_stack(const struct mlt_job *job,
                                           const struct mlt_input *writer);
void mlt_job_send_stack(struct mlt_job *job, bool is_due);
const struct mlt_traceback *mlt_job_nonfinite_origin(const struct mlt_job *job);
#endif
