/* Whether a job is going on: how long it has been silent, how long it may be,
 * its state, and when it can be forgotten. It is given evidence and the time,
 * and looks at nothing itself.
 *
 * Silence pages, and lets a job retire, only as far as we watched it. Time in
 * which we were held up, or could not see the job's files, does not count. */
#ifndef MLT_LIVENESS_H
#define MLT_LIVENESS_H
#include "reader/facts.h"
#include "stats/gaps.h"

enum mlt_job_state {
  MLT_JOB_RUNNING,
  MLT_JOB_STALLED,
  MLT_JOB_FINISHED,
  MLT_JOB_FAILED,
  MLT_JOB_QUIET,
  MLT_JOB_STOPPED,
  MLT_JOB_STATES
};
const char *mlt_job_state_name(enum mlt_job_state state);

static inline bool mlt_job_state_is_end(enum mlt_job_state state) {
  return state == MLT_JOB_FINISHED || state == MLT_JOB_FAILED ||
         state == MLT_JOB_STOPPED;
}

enum mlt_writer_life {
  MLT_WRITER_UNSEEN, /* on another host, or a notebook's kernel */
  MLT_WRITER_ALIVE,
  MLT_WRITER_EXITED,
  MLT_WRITER_CANNOT_TELL, /* just now */
};

/* How far the job's current process has come. */
enum mlt_launch_phase {
  MLT_BEFORE_FIRST_STEP,
  MLT_AT_FIRST_STEP, /* so its pace is not yet known */
  MLT_STEPPING,
};

/* Times are monotonic. */
struct mlt_liveness {
  const struct mlt_alert_settings *stall;
  enum mlt_job_state state;
  enum mlt_launch_phase phase;
  struct mlt_gaps gaps;
  double first_wait_s; /* the longest that a launch took to its first step */

  double last_progress, last_pause;
  /* If we were not watching, the last progress may be this much older. */
  double found_late_s;
  double last_activity; /* progress, or a change that is none, such as a copy */
  double watched_silence_s, watched_inactivity_s;
  double resumed;      /* the last progress that followed a break in the job */
  bool has_progressed; /* while we watched */

  /* Sleep is silence in which no process of the job uses CPU or moves bytes. */
  double sleep_s;
  double longest_sleep_s[2]; /* in the gaps' two periods */
  bool has_overslept;        /* in this silence */

  double new_progress; /* since the last poll; else NaN */
  double last_poll;
  bool was_visible, has_break;

  bool is_going_on; /* running, stalled, or quiet with a live writer */
  /* It was going on until this poll. We learn of an exit after we have read the
   * files, so the job's last words may come only in the next. */
  bool has_just_ceased;
};

/* What the job's files showed when it was loaded. */
struct mlt_past {
  struct mlt_gaps gaps;
  double first_wait_s;
  enum mlt_launch_phase phase;
  double visible_since; /* before this, the storage may have been away */
  double patience_s;
};

/* What one poll has shown. */
struct mlt_poll_evidence {
  double now, interval_s;
  double watched_s; /* of the time since the last poll */
  /* All of the job's files that could show progress are read. */
  bool is_visible;
  enum mlt_launch_phase phase;
  bool has_restarted;
  double idle_s; /* for which its processes have done nothing */
  double first_wait_s, longest_gap_s; /* by the times in the files */
};

struct mlt_liveness mlt_liveness_begin(const struct mlt_alert_settings *stall);
/* While reading: progress found in what was there before we looked; a file's
 * time; and progress that is new. */
void mlt_liveness_note_old_progress(struct mlt_liveness *liveness, double time);
void mlt_liveness_note_activity(struct mlt_liveness *liveness, double time);
void mlt_liveness_note_progress(struct mlt_liveness *liveness, double time);

/* The first poll calls this, and each later one mlt_liveness_advance. */
void mlt_liveness_take_past(struct mlt_liveness *liveness, double now,
                            const struct mlt_past *past);
void mlt_liveness_advance(struct mlt_liveness *liveness,
                          const struct mlt_poll_evidence *evidence);
/* What a silence means depends on what the job is doing. */
enum mlt_expectation {
  MLT_EXPECT_PROGRESS,
  MLT_EXPECT_FIRST_STEP, /* however long that takes, it is no stall */
  MLT_EXPECT_NOTHING,    /* as when its process has gone on to another job */
};
/* Then this. */
void mlt_liveness_update_state(struct mlt_liveness *liveness, double now,
                               enum mlt_outcome outcome,
                               enum mlt_writer_life writer,
                               enum mlt_expectation expectation);
/* The job's end has just been learned, and is to be shown for RetireAfter. */
void mlt_liveness_note_end(struct mlt_liveness *liveness, double now);

double mlt_liveness_silence(const struct mlt_liveness *liveness, double now);
/* The silence that these settings allow. */
double mlt_liveness_timeout(const struct mlt_liveness *liveness,
                            const struct mlt_alert_settings *settings);
/* The sleep that is allowed; INFINITY until the job has shown a steady rhythm.
 */
double mlt_liveness_sleep_limit(const struct mlt_liveness *liveness);
static inline bool
mlt_liveness_has_overslept(const struct mlt_liveness *liveness) {
  return liveness->sleep_s > mlt_liveness_sleep_limit(liveness);
}
bool mlt_liveness_may_retire(const struct mlt_liveness *liveness,
                             double retire_after_s,
                             enum mlt_writer_life writer);
#endif
