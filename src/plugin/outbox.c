#include "plugin/outbox.h"

#include <math.h>

enum { MAX_TRACEBACKS = 4096, KEPT_GAUGES = 1024 };

/* The job may be gone before it is sent, so its names are copies. */
struct mlt_waiting_gauge {
  const char *plugin, *type; /* constants */
  char instance[MLT_NAME_SIZE], type_instance[MLT_NAME_SIZE];
  double value, interval_s;
};

struct mlt_waiting_traceback {
  struct mlt_waiting_traceback *prev, *next;
  struct mlt_traceback *traceback;
  char job[MLT_NAME_SIZE];
};

bool mlt_outbox_add_gauge(struct mlt_outbox *outbox,
                          const struct mlt_gauge *gauge, double interval_s) {
  if (!MLT_RESERVE(outbox->gauges, 1))
    return false;
  struct mlt_waiting_gauge *waiting = &outbox->gauges.at[outbox->gauges.len++];
  waiting->plugin = gauge->plugin;
  waiting->type = gauge->type;
  waiting->value = gauge->value;
  waiting->interval_s = interval_s;
  mlt_str_copy(waiting->instance, MLT_NAME_SIZE, mlt_str(gauge->instance));
  mlt_str_copy(waiting->type_instance, MLT_NAME_SIZE,
               mlt_str(gauge->type_instance));
  return true;
}

bool mlt_outbox_add_traceback(struct mlt_outbox *outbox, const char *job,
                              struct mlt_traceback *traceback) {
  if (outbox->traceback_count == MAX_TRACEBACKS)
    return false;
  struct mlt_waiting_traceback *waiting = malloc(sizeof *waiting);
  if (!waiting)
    return false;
  waiting->traceback = mlt_traceback_hold(traceback);
  mlt_str_copy(waiting->job, MLT_NAME_SIZE, mlt_str(job));
  DL_APPEND(outbox->tracebacks, waiting);
  outbox->traceback_count++;
  return true;
}

static void drop_first_traceback(struct mlt_outbox *outbox) {
  struct mlt_waiting_traceback *waiting = outbox->tracebacks;
  DL_DELETE(outbox->tracebacks, waiting);
  outbox->traceback_count--;
  mlt_traceback_release(waiting->traceback);
  free(waiting);
}

void mlt_outbox_send(struct mlt_outbox *outbox, struct mlt_pacer *pacer,
                     struct mlt_sinks *sinks, struct mlt_sender *sender) {
  while (outbox->tracebacks) {
    if (!mlt_sinks_announce(sinks, sender, outbox->tracebacks->job,
                            outbox->tracebacks->traceback))
      return;
    drop_first_traceback(outbox);
  }
  for (; outbox->sent < outbox->gauges.len; outbox->sent++) {
    const struct mlt_waiting_gauge *waiting = &outbox->gauges.at[outbox->sent];
    struct mlt_gauge gauge = {waiting->plugin, waiting->instance,
                              waiting->type,   waiting->type_instance,
                              waiting->value,  NAN};
    if (!mlt_pacer_send_for(pacer, sender, &gauge, waiting->interval_s))
      return;
  }
  outbox->sent = outbox->gauges.len = 0;
  if (outbox->gauges.capacity > KEPT_GAUGES)
    mlt_outbox_clear(outbox);
}

void mlt_outbox_clear(struct mlt_outbox *outbox) {
  while (outbox->tracebacks)
    drop_first_traceback(outbox);
  free(outbox->gauges.at);
  *outbox = (struct mlt_outbox){0};
}
