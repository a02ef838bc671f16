/* What all the jobs of one Directory share. */
#ifndef MLT_CONTEXT_H
#define MLT_CONTEXT_H
#include "base/clock.h"
#include "output/output.h"

/* The job to which a process on this host wrote last. */
struct mlt_local_writer {
  UT_hash_handle hh;
  int64_t pid;
  const struct mlt_job *job;
  double time;
};

struct mlt_context {
  const struct mlt_config *config;
  const struct mlt_output *output;
  struct mlt_time now;
  double started;       /* mono: the first poll */
  double downtime_s;    /* between the state file's time and the first poll */
  double sighted_since; /* mono: silence before this may have been our own */
  uint64_t damaged, denials, drops;
  size_t tags, debug_bytes; /* in memory now */
  uint32_t last_source_id;
  bool told_memory;
  struct mlt_local_writer *local_writers;
};

/* Logs `"PATH": message` as one printable line. A NULL path means the
 * Directory. */
MLT_PRINTF(4)
void mlt_log(struct mlt_context *context, enum mlt_level level,
             const char *path, const char *format, ...);

/* Counts something that a limit or a lack of memory made us leave out, and
 * logs it unless `*is_logged`. */
void mlt_drop(struct mlt_context *context, bool *is_logged, const char *path,
              const char *message);

void mlt_lacks_memory(struct mlt_context *context, const char *path);

/* Dispatches a value of now, unless it is not finite or not of its type. */
void mlt_emit(const struct mlt_context *context, const char *plugin,
              const char *instance, const char *type, const char *type_instance,
              double value);

/* A path below the root as people see it: "." for the root itself. */
static inline const char *mlt_shown(const char *path) {
  return *path ? path : ".";
}
#endif
