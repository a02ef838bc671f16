/* Runs a call that may hang on another thread, and leaves that thread behind if
 * it does. One thread uses a guard. */
#ifndef MLT_GUARD_H
#define MLT_GUARD_H
#include "base/thread.h"
#include "host/procfs.h"

enum { MLT_MAX_HUNG_CALLS = 16 };

struct mlt_guard;

/* `data` is a copy, and must not point to memory of the caller's. */
typedef int mlt_guarded_call(const struct mlt_procfs *proc, void *data);

/* Returns NULL if memory ran out. */
struct mlt_guard *mlt_guard_create(const struct mlt_procfs *proc);
/* Never waits for a call that hangs. Accepts NULL. */
void mlt_guard_destroy(struct mlt_guard *guard);

/* Returns the call's result, with `data` as it left it. After a second it
 * returns -ETIMEDOUT instead, and so it does at once for this `key` until that
 * call ends. Returns -EMFILE while too many calls hang. */
int mlt_guard_run(struct mlt_guard *guard, uint64_t key, mlt_guarded_call *call,
                  void *data, size_t size);
bool mlt_guard_is_hung(struct mlt_guard *guard, uint64_t key);

/* Undoes the file system user that a thread inherits from its creator. */
void mlt_thread_take_own_rights(void);
#endif
