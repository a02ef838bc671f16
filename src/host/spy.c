#include "host/spy.h"

#include "host/guard.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

/* How often a wait for py-spy checks whether we are stopping. */
#define TICK_S 0.05

enum {
  MAX_OUTPUT_BYTES = 4 << 20,
  MAX_UNREAPED = 16,
  /* A job's ranks together may take this many of one rank's time-outs. */
  TIMEOUTS_PER_JOB = 6,
  /* py-spy does not pause the job, so a stack can change as it is read. */
  TRIES = 2,
};

enum request_state { WAITING, RUNNING, CANCELLED, DONE };

struct mlt_spy_request {
  enum request_state state;
  struct mlt_process_id ranks[MLT_MAX_RANKS];
  size_t rank_count;
  struct mlt_rank_stacks stacks;
  struct mlt_spy_request *prev, *next;
};

struct mlt_spy {
  char *program;
  double timeout_s;
  struct mlt_notices *notices;
  struct mlt_background thread;
  struct mlt_spy_request *requests; /* under its lock */

  /* The thread's. A py-spy that we killed may be stuck in the kernel. */
  struct mlt_procfs proc;
  pid_t unreaped[MAX_UNREAPED];
  size_t unreaped_count;
};

typedef MLT_ARRAY(char) output_buffer;

/* Running the program */

/* Returns 0 or a negative errno. Its stdout and stderr both go to `pipe_fd`. */
static int spawn(const struct mlt_spy *spy, int64_t target, int pipe_fd,
                 pid_t *child) {
  char pid[24];
  snprintf(pid, sizeof pid, "%" PRId64, target);
  char *const arguments[] = {spy->program, "dump", "--json", "--nonblocking",
                             "--pid",      pid,    NULL};
  char *const environment[] = {"PATH=/usr/local/bin:/usr/bin:/bin", NULL};
  posix_spawn_file_actions_t actions;
  posix_spawnattr_t attributes;
  sigset_t none;
  sigemptyset(&none);
  posix_spawn_file_actions_init(&actions);
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETPGROUP);
  int error =
      posix_spawn_file_actions_adddup2(&actions, pipe_fd, STDOUT_FILENO);
  if (error == 0)
    error = posix_spawn_file_actions_adddup2(&actions, pipe_fd, STDERR_FILENO);
  if (error == 0)
    error = posix_spawn_file_actions_addopen(&actions, STDIN_FILENO,
                                             "/dev/null", O_RDONLY, 0);
  if (error == 0)
    error = posix_spawn(child, spy->program, &actions, &attributes, arguments,
                        environment);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return -error;
}

static int read_output(struct mlt_spy *spy, int fd, output_buffer *output) {
  double deadline = mlt_mono() + spy->timeout_s;
  while (!spy->thread.must_stop && mlt_mono() < deadline) {
    struct pollfd polled = {fd, POLLIN, 0};
    if (poll(&polled, 1, (int)(TICK_S * 1000)) <= 0)
      continue;
    if (!MLT_RESERVE(*output, BUFSIZ))
      return -ENOMEM;
    ssize_t got = read(fd, output->at + output->len, BUFSIZ);
    if (got <= 0)
      return got < 0 ? -errno : 0;
    output->len += (size_t)got;
    if (output->len > MAX_OUTPUT_BYTES)
      return -EFBIG;
  }
  return -ETIMEDOUT;
}

/* Waits a moment for them. Another plugin's SIGCHLD handler may be first. */
static void reap(struct mlt_spy *spy) {
  double deadline = mlt_mono() + 4 * TICK_S;
  while (spy->unreaped_count > 0 && mlt_mono() < deadline) {
    for (size_t i = spy->unreaped_count; i-- > 0;)
      if (waitpid(spy->unreaped[i], NULL, WNOHANG) != 0)
        spy->unreaped[i] = spy->unreaped[--spy->unreaped_count];
    if (spy->unreaped_count > 0)
      poll(NULL, 0, 5);
  }
}

static int run(struct mlt_spy *spy, int64_t target, output_buffer *output) {
  reap(spy);
  if (spy->unreaped_count == MAX_UNREAPED)
    return -EAGAIN;
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0)
    return -errno;
  pid_t child = 0;
  int error = spawn(spy, target, ends[1], &child);
  close(ends[1]);
  if (error == 0 && child > 0) {
    error = read_output(spy, ends[0], output);
    /* Its process group still has the pipe, so the number is still its own. */
    if (error != 0)
      kill(-child, SIGKILL);
    spy->unreaped[spy->unreaped_count++] = child;
    reap(spy);
  } else {
    char detail[PATH_MAX];
    snprintf(detail, sizeof detail, "%s: %s", spy->program, strerror(-error));
    mlt_notice(spy->notices, MLT_NOTICE_SPY_NOT_RUN, detail);
    error = -ENOEXEC;
  }
  close(ends[0]);
  return error;
}

/* The JSON begins on a line of its own, after any warnings. */
static struct mlt_traceback *parse_output(struct mlt_str output) {
  while (output.len > 0 && !mlt_str_starts(output, "[\n") &&
         !mlt_str_starts(output, "[{"))
    mlt_str_line(&output);
  return output.len > 0 ? mlt_spy_parse(output) : NULL;
}

static struct mlt_traceback *dump(struct mlt_spy *spy, int64_t pid) {
  struct mlt_traceback *traceback = NULL;
  output_buffer output = {0};
  int error = 0;
  for (int i = 0; i < TRIES && !traceback && error == 0; i++) {
    output.len = 0;
    error = run(spy, pid, &output);
    if (error == 0)
      traceback = parse_output((struct mlt_str){output.at, output.len});
  }
  if (!traceback && error != -ENOEXEC) {
    struct mlt_str text = {output.at, output.len};
    char detail[200];
    mlt_str_copy(detail, sizeof detail,
                 error ? mlt_str(strerror(-error)) : mlt_str_line(&text));
    mlt_notice(spy->notices, MLT_NOTICE_SPY_FAILED, detail);
  }
  free(output.at);
  return traceback;
}

/* Serving requests */

static int check_life(const struct mlt_procfs *proc, void *data) {
  const struct mlt_process_id *id = data;
  struct mlt_proc_stat stat;
  int error = mlt_proc_stat(proc, id->pid, &stat);
  if (error == 0 && (stat.is_zombie || stat.start_ticks != id->start_ticks))
    return -ESRCH;
  return error;
}

static void read_stacks(struct mlt_spy *spy, struct mlt_spy_request *request) {
  struct mlt_guard *guard = mlt_guard_create(&spy->proc);
  double deadline = mlt_mono() + TIMEOUTS_PER_JOB * spy->timeout_s;
  for (size_t i = 0; guard && i < request->rank_count; i++) {
    if (spy->thread.must_stop || mlt_mono() > deadline)
      break;
    struct mlt_process_id id = request->ranks[i];
    if (mlt_guard_run(guard, (uint64_t)id.pid, check_life, &id, sizeof id) != 0)
      continue;
    struct mlt_traceback *traceback = dump(spy, id.pid);
    if (!traceback)
      continue;
    traceback->time = mlt_now().wall;
    traceback->id = mlt_hash(traceback->id, &id.pid, sizeof id.pid);
    traceback->id =
        mlt_hash(traceback->id, &id.start_ticks, sizeof id.start_ticks);
    request->stacks.at[request->stacks.len++] =
        (struct mlt_rank_stack){id.rank, id.pid, traceback};
  }
  mlt_guard_destroy(guard);
}

static void drop_request(struct mlt_spy *spy, struct mlt_spy_request *request) {
  DL_DELETE(spy->requests, request);
  for (size_t i = 0; i < request->stacks.len; i++)
    mlt_traceback_release(request->stacks.at[i].traceback);
  free(request);
}

static void serve(void *argument) {
  struct mlt_spy *spy = argument;
  mlt_thread_take_own_rights();
  pthread_mutex_lock(&spy->thread.lock);
  while (!spy->thread.must_stop) {
    struct mlt_spy_request *request;
    DL_SEARCH_SCALAR(spy->requests, request, state, WAITING);
    if (!request) {
      pthread_cond_wait(&spy->thread.changed, &spy->thread.lock);
      continue;
    }
    request->state = RUNNING;
    pthread_mutex_unlock(&spy->thread.lock);
    read_stacks(spy, request);
    pthread_mutex_lock(&spy->thread.lock);
    if (request->state == CANCELLED)
      drop_request(spy, request);
    else
      request->state = DONE;
  }
  pthread_mutex_unlock(&spy->thread.lock);
}

struct mlt_spy_request *mlt_spy_request(struct mlt_spy *spy,
                                        const struct mlt_process_id *ranks,
                                        size_t count) {
  struct mlt_spy_request *request = calloc(1, sizeof *request);
  if (!request)
    return NULL;
  request->rank_count = MLT_MIN(count, MLT_MAX_RANKS);
  memcpy(request->ranks, ranks, request->rank_count * sizeof *ranks);
  pthread_mutex_lock(&spy->thread.lock);
  DL_APPEND(spy->requests, request);
  pthread_cond_broadcast(&spy->thread.changed);
  pthread_mutex_unlock(&spy->thread.lock);
  return request;
}

bool mlt_spy_take(struct mlt_spy *spy, struct mlt_spy_request *request,
                  struct mlt_rank_stacks *out) {
  pthread_mutex_lock(&spy->thread.lock);
  bool is_done = request->state == DONE;
  if (is_done) {
    *out = request->stacks;
    request->stacks.len = 0;
    drop_request(spy, request);
  }
  pthread_mutex_unlock(&spy->thread.lock);
  return is_done;
}

void mlt_spy_cancel(struct mlt_spy *spy, struct mlt_spy_request *request) {
  pthread_mutex_lock(&spy->thread.lock);
  if (request->state == RUNNING)
    request->state = CANCELLED;
  else
    drop_request(spy, request);
  pthread_mutex_unlock(&spy->thread.lock);
}

static void free_spy(struct mlt_spy *spy) {
  while (spy->requests)
    drop_request(spy, spy->requests);
  free(spy->program);
  free(spy);
}

int mlt_spy_start(const struct mlt_processes_settings *settings,
                  struct mlt_notices *notices, struct mlt_spy **out) {
  struct mlt_spy *spy = calloc(1, sizeof *spy);
  if (!spy)
    return -ENOMEM;
  spy->program = mlt_str_dup(mlt_str(settings->py_spy));
  spy->timeout_s = settings->py_spy_timeout_s;
  spy->notices = notices;
  mlt_str_copy(spy->proc.root, sizeof spy->proc.root, mlt_str(settings->proc));
  int error = -ENOMEM;
  if (spy->program)
    error = mlt_background_start(&spy->thread, "mltrain py-spy", serve, spy);
  if (error != 0) {
    free_spy(spy);
    return error;
  }
  *out = spy;
  return 0;
}

bool mlt_spy_stop(struct mlt_spy *spy, double deadline) {
  if (!spy)
    return true;
  if (!mlt_background_stop_or_leave(&spy->thread, deadline))
    return false;
  free_spy(spy);
  return true;
}
