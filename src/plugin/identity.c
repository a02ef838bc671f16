#include "plugin/identity.h"

#include <grp.h>
#include <linux/capability.h>
#include <pthread.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/fsuid.h>
#include <sys/syscall.h>
#include <unistd.h>

/* On 32-bit ARM and x86, the call with the plain name takes 16-bit ids. */
#ifdef SYS_setgroups32
#define SETGROUPS_CALL SYS_setgroups32
#else
#define SETGROUPS_CALL SYS_setgroups
#endif

enum { PASSWD_BYTES = 16384 };

static struct mlt_identity *create(uid_t user, gid_t group, int group_count) {
  if (group_count < 0)
    return NULL;
  struct mlt_identity *identity =
      malloc(sizeof *identity + (size_t)group_count * sizeof(gid_t));
  if (identity)
    *identity = (struct mlt_identity){user, group, group_count};
  return identity;
}

struct mlt_identity *mlt_identity_of(const char *user_name) {
  char strings[PASSWD_BYTES];
  struct passwd entry, *found = NULL;
  if (getpwnam_r(user_name, &entry, strings, sizeof strings, &found) != 0 ||
      !found)
    return NULL;
  int count = 0;
  getgrouplist(user_name, entry.pw_gid, NULL, &count);
  struct mlt_identity *identity = create(entry.pw_uid, entry.pw_gid, count);
  if (identity && getgrouplist(user_name, entry.pw_gid, identity->groups,
                               &identity->group_count) >= 0)
    return identity;
  free(identity);
  return NULL;
}

struct mlt_identity *mlt_identity_current(void) {
  struct mlt_identity *identity =
      create(geteuid(), getegid(), getgroups(0, NULL));
  if (identity && getgroups(identity->group_count, identity->groups) >= 0)
    return identity;
  free(identity);
  return NULL;
}

bool mlt_identity_assume(const struct mlt_identity *identity) {
  /* libc's setgroups would change every thread. Leaving file system user 0
   * also drops the capabilities that override file permissions. */
  bool has_groups =
      syscall(SETGROUPS_CALL, identity->group_count, identity->groups) == 0;
  setfsgid(identity->group);
  setfsuid(identity->user);
  /* They report no error, but an invalid id makes them tell the one in force.
   */
  return has_groups && (gid_t)setfsgid((gid_t)-1) == identity->group &&
         (uid_t)setfsuid((uid_t)-1) == identity->user;
}

static bool may_change_ids(void) {
  struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
  struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
  unsigned needed = CAP_TO_MASK(CAP_SETUID) | CAP_TO_MASK(CAP_SETGID);
  return syscall(SYS_capget, &header, sets) == 0 &&
         (sets[0].effective & needed) == needed;
}

struct trial {
  const struct mlt_identity *identity;
  bool has_worked;
};

static void *run_trial(void *context) {
  struct trial *trial = context;
  trial->has_worked = mlt_identity_assume(trial->identity);
  return NULL;
}

const char *mlt_identity_check(const struct mlt_identity *identity) {
  struct trial trial = {identity, false};
  pthread_t thread;
  if (pthread_create(&thread, NULL, run_trial, &trial) != 0)
    return "no thread could be started to try them";
  pthread_join(thread, NULL);
  if (trial.has_worked)
    return NULL;
  if (may_change_ids())
    return "the kernel refuses, though collectd has CAP_SETUID and CAP_SETGID; "
           "a user namespace or a security policy forbids these ids";
  if (geteuid() == 0)
    return "collectd needs CAP_SETUID and CAP_SETGID; with 'systemctl edit "
           "collectd', add CapabilityBoundingSet=CAP_SETUID CAP_SETGID";
  return "collectd needs CAP_SETUID and CAP_SETGID; with 'systemctl edit "
         "collectd', add both to CapabilityBoundingSet= and to "
         "AmbientCapabilities=";
}
