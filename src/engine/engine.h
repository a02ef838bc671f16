/* Watches one Directory. It has no clock, thread or global: the caller says
 * when it is, and a poll is a scan, some reading, and a report. */
#ifndef MLT_ENGINE_H
#define MLT_ENGINE_H
#include "model/job.h"

struct mlt_engine;

struct mlt_health_figures {
  size_t runs[MLT_JOB_STATES], loading, retired, elsewhere;
  uint64_t backlog_bytes, damaged, denials, drops, calls;
  size_t hidden; /* files and directories that we should see and cannot */
  char hidden_example[256]; /* printable */
  int root_error;           /* an errno, or 0 */
};

/* `config` and `output` outlive the engine. Returns NULL if memory ran out. */
struct mlt_engine *mlt_engine_create(const struct mlt_config *config,
                                     const struct mlt_output *output);
void mlt_engine_free(struct mlt_engine *engine);

/* Looks for what is new. It opens no file. */
void mlt_engine_scan(struct mlt_engine *engine, struct mlt_time now);
/* Reads about `budget` bytes, shared fairly among the jobs that have news.
 * True if there is more. */
bool mlt_engine_read(struct mlt_engine *engine, struct mlt_time now,
                     int64_t budget);
/* Judges each job as of the last scan, and gives its alerts and series. */
void mlt_engine_report(struct mlt_engine *engine);
/* We have been held up until now, so no silence so far is a job's fault. */
void mlt_engine_resume(struct mlt_engine *engine, struct mlt_time now);

struct mlt_health_figures mlt_engine_health(const struct mlt_engine *engine);
/* Dispatches the figures as the plugin's own series. */
void mlt_engine_report_health(const struct mlt_engine *engine, double poll_s);

/* Calls `visit` for each job that is being watched and holds a run. */
void mlt_engine_each_job(const struct mlt_engine *engine,
                         void (*visit)(void *context,
                                       const struct mlt_job *job),
                         void *context);

/* Before the first scan: takes up a ledger's marks and open items. Its time
 * counts only if it is `own`. False if memory ran out. */
bool mlt_engine_restore(struct mlt_engine *engine,
                        const struct mlt_saved_state *ledger, bool own);
/* Adds the marks and standing alerts to a ledger. False if memory ran out. */
bool mlt_engine_save(const struct mlt_engine *engine,
                     struct mlt_saved_state *ledger);
#endif
