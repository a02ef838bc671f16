#include "host/process.h"

#include "base/clock.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* File names hold whole seconds, and wall clocks get nudged. */
#define SLACK_S 3.0
enum { KERNEL_THREAD = 0x00200000, TEXT_SIZE = 4096 };

static size_t read_proc(int64_t pid, const char *name, char text[TEXT_SIZE]) {
  snprintf(text, TEXT_SIZE, "/proc/%" PRId64 "/%s", pid, name);
  int fd = open(text, O_RDONLY | O_CLOEXEC);
  ssize_t got = fd < 0 ? 0 : read(fd, text, TEXT_SIZE - 1);
  if (fd >= 0)
    close(fd);
  size_t len = got > 0 ? (size_t)got : 0;
  text[len] = '\0';
  return len;
}

/* A number from the stat file, by its place in proc(5). */
static uint64_t field(const char *after_name, int place) {
  for (int i = 2; after_name && i < place; i++)
    after_name = strchr(after_name + 1, ' ');
  return after_name ? strtoull(after_name, NULL, 10) : 0;
}

bool mlt_process_is_alive(int64_t pid, uint32_t owner, double age_s) {
  char text[TEXT_SIZE];
  /* Pid 1 is a container's own, and never the host's init. */
  if (pid <= 1 || !read_proc(pid, "status", text))
    return false;
  const char *uid = strstr(text, "\nUid:"), *group = strstr(text, "\nTgid:");
  if (!uid || strtoul(uid + 5, NULL, 10) != owner || !group ||
      strtoll(group + 6, NULL, 10) != pid)
    return false;

  const char *rest = read_proc(pid, "stat", text) ? strrchr(text, ')') : NULL;
  if (!rest || strstr(rest, ") Z") || (field(rest, 9) & KERNEL_THREAD))
    return false;
  double started = (double)field(rest, 22) / (double)sysconf(_SC_CLK_TCK);
  if (mlt_clock(CLOCK_BOOTTIME) - started + SLACK_S < age_s)
    return false;

  /* A container's root may share this host's name, and a daemon's pid. */
  bool is_daemon =
      owner == 0 && field(rest, 4) == 1 && field(rest, 6) == (uint64_t)pid;
  size_t len = read_proc(pid, "cmdline", text);
  return !memmem(text, len, "ipykernel", strlen("ipykernel")) &&
         (!is_daemon || memmem(text, len, "python", strlen("python")));
}
