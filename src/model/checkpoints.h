/* A job's checkpoints, each joined with the metrics of the step that saved it.
 *
 * No rows are kept. Checkpoints are found before metrics are read, so the join
 * takes the points that it wants as they pass. One that appears late is served
 * from each tag's last few points, or else asks for the files to be read again.
 */
#ifndef MLT_CHECKPOINTS_H
#define MLT_CHECKPOINTS_H
#include "model/series.h"
#include "stats/steps.h"

struct mlt_job;
struct mlt_run;
struct mlt_source;

enum { MLT_SAVE_INTERVALS = 5 };

struct mlt_checkpoint {
  UT_hash_handle hh;
  struct mlt_source *source;          /* NULL while only a link tells of it */
  struct mlt_checkpoint *prev, *next; /* among the source's, or the awaited */
  struct mlt_checkpoint_info save;    /* as its file has it, without metrics */
  enum mlt_lookup join; /* in force, which a link or the time may change */
  int64_t step, row_step;
  MLT_ARRAY(struct mlt_metric) metrics;
  double changed, inspected; /* monotonic */
  double counted_time;       /* its time when it was counted as a save */
  uint32_t link_round;
  bool is_linked, is_linked_by_row, is_quiet, is_history, is_kept, is_current;
  char path[];
};

struct mlt_checkpoints {
  struct mlt_checkpoint *all, *awaited;
  size_t awaited_count;
  struct mlt_metric_name *names;
  struct mlt_preference best; /* from a list, and not from a checkpoint */
  bool rows_name_saves, told_limit;
  uint32_t link_round;

  /* Those that want points, by row_step; and the first for the last step. */
  MLT_ARRAY(struct mlt_checkpoint *) index;
  bool is_indexed, wants_replay;
  int64_t last_step;
  size_t last_found;
  double next_unconfirmed; /* the earliest time that awaits a tick */

  /* Set by mlt_checkpoints_review. */
  bool is_reviewed;
  MLT_ARRAY(struct mlt_checkpoint *) kept; /* whole, oldest first */
  const struct mlt_checkpoint *latest, *best_kept, *unfinished;
  uint64_t kept_bytes, interval_count;
  double intervals_s[MLT_SAVE_INTERVALS], interval_steps[MLT_SAVE_INTERVALS];
  double saved_time, saved; /* the last save: by its file, and monotonic */
  int64_t saved_step;
  struct mlt_sampler *sampler;
};

/* checkpoints.c: what the files say. */
void mlt_checkpoints_set(struct mlt_source *source,
                         const struct mlt_checkpoint_info *saves, size_t count);
void mlt_checkpoints_link(struct mlt_job *job, const char *directory,
                          const struct mlt_reference *links, size_t count,
                          const struct mlt_preference *best);
/* Returns the checkpoint that the row's values belong to, or NULL. */
struct mlt_checkpoint *mlt_checkpoints_link_row(struct mlt_run *run,
                                                const char *name, int64_t step);
void mlt_checkpoints_free(struct mlt_checkpoints *checkpoints);
bool mlt_checkpoint_is_whole(const struct mlt_checkpoints *checkpoints,
                             const struct mlt_checkpoint *checkpoint);

/* join.c */
void mlt_checkpoints_join(struct mlt_source *source, struct mlt_series *series,
                          const struct mlt_value *value);
/* True only if the join has no use for a point at this step. */
static inline bool
mlt_checkpoints_pass(const struct mlt_checkpoints *checkpoints,
                     const struct mlt_checkpoint *saved_by_row, int64_t step) {
  return !checkpoints ||
         (!saved_by_row && checkpoints->is_indexed &&
          checkpoints->last_step == step &&
          (checkpoints->last_found == checkpoints->index.len ||
           checkpoints->index.at[checkpoints->last_found]->row_step != step));
}
void mlt_checkpoints_tick(struct mlt_job *job,
                          const struct mlt_step_update *tick);
void mlt_checkpoint_want(struct mlt_job *job, struct mlt_checkpoint *checkpoint,
                         enum mlt_lookup join, int64_t row_step);
void mlt_checkpoint_set_metric(struct mlt_job *job,
                               struct mlt_checkpoint *checkpoint,
                               const char *name, double value);
bool mlt_metric_decides_best(const struct mlt_config *config, const char *name);
/* A copy that lasts as long as the job, or NULL. Accepts NULL. */
const char *mlt_checkpoints_keep_name(struct mlt_checkpoints *checkpoints,
                                      const char *name);
void mlt_checkpoints_forget_names(struct mlt_checkpoints *checkpoints);
/* MLT_NO_STEP unless the files tell it beyond doubt. */
int64_t mlt_checkpoint_step(const struct mlt_job *job,
                            const struct mlt_checkpoint *checkpoint);
/* How many of checkpoint->metrics are known to be its own: all, or none. */
size_t mlt_checkpoint_metric_count(const struct mlt_job *job,
                                   const struct mlt_checkpoint *checkpoint);
/* NULL if it has no such metric. */
const double *mlt_checkpoint_metric(const struct mlt_job *job,
                                    const struct mlt_checkpoint *checkpoint,
                                    const char *name);

/* review.c: which are kept, latest and best, and how often they come. */
void mlt_checkpoints_review(struct mlt_job *job);
bool mlt_checkpoint_is_unfinished(const struct mlt_checkpoints *checkpoints,
                                  const struct mlt_checkpoint *checkpoint);
/* Of those kept; NULL if none has a value that is not NaN. */
const struct mlt_checkpoint *mlt_checkpoints_best_by(const struct mlt_job *job,
                                                     const char *metric,
                                                     bool maximise);
double mlt_checkpoints_unsaved_steps(const struct mlt_job *job);
#endif
