/* What a process runs, from its command line, and its place in a distributed
 * job, from its environment. */
#ifndef MLT_PROGRAM_H
#define MLT_PROGRAM_H
#include "host/host.h"

enum mlt_program_kind {
  MLT_PROGRAM_OTHER,
  MLT_PROGRAM_PYTHON,
  MLT_PROGRAM_SHELL,
  MLT_PROGRAM_NOTEBOOK, /* a kernel or its server, which outlive their jobs */
  MLT_PROGRAM_COPIER,   /* it writes files that are not its own work */
};

struct mlt_program {
  enum mlt_program_kind kind;
  bool is_spawned; /* a worker of Python's multiprocessing */
  uint64_t command_hash;
  uint64_t launch_key; /* of its user, command and working directory */
  char command[4096];  /* the arguments, with spaces between */
};

/* Only these keys are kept of an environment, which also holds secrets. */
struct mlt_environment {
  int rank; /* or -1 */
  /* The rank is only a scheduler's task number. Tasks may be separate jobs. */
  bool is_task;
  uint64_t rank_hash;  /* of all the variables that tell ranks apart */
  uint64_t group_hash; /* of those that the ranks of one job share */
  char job_id[MLT_PROCESS_LABEL_SIZE], container[MLT_PROCESS_LABEL_SIZE];
};

/* These return 0 or a negative errno. After an error `out` is still valid, and
 * has what the process's name alone tells. */
int mlt_program_read(struct mlt_host *host, const struct mlt_process *process,
                     struct mlt_program *out);
int mlt_environment_read(struct mlt_host *host,
                         const struct mlt_process *process,
                         struct mlt_environment *out);
#endif
