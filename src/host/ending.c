/* From the exits of a launch's processes to the outcome of the job. */
#include "host/launch.h"

#include <signal.h>
#include <sys/wait.h>

/* A shell reports a signal as this plus its number. */
enum { SHELL_SIGNAL_BASE = 128, LAST_STANDARD_SIGNAL = 31 };

static bool is_essential(const struct mlt_member *member) {
  return member->role == MLT_ROLE_WRITER || member->role == MLT_ROLE_RANK;
}

static bool has_ended_badly(const struct mlt_member *member) {
  return member->exit.has_ended && member->exit.wait_status > 0 &&
         !member->is_excused;
}

/* An end that only a look has found comes after those that the kernel told. */
static uint64_t order_of(const struct mlt_member *member) {
  return member->exit.order ? member->exit.order : UINT64_MAX;
}

bool mlt_launch_is_alive(const struct mlt_launch *launch) {
  for (size_t i = 0; i < launch->members.len; i++) {
    const struct mlt_member *member = &launch->members.at[i];
    if (is_essential(member) && !member->exit.has_ended)
      return true;
  }
  return false;
}

const struct mlt_member *mlt_launch_writer(const struct mlt_launch *launch) {
  for (size_t i = 0; i < launch->members.len; i++) {
    const struct mlt_member *member = &launch->members.at[i];
    if (member->role == MLT_ROLE_WRITER && !member->exit.has_ended)
      return member;
  }
  return &launch->members.at[0];
}

static bool has_writer_ended_badly(const struct mlt_launch *launch) {
  for (size_t i = 0; i < launch->members.len; i++) {
    const struct mlt_member *member = &launch->members.at[i];
    if (member->role == MLT_ROLE_WRITER && has_ended_badly(member))
      return true;
  }
  return false;
}

static bool has_ended_first(const struct mlt_launch *launch,
                            const struct mlt_member *member) {
  for (size_t i = 0; i < launch->members.len; i++) {
    const struct mlt_member *other = &launch->members.at[i];
    if (other != member && other->exit.has_ended &&
        order_of(other) <= order_of(member))
      return false;
  }
  return true;
}

static bool can_be_cause(const struct mlt_launch *launch,
                         const struct mlt_member *member) {
  if (member->role == MLT_ROLE_PEER)
    return has_writer_ended_badly(launch);
  if (member->role == MLT_ROLE_LAUNCHER)
    return has_ended_first(launch, member);
  return true;
}

const struct mlt_member *mlt_launch_cause(const struct mlt_launch *launch) {
  const struct mlt_member *first = NULL;
  for (size_t i = 0; i < launch->members.len; i++) {
    const struct mlt_member *member = &launch->members.at[i];
    if (!has_ended_badly(member) || !can_be_cause(launch, member))
      continue;
    if (!first || order_of(member) < order_of(first))
      first = member;
  }
  return first;
}

static struct mlt_process_ending bad_ending(const struct mlt_member *cause) {
  struct mlt_process_ending ending = {
      .first = cause->id, .exit_code = -1, .time = cause->exit.time};
  int status = cause->exit.wait_status;
  if (WIFSIGNALED(status)) {
    ending.signal = WTERMSIG(status);
  } else {
    ending.exit_code = WEXITSTATUS(status);
    int signal = ending.exit_code - SHELL_SIGNAL_BASE;
    if (signal > 0 && signal <= LAST_STANDARD_SIGNAL)
      ending.signal = signal;
  }

  ending.outcome = MLT_EXIT_CRASHED;
  if (ending.signal == SIGINT) {
    ending.outcome = MLT_EXIT_STOPPED;
    ending.reason = "interrupted";
  } else if (ending.signal == SIGTERM || ending.signal == SIGHUP) {
    ending.outcome = MLT_EXIT_STOPPED;
    ending.reason = "cancelled";
  } else if (cause->exit.out_of_memory) {
    ending.out_of_memory = true;
    ending.reason = "out_of_memory";
  } else if (ending.signal == SIGKILL) {
    ending.outcome = MLT_EXIT_KILLED;
    ending.reason = "signal";
  } else {
    ending.reason = ending.signal ? "signal" : "exception";
  }
  return ending;
}

struct mlt_process_ending mlt_launch_ending(const struct mlt_launch *launch) {
  const struct mlt_member *cause = mlt_launch_cause(launch);
  if (cause)
    return bad_ending(cause);
  struct mlt_process_ending ending = {.reason = "", .exit_code = -1};
  if (launch->members.len == 0 || mlt_launch_is_alive(launch))
    return ending;

  ending.outcome = MLT_EXIT_FINISHED;
  ending.first = launch->members.at[0].id;
  for (size_t i = 0; i < launch->members.len; i++) {
    const struct mlt_member *member = &launch->members.at[i];
    if (!is_essential(member) || member->is_excused)
      continue;
    if (member->exit.wait_status != 0)
      ending.outcome = MLT_EXIT_UNKNOWN;
    if (member->exit.time.mono > ending.time.mono)
      ending.time = member->exit.time;
  }
  if (ending.outcome == MLT_EXIT_FINISHED)
    ending.exit_code = 0;
  return ending;
}

void mlt_launch_excuse(struct mlt_launch *launch, double before) {
  if (launch->members.len == 0 || mlt_launch_writer(launch)->exit.has_ended)
    return;
  for (size_t i = 0; i < launch->members.len; i++) {
    struct mlt_member *member = &launch->members.at[i];
    if (member->exit.has_ended && member->exit.time.mono < before)
      member->is_excused = true;
  }
}
