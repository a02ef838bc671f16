#include "host/process.h"

#include "base/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* File names hold whole seconds, and wall clocks get nudged. */
#define SLACK_S 3.0
enum { KERNEL_THREAD = 0x00200000, TEXT_SIZE = 4096 };

/* Returns the length, or a negative errno. */
static ssize_t read_proc(int64_t pid, const char *name, char text[TEXT_SIZE]) {
  snprintf(text, TEXT_SIZE, "/proc/%" PRId64 "/%s", pid, name);
  int fd = open(text, O_RDONLY | O_CLOEXEC);
  if (fd < 0)
    return -errno;
  ssize_t len = read(fd, text, TEXT_SIZE - 1);
  if (len < 0)
    len = -errno;
  else
    text[len] = '\0';
  close(fd);
  return len;
}

static enum mlt_writer_life life_after_error(ssize_t status) {
  bool is_gone = status == -ENOENT || status == -ESRCH;
  return is_gone ? MLT_WRITER_EXITED : MLT_WRITER_CANNOT_TELL;
}

/* A number from the stat file, by its place in proc(5). */
static uint64_t field(const char *after_name, int place) {
  for (int i = 2; after_name && i < place; i++)
    after_name = strchr(after_name + 1, ' ');
  return after_name ? strtoull(after_name, NULL, 10) : 0;
}

enum mlt_writer_life mlt_process_life(int64_t pid, uint32_t owner,
                                      double age_s) {
  char text[TEXT_SIZE];
  /* Pid 1 is a container's own, and never the host's init. */
  if (pid <= 1)
    return MLT_WRITER_UNSEEN;
  ssize_t len = read_proc(pid, "status", text);
  if (len < 0)
    return life_after_error(len);
  const char *uid = strstr(text, "\nUid:"), *group = strstr(text, "\nTgid:");
  if (!uid || strtoul(uid + 5, NULL, 10) != owner || !group ||
      strtoll(group + 6, NULL, 10) != pid)
    return MLT_WRITER_EXITED;

  len = read_proc(pid, "stat", text);
  if (len < 0)
    return life_after_error(len);
  const char *rest = strrchr(text, ')');
  if (!rest || strstr(rest, ") Z") || (field(rest, 9) & KERNEL_THREAD))
    return MLT_WRITER_EXITED;
  double started = (double)field(rest, 22) / (double)sysconf(_SC_CLK_TCK);
  if (mlt_clock(CLOCK_BOOTTIME) - started + SLACK_S < age_s)
    return MLT_WRITER_EXITED;

  /* A container's root may share this host's name, and a daemon's pid. */
  bool is_daemon =
      owner == 0 && field(rest, 4) == 1 && field(rest, 6) == (uint64_t)pid;
  len = read_proc(pid, "cmdline", text);
  if (len < 0)
    return life_after_error(len);
  /* A notebook's kernel outlives its jobs. */
  if (memmem(text, (size_t)len, "ipykernel", strlen("ipykernel")) ||
      (is_daemon && !memmem(text, (size_t)len, "python", strlen("python"))))
    return MLT_WRITER_UNSEEN;
  return MLT_WRITER_ALIVE;
}
