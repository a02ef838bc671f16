#include "relay/grpc_status.h"

/* A refusal of our identity is about the sink's settings and not about the
 * message, which can wait until they are mended. */
static const struct {
  const char *name;
  enum mlt_grpc_outcome outcome;
} statuses[MLT_GRPC_STATUSES] = {
    {"ok", MLT_GRPC_OK},
    {"cancelled", MLT_GRPC_UNANSWERED},
    {"unknown error", MLT_GRPC_FAILED},
    {"invalid argument", MLT_GRPC_REJECTED},
    {"deadline exceeded", MLT_GRPC_UNANSWERED},
    {"not found", MLT_GRPC_REJECTED},
    {"already exists", MLT_GRPC_REJECTED},
    {"permission denied", MLT_GRPC_UNAVAILABLE},
    {"resource exhausted", MLT_GRPC_TOO_LARGE},
    {"failed precondition", MLT_GRPC_REJECTED},
    {"aborted", MLT_GRPC_FAILED},
    {"out of range", MLT_GRPC_REJECTED},
    {"unimplemented", MLT_GRPC_UNIMPLEMENTED},
    {"internal error", MLT_GRPC_FAILED},
    {"unavailable", MLT_GRPC_UNAVAILABLE},
    {"data loss", MLT_GRPC_FAILED},
    {"unauthenticated", MLT_GRPC_UNAVAILABLE},
};

enum mlt_grpc_status mlt_grpc_status_of_http(long http_status) {
  switch (http_status) {
  case 400:
    return MLT_GRPC_STATUS_INTERNAL;
  case 401:
    return MLT_GRPC_STATUS_UNAUTHENTICATED;
  case 403:
    return MLT_GRPC_STATUS_PERMISSION_DENIED;
  case 404:
    return MLT_GRPC_STATUS_UNIMPLEMENTED;
  case 429:
  case 502:
  case 503:
  case 504:
    return MLT_GRPC_STATUS_UNAVAILABLE;
  default:
    return MLT_GRPC_STATUS_UNKNOWN;
  }
}

enum mlt_grpc_status mlt_grpc_status_of_reset(int64_t error_code) {
  enum {
    REFUSED_STREAM = 7,
    CANCEL = 8,
    ENHANCE_YOUR_CALM = 11,
    INADEQUATE_SECURITY = 12,
  };
  switch (error_code) {
  case REFUSED_STREAM:
    return MLT_GRPC_STATUS_UNAVAILABLE;
  case CANCEL:
    return MLT_GRPC_STATUS_CANCELLED;
  case ENHANCE_YOUR_CALM:
    return MLT_GRPC_STATUS_RESOURCE_EXHAUSTED;
  case INADEQUATE_SECURITY:
    return MLT_GRPC_STATUS_PERMISSION_DENIED;
  default:
    return MLT_GRPC_STATUS_INTERNAL;
  }
}

const char *mlt_grpc_status_name(enum mlt_grpc_status status) {
  return statuses[status].name;
}

enum mlt_grpc_outcome mlt_grpc_status_outcome(enum mlt_grpc_status status,
                                              const char *message) {
  enum mlt_grpc_outcome outcome = statuses[status].outcome;
  /* "Resource exhausted" also comes from a server that is merely busy, and
   * Rust's servers refuse a size as "out of range". */
  if (outcome == MLT_GRPC_TOO_LARGE &&
      (strcasestr(message, "concurren") || strcasestr(message, "quota") ||
       strcasestr(message, "rate limit") || strcasestr(message, "calm")))
    return MLT_GRPC_UNAVAILABLE;
  if (outcome == MLT_GRPC_REJECTED && strcasestr(message, "too large"))
    return MLT_GRPC_TOO_LARGE;
  return outcome;
}
