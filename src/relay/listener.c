#include "relay/listener.h"

#include "base/containers.h"
#include "relay/message.h"

#include <errno.h>

/* Together, and in base64, well within gRPC's usual 8 KiB of metadata. */
enum { MAX_EXCEPTION_BYTES = 2048, MAX_NAME_BYTES = 256 };

/* CallTraceback has no field for the run, the cause, the exception or the op
 * at fault, so they travel as metadata, which other servers ignore. */
static struct mlt_grpc_result call(const struct mlt_sink_config *config,
                                   const struct mlt_traceback *traceback,
                                   size_t part,
                                   const struct mlt_message *message,
                                   const atomic_bool *cancel) {
  char run[MLT_MESSAGE_TEXT_SIZE(MAX_NAME_BYTES)], op[2 * sizeof run];
  char exception[MLT_MESSAGE_TEXT_SIZE(MAX_EXCEPTION_BYTES)];
  mlt_message_text(run, traceback->run, MAX_NAME_BYTES);
  mlt_message_text(exception, traceback->exception, MAX_EXCEPTION_BYTES);
  mlt_message_text(op, traceback->op_type, MAX_NAME_BYTES);
  if (*traceback->op_name)
    mlt_message_text(stpcpy(op + strlen(op), " "), traceback->op_name,
                     MAX_NAME_BYTES);
  const struct mlt_grpc_metadata metadata[] = {
      {"mltrain-run", run},
      {"mltrain-cause", mlt_cause_name(traceback->cause)},
      {"mltrain-exception-bin", exception},
      {"mltrain-op-bin", op},
  };
  struct mlt_grpc_request request = {
      .method = part == 0 ? "/tensorflow.EventListener/SendTracebacks"
                          : "/tensorflow.EventListener/SendSourceFiles",
      .metadata = metadata,
      .metadata_count = MLT_LEN(metadata),
      .message = message->bytes,
      .message_len = message->len,
      .cancel = cancel,
  };
  struct mlt_grpc_peer peer = mlt_listener_peer(config);
  return mlt_grpc_call(&peer, &request);
}

/* The limit is not remembered: the sink may be restarted with another. */
struct mlt_grpc_result mlt_listener_send(const struct mlt_sink_config *config,
                                         const struct mlt_traceback *traceback,
                                         size_t part, const atomic_bool *cancel,
                                         struct mlt_listener_sent *sent) {
  struct mlt_message_options options = {MLT_MESSAGE_WHOLE, config->send_source,
                                        cancel};
  *sent = (struct mlt_listener_sent){.refusal.reason =
                                         "a graph is too large to send",
                                     .refused_bytes = SIZE_MAX};
  while (options.max_bytes) {
    struct mlt_message message;
    int status =
        part == 0 ? mlt_message_call(traceback, options, &message)
                  : mlt_message_source(traceback, part - 1, options, &message);
    if (status == -EMSGSIZE)
      break;
    if (status != 0)
      return (struct mlt_grpc_result){.outcome = MLT_GRPC_UNREACHABLE,
                                      .reason = "out of memory"};
    struct mlt_grpc_result result =
        call(config, traceback, part, &message, cancel);
    free(message.bytes);
    sent->bytes = message.len;
    sent->is_trimmed = message.trimmed;
    if (result.outcome != MLT_GRPC_TOO_LARGE)
      return result;
    sent->refusal = result;
    sent->refused_bytes = message.len;
    options.max_bytes = mlt_message_next_limit(message.len);
  }
  struct mlt_grpc_result failure = sent->refusal;
  failure.outcome = MLT_GRPC_FAILED; /* perhaps it was never about the size */
  return failure;
}
