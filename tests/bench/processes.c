/* What the process service costs, with real processes that this program forks.
 * Run it through processes.py. */
#include "host/processes.h"
#include "base/wait.h"

#include <err.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { JOBS = 1000, WORKERS = 4, INTERVAL_S = 10, POLLS = 6 };

static struct {
  char path[256];
  pid_t pid;
  struct mlt_process_watch *watch;
} jobs[2 * JOBS];

static pid_t fork_dependent(void) {
  pid_t pid = fork();
  if (pid < 0)
    err(EXIT_FAILURE, "fork");
  if (pid == 0)
    prctl(PR_SET_PDEATHSIG, SIGKILL);
  return pid;
}

/* Returns when the job has its workers. It holds its file open, and sleeps. */
static pid_t start_job(const char *path) {
  int ready[2];
  if (pipe(ready) != 0)
    err(EXIT_FAILURE, "pipe");
  pid_t pid = fork_dependent();
  if (pid == 0) {
    if (open(path, O_WRONLY) < 0)
      err(EXIT_FAILURE, "%s", path);
    for (int i = 0; i < WORKERS; i++)
      if (fork_dependent() == 0)
        break;
    close(ready[1]);
    for (;;)
      pause();
  }
  close(ready[1]);
  char byte;
  if (read(ready[0], &byte, 1) != 0)
    err(EXIT_FAILURE, "read");
  close(ready[0]);
  return pid;
}

/* Returns how many jobs are known to be alive. */
static int poll_jobs(const struct mlt_processes *service, int count) {
  int alive = 0;
  for (int i = 0; i < count; i++) {
    struct mlt_process_answer answer;
    service->file_grew(service->self, jobs[i].watch, jobs[i].path, mlt_now());
    service->ask(service->self, jobs[i].watch, mlt_now(), &answer);
    alive += answer.life == MLT_LIFE_ALIVE;
  }
  return alive;
}

int main(int argc, char **argv) {
  if (argc != 3)
    errx(EXIT_FAILURE, "usage: DIRECTORY JOBS_OF_OTHER_HOSTS");
  int count = JOBS + MLT_MIN((int)strtol(argv[2], NULL, 10), JOBS);
  for (int i = 0; i < count; i++) {
    snprintf(jobs[i].path, sizeof jobs[i].path, "%s/events.%d", argv[1], i);
    close(creat(jobs[i].path, 0644));
    if (i < JOBS)
      jobs[i].pid = start_job(jobs[i].path);
  }

  mlt_patterns commands = {0};
  char why[100];
  struct mlt_processes service;
  struct mlt_processes_settings settings = {.interval_s = INTERVAL_S};
  double started = mlt_mono(), cpu = mlt_clock(CLOCK_PROCESS_CPUTIME_ID);
  if (mlt_patterns_add(&commands, "/processes/", why, sizeof why) != 0 ||
      mlt_processes_start(&settings, &service) != 0)
    errx(EXIT_FAILURE, "cannot start");
  for (int i = 0; i < count; i++) {
    /* Half of the jobs must be found by their open descriptors. */
    struct mlt_process_file file = {.path = jobs[i].path,
                                    .owner = getuid(),
                                    .modified = mlt_now().wall,
                                    .host_is_ours = true,
                                    .pid = i % 2 ? jobs[i].pid : 0};
    jobs[i].watch = service.open(service.self, argv[1], &commands);
    if (!jobs[i].watch || !service.add_file(service.self, jobs[i].watch, &file))
      errx(EXIT_FAILURE, "out of memory");
  }
  while (poll_jobs(&service, count) < JOBS) {
    if (mlt_mono() - started > 120)
      errx(EXIT_FAILURE, "not every job was found");
    sleep(1);
  }
  printf("found %d jobs among %d processes in %.0f s, with %.2f s of CPU\n",
         JOBS, JOBS * (1 + WORKERS), mlt_mono() - started,
         mlt_clock(CLOCK_PROCESS_CPUTIME_ID) - cpu);

  started = mlt_mono();
  cpu = mlt_clock(CLOCK_PROCESS_CPUTIME_ID);
  for (int i = 0; i < POLLS; i++) {
    sleep(INTERVAL_S);
    if (poll_jobs(&service, count) != JOBS)
      errx(EXIT_FAILURE, "a job was lost");
  }
  double share =
      (mlt_clock(CLOCK_PROCESS_CPUTIME_ID) - cpu) / (mlt_mono() - started);
  printf("then %.2f%% of a core; the target is under 5%%\n", 100 * share);
  mlt_processes_stop(&service, mlt_mono() + 10);
  return share < 0.05 ? EXIT_SUCCESS : EXIT_FAILURE;
}
