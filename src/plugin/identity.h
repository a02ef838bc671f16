/* The User option: one thread opens files with another user's rights, while the
 * rest of the daemon keeps its own. */
#ifndef MLT_IDENTITY_H
#define MLT_IDENTITY_H
#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

struct mlt_identity {
  uid_t user;
  gid_t group;
  int group_count;
  gid_t groups[];
};

/* These return memory to free, or NULL. */
struct mlt_identity *mlt_identity_of(const char *user_name);
struct mlt_identity *mlt_identity_current(void);

/* NULL if mlt_identity_assume would succeed, or else why not and what to grant.
 * It tries on a thread of its own, so the caller's rights stay as they are. */
const char *mlt_identity_check(const struct mlt_identity *identity);

/* Affects the calling thread alone. False if the kernel refused any part. */
bool mlt_identity_assume(const struct mlt_identity *identity);
#endif
