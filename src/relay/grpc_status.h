/* gRPC's status codes: how one is derived when a reply has none, and what each
 * asks of a caller. No I/O, no state. */
#ifndef MLT_GRPC_STATUS_H
#define MLT_GRPC_STATUS_H
#include "relay/grpc.h"

/* In the order of their numbers on the wire. */
enum mlt_grpc_status {
  MLT_GRPC_STATUS_OK,
  MLT_GRPC_STATUS_CANCELLED,
  MLT_GRPC_STATUS_UNKNOWN,
  MLT_GRPC_STATUS_INVALID_ARGUMENT,
  MLT_GRPC_STATUS_DEADLINE_EXCEEDED,
  MLT_GRPC_STATUS_NOT_FOUND,
  MLT_GRPC_STATUS_ALREADY_EXISTS,
  MLT_GRPC_STATUS_PERMISSION_DENIED,
  MLT_GRPC_STATUS_RESOURCE_EXHAUSTED,
  MLT_GRPC_STATUS_FAILED_PRECONDITION,
  MLT_GRPC_STATUS_ABORTED,
  MLT_GRPC_STATUS_OUT_OF_RANGE,
  MLT_GRPC_STATUS_UNIMPLEMENTED,
  MLT_GRPC_STATUS_INTERNAL,
  MLT_GRPC_STATUS_UNAVAILABLE,
  MLT_GRPC_STATUS_DATA_LOSS,
  MLT_GRPC_STATUS_UNAUTHENTICATED,
  MLT_GRPC_STATUSES
};

/* These two follow gRPC's "HTTP to gRPC Status Code Mapping", and the table of
 * RST_STREAM codes in its "gRPC over HTTP2". */
enum mlt_grpc_status mlt_grpc_status_of_http(long http_status);
enum mlt_grpc_status mlt_grpc_status_of_reset(int64_t error_code);

const char *mlt_grpc_status_name(enum mlt_grpc_status status);

/* `message` is the peer's own text, decoded. */
enum mlt_grpc_outcome mlt_grpc_status_outcome(enum mlt_grpc_status status,
                                              const char *message);
#endif
