/* Check gives each test a process of its own, so one may give up its rights. */
#include "plugin/identity.h"
#include "support.h"

#include <linux/capability.h>
#include <sys/fsuid.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SETUID CAP_TO_MASK(CAP_SETUID)
#define SETGID CAP_TO_MASK(CAP_SETGID)

/* Returns those of `wanted` that the process had, and now has alone. */
static unsigned keep_capabilities(unsigned wanted) {
  struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
  struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
  ck_assert_int_eq(syscall(SYS_capget, &header, sets), 0);
  sets[0].effective &= wanted;
  sets[1].effective = 0;
  ck_assert_int_eq(syscall(SYS_capset, &header, sets), 0);
  return sets[0].effective;
}

static const unsigned granted[] = {0, SETUID, SETGID, SETUID | SETGID};
START_TEST(tells_beforehand_whether_rights_can_be_taken) {
  bool is_enough = keep_capabilities(granted[_i]) == (SETUID | SETGID);
  struct mlt_identity *nobody = mlt_identity_of("nobody");
  const char *problem = mlt_identity_check(nobody);
  ck_assert_uint_eq((uid_t)setfsuid((uid_t)-1), geteuid());
  if (is_enough)
    ck_assert_ptr_null(problem);
  else
    ck_assert_ptr_nonnull(strstr(problem, "needs CAP_SETUID and CAP_SETGID"));
  free(nobody);
}
END_TEST

SUITE(identity) {
  TCase *tests = tcase_create("identity");
  ADD_LOOP(tests, tells_beforehand_whether_rights_can_be_taken, granted);
  return suite_of("identity", tests);
}
