/* Where the engine's findings go. The plugin, the command and the tests each
 * implement this. Every callback may be NULL, and borrows its arguments. */
#ifndef MLT_OUTPUT_H
#define MLT_OUTPUT_H
#include "base/log.h"
#include "config/directory.h"
#include "reader/facts.h"

/* One finite value of one series. All four names are safe, and the plugin and
 * the type are constants. */
struct mlt_gauge {
  const char *plugin, *instance, *type, *type_instance;
  double value;
  double time; /* NaN: now */
};

enum mlt_severity {
  MLT_SEVERITY_OKAY,
  MLT_SEVERITY_WARNING,
  MLT_SEVERITY_FAILURE
};

struct mlt_alert {
  enum mlt_alert_kind kind;
  enum mlt_severity severity;
  const char *instance;
  const char *message;      /* one printable line */
  const char *path;         /* below the root; NULL if the run is gone */
  const char *host;         /* "" if unknown */
  int64_t owner, pid, step; /* -1, 0 and MLT_NO_STEP if unknown */
  const char *job_id, *container, *reason; /* "" if unknown */
  int rank, exit_code, signal;             /* -1, -1 and 0 if unknown */
};

struct mlt_output {
  void *context;
  void (*gauge)(void *context, const struct mlt_gauge *gauge);
  /* With Points "all", each scalar once. False if it cannot be taken just now:
   * it is then offered again. */
  bool (*point)(void *context, const struct mlt_gauge *gauge);
  /* Every scalar and histogram, as the job spelled it. */
  void (*value)(void *context, const char *run_path,
                const struct mlt_value *value);
  void (*alert)(void *context, const struct mlt_alert *alert);
  /* `job` is the name by which the state file knows the job. */
  void (*traceback)(void *context, const char *job, const char *run_path,
                    struct mlt_traceback *traceback);
  void (*log)(void *context, enum mlt_level level, const char *message);
  /* Why a path below the root was taken or left. */
  void (*explain)(void *context, const char *path, const char *reason);
  /* Called between bounded pieces of work. False ends the work at once. */
  bool (*proceed)(void *context);
};
#endif
