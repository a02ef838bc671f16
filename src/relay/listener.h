/* Sends one part of a traceback to a tensorflow.EventListener. No state. */
#ifndef MLT_LISTENER_H
#define MLT_LISTENER_H
#include "relay/grpc.h"
#include "relay/sink.h"

static inline struct mlt_grpc_peer
mlt_listener_peer(const struct mlt_sink_config *config) {
  return (struct mlt_grpc_peer){config->address, config->ca_cert,
                                config->client_cert, config->client_key,
                                config->timeout_s};
}

/* The message that the listener accepted. */
struct mlt_listener_sent {
  size_t bytes;
  bool is_trimmed;
  /* Why it is trimmed, and the size that was last refused, or SIZE_MAX. */
  struct mlt_grpc_result refusal;
  size_t refused_bytes;
};

/* Part 0 is the stacks, and part 1 + i is source file i. The message is sent
 * again, smaller, each time that its size is refused, so the outcome is never
 * MLT_GRPC_TOO_LARGE. `sent` is valid if the outcome is MLT_GRPC_OK. */
struct mlt_grpc_result mlt_listener_send(const struct mlt_sink_config *config,
                                         const struct mlt_traceback *traceback,
                                         size_t part, const atomic_bool *cancel,
                                         struct mlt_listener_sent *sent);
#endif
