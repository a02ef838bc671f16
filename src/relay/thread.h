/* The thread that talks to one server, and its lines in the log. */
#ifndef MLT_RELAY_THREAD_H
#define MLT_RELAY_THREAD_H
#include "base/text.h"
#include "base/wait.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>

/* The thread blocks every signal. The daemon's are not for it, and a peer that
 * hangs up must not raise SIGPIPE. False if it could not be started. */
static inline bool mlt_relay_thread_start(pthread_t *thread, const char *name,
                                          void *(*run)(void *), void *context) {
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  int status = pthread_create(thread, NULL, run, context);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  if (status != 0)
    return false;
  pthread_setname_np(*thread, name);
  return true;
}

/* Writes `KIND "NAME": ` and then the formatted text. */
enum { MLT_RELAY_LINE_SIZE = 768 };
static inline void mlt_relay_line(char line[MLT_RELAY_LINE_SIZE],
                                  const char *kind, const char *name,
                                  const char *format, va_list arguments) {
  char shown[128];
  int used = snprintf(line, MLT_RELAY_LINE_SIZE, "%s \"%s\": ", kind,
                      mlt_text_printable(shown, sizeof shown, mlt_str(name)));
  vsnprintf(line + used, MLT_RELAY_LINE_SIZE - (size_t)used, format, arguments);
}
#endif
