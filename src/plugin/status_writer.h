/* Keeps the status that `mltrain status` shows, and writes it to its file on a
 * thread of its own. The other threads only hand over copies, so a slow or
 * broken disk holds up no poll. */
#ifndef MLT_STATUS_WRITER_H
#define MLT_STATUS_WRITER_H
#include "engine/engine.h"

struct mlt_status_writer;

/* The file goes in the directory of the state file. NULL if there is no memory
 * or no thread to be had. */
struct mlt_status_writer *mlt_status_writer_start(const char *state_path);
/* Writes once more, to say that collectd has stopped, and waits for that until
 * the monotonic deadline at most. True if the writer has ended and is freed. It
 * accepts NULL. */
bool mlt_status_writer_stop(struct mlt_status_writer *writer, double deadline);

/* Before a Directory's first poll. The two states have the open alerts of its
 * jobs and its own. `config` outlives the writer. False if memory ran out. */
bool mlt_status_writer_add_directory(struct mlt_status_writer *writer,
                                     const struct mlt_config *config,
                                     const struct mlt_saved_state *of_jobs,
                                     const struct mlt_saved_state *own);

/* For every alert and OKAY that is sent, from any thread. */
void mlt_status_writer_note_alert(struct mlt_status_writer *writer,
                                  const struct mlt_config *config,
                                  const struct mlt_alert *alert);
/* After each check of the alerts, from the thread that runs the engine. */
void mlt_status_writer_note_poll(struct mlt_status_writer *writer,
                                 const struct mlt_config *config,
                                 const struct mlt_engine *engine,
                                 const struct mlt_health_figures *health);
#endif
