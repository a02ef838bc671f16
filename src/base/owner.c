#include "base/owner.h"

#include <inttypes.h>
#include <pwd.h>
#include <stdio.h>

enum { PASSWD_BYTES = 16384 };

char *mlt_owner_name(char out[MLT_OWNER_SIZE], int64_t owner) {
  out[0] = '\0';
  if (owner < 0)
    return out;
  char strings[PASSWD_BYTES];
  struct passwd entry, *found = NULL;
  getpwuid_r((uid_t)owner, &entry, strings, sizeof strings, &found);
  if (found)
    snprintf(out, MLT_OWNER_SIZE, "%s", found->pw_name);
  else
    snprintf(out, MLT_OWNER_SIZE, "%" PRId64, owner);
  return out;
}

const char *mlt_owner_cached(struct mlt_owner *last, int64_t owner) {
  if (!*last->name || last->id != owner)
    mlt_owner_name(last->name, owner);
  last->id = owner;
  return last->name;
}
