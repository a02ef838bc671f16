/* A job is the runs that one training writes, judged together. A run is one
 * directory, and a source is one file in it. */
#ifndef MLT_JOB_H
#define MLT_JOB_H
#include "model/checkpoints.h"
#include "model/dump.h"
#include "model/series.h"
#include "report/saved_state.h"
#include "stats/job_sampler.h"
#include "stats/steps.h"

enum mlt_job_state {
  MLT_JOB_RUNNING,
  MLT_JOB_STALLED,
  MLT_JOB_FINISHED,
  MLT_JOB_FAILED,
  MLT_JOB_QUIET,
  MLT_JOB_STATES
};
const char *mlt_job_state_name(enum mlt_job_state state);

struct mlt_source {
  struct mlt_observer observer; /* first, so that one points to the other */
  struct mlt_run *run;
  struct mlt_source *prev, *next;
  uint32_t id, owner;

  /* A point up to `seen` is a repeat, and serves only the join. One up to
   * `delivered` is known from before, and only rebuilds the model. */
  struct mlt_position at, seen, *delivered;
  bool is_repeating, is_known, was_refused;
  bool is_plain;   /* it is none of those, and no output takes each point */
  bool is_history; /* what it holds was written before we watched */
  bool has_news, is_recognised, is_unsettled;
  uint64_t history_position; /* of the last cumulative document */
  double history_time;

  double opened; /* the time of its first record */
  double modified, step_s;
  char host[MLT_HOST_SIZE];
  int64_t pid;
  double since, since_mono; /* when that process was known to exist */
  bool states_its_writer;   /* in its content, and not only in its name */
  struct mlt_ending ending;
  struct mlt_traceback *traceback;
  uint64_t traceback_id; /* as the file gave it */
  bool is_ending_news, is_traceback_sent;
  struct mlt_checkpoint *checkpoints;
  struct mlt_checkpoint *saved; /* by the row being read */
};

struct mlt_run {
  struct mlt_job *job;
  struct mlt_run *prev, *next;
  struct mlt_source *sources;
  struct mlt_series *series, *last_series;
  struct mlt_series *clock; /* the tag whose steps are the run's */
  struct mlt_source *clock_source;
  struct mlt_steps *progress; /* its own, or that of the job's attempts */
  struct mlt_job_sampler *job_samplers;
  struct mlt_dumps dumps;
  uint64_t nonfinite;
  uint32_t tag_counts[MLT_KINDS];
  double profile_s;
  bool is_real; /* it holds training output, and not just a name like it */
  bool is_evaluation, has_run_graph;
  bool told_tags, told_version, told_samplers;
  char name[MLT_NAME_SIZE];
  char path[];
};

struct mlt_nonfinite {
  uint32_t tainted;         /* tags and dumps that have not recovered */
  uint16_t points_to_clear; /* finite in a row */
  enum mlt_severity news;   /* since the job was last judged */
  const struct mlt_run *run;
  const struct mlt_series *series; /* NULL for a dump */
  int64_t step;
  double value;
};

struct mlt_job {
  struct mlt_context *context;
  struct mlt_run *runs, *lead;
  struct mlt_steps *attempts;
  struct mlt_checkpoints *checkpoints;
  enum mlt_outcome outcome; /* its driver's */
  bool is_verdict_news;

  /* Set by the engine. */
  bool has_backlog, is_hidden, is_caught_up, was_retired;

  /* Monotonic times: of the last progress; of the last sign of life, which a
   * copy of old files also is; and of the last reason to have been silent. */
  double progressed, active, excused, restarted;
  bool has_progressed; /* while we watched */
  bool has_restarted;  /* since it was last judged */
  bool may_page, has_moved_on, was_judged, was_away;
  uint64_t restarts;
  int64_t local_pid; /* of its latest writer on this host, or 0 */
  double local_time;
  struct mlt_gaps gaps;
  struct mlt_nonfinite nonfinite;

  enum mlt_job_state state;
  double silence_s;
  const struct mlt_source *writer; /* or NULL */
  bool is_ending_news, awaits_exception, is_stack_sent;
  uint8_t standing[MLT_ALERTS];  /* severities */
  double alerts_resume;          /* monotonic: restored ones stand until then */
  char alert_run[MLT_NAME_SIZE]; /* under which they were raised */
  char name[MLT_NAME_SIZE];
  char path[];
};

struct mlt_job *mlt_job_create(struct mlt_context *context, const char *path);
void mlt_job_free(struct mlt_job *job);

/* The run at `path`, made if need be; or NULL. The attempts of a job are runs
 * that follow one another, as Hugging Face makes one for each resume. */
struct mlt_run *mlt_job_run(struct mlt_job *job, const char *path,
                            bool is_attempt);
void mlt_job_set_trial(struct mlt_job *job, const struct mlt_trial *trial,
                       bool is_news);
/* The run whose steps are the job's may have changed to this one. */
void mlt_job_consider_lead(struct mlt_job *job, struct mlt_run *run);
int64_t mlt_job_step(const struct mlt_job *job);
bool mlt_job_is_real(const struct mlt_job *job);
/* A file has grown, `age_s` ago if it is history. */
void mlt_job_note_progress(struct mlt_job *job, const struct mlt_source *source,
                           double age_s);
/* Its process has since written to another job. */
bool mlt_job_has_moved_on(const struct mlt_job *job);
/* Names the traceback after its run, and hands it to the output. */
void mlt_run_send(const struct mlt_run *run, struct mlt_traceback *traceback);

/* state.c: sets state, silence and writer from all that has been read. */
void mlt_job_assess(struct mlt_job *job);
bool mlt_job_is_writer_alive(const struct mlt_job *job);
/* It has trained, and not merely opened its files. */
bool mlt_job_has_begun(const struct mlt_job *job);
/* The file with the job's latest exception, or with its writer's stack. */
struct mlt_source *mlt_job_traceback_source(const struct mlt_job *job,
                                            enum mlt_cause cause);
bool mlt_job_may_retire(const struct mlt_job *job);

/* alerts.c */
void mlt_job_alert(struct mlt_job *job);
void mlt_job_end_alerts(struct mlt_job *job, const char *reason);
/* Notes a point of a tag or dump that is not finite, or that is but has not
 * yet recovered. `news` is NULL for a finite one. */
void mlt_job_taint(struct mlt_job *job, struct mlt_taint *taint,
                   const struct mlt_nonfinite *news, bool is_live);

/* report.c: dispatches every series of the job. */
void mlt_job_report(struct mlt_job *job);
int64_t mlt_run_step(const struct mlt_run *run);
#endif
