/* The name of the user who owns a job. */
#ifndef MLT_OWNER_H
#define MLT_OWNER_H
#include <stdint.h>

enum { MLT_OWNER_SIZE = 64 };

/* The name of this user id, or else its number; "" for -1, which is unknown.
 * It may ask a directory server, so do not call it in every poll. Returns
 * `out`. */
char *mlt_owner_name(char out[MLT_OWNER_SIZE], int64_t owner);

/* The last name that was looked up. All zeros has none. */
struct mlt_owner {
  int64_t id;
  char name[MLT_OWNER_SIZE];
};
/* As mlt_owner_name, but it asks only when the id has changed. */
const char *mlt_owner_cached(struct mlt_owner *last, int64_t owner);
#endif
