/* Our own threads. They block every signal: the daemon's are not for them, and
 * a peer that hangs up must not raise SIGPIPE. Deadlines are monotonic. */
#ifndef MLT_THREAD_H
#define MLT_THREAD_H
#include "base/wait.h"

#include <stdatomic.h>

/* Returns 0 or a negative errno. */
int mlt_thread_start(pthread_t *thread, void *(*run)(void *), void *argument);

/* A thread that waits for work until it is asked to stop. Its owner uses `lock`
 * and `changed` for the work too, from the start until the stop. */
struct mlt_background {
  pthread_mutex_t lock;
  pthread_cond_t changed;
  atomic_bool must_stop; /* finish what is worth finishing, and return */
  atomic_bool cancel;    /* the deadline has passed: return at once */

  /* For thread.c. */
  pthread_t id;
  void (*run)(void *context);
  void *context;
  bool has_ended;
};

/* `name` has up to 15 bytes. Returns 0, or a negative errno with nothing to
 * stop. */
int mlt_background_start(struct mlt_background *thread, const char *name,
                         void (*run)(void *context), void *context);

/* On the thread, under the lock. Waits this long, or until it must stop. */
void mlt_background_pause(struct mlt_background *thread, double seconds);

/* For a thread that may hang in a call to the disk. False if it has not ended
 * by the deadline: it is then left behind, and so must be all that it points
 * to. */
bool mlt_background_stop_or_leave(struct mlt_background *thread,
                                  double deadline);
/* For a thread that heeds `cancel`. It has ended when this returns. */
void mlt_background_stop_or_cancel(struct mlt_background *thread,
                                   double deadline);
#endif
