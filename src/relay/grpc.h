/* One unary gRPC call over libcurl, on a connection of its own. The process
 * has called curl_global_init. No proxy is used and no redirect followed. */
#ifndef MLT_GRPC_H
#define MLT_GRPC_H
#include "base/text.h"

#include <stdatomic.h>

enum { MLT_GRPC_MAX_TIMEOUT_S = 86400 };

struct mlt_grpc_peer {
  const char *address; /* [grpc://|grpcs://]host:port */
  const char *ca_cert; /* replaces the system's authorities; or NULL */
  const char *client_cert, *client_key; /* or NULL */
  double timeout_s;
};

/* A key that ends in "-bin" takes any text; another, printable ASCII. An
 * empty value is not sent. */
struct mlt_grpc_metadata {
  const char *key, *value;
};

struct mlt_grpc_request {
  const char *method; /* "/package.Service/Method" */
  const struct mlt_grpc_metadata *metadata;
  size_t metadata_count;
  const uint8_t *message;
  size_t message_len;
  const atomic_bool *cancel; /* once set, the call ends within 50 ms */
};

enum mlt_grpc_outcome {
  MLT_GRPC_OK,
  MLT_GRPC_UNREACHABLE,   /* it was not sent: try it again later */
  MLT_GRPC_UNAVAILABLE,   /* the peer says to try it again later */
  MLT_GRPC_UNANSWERED,    /* the peer hung or hung up, perhaps because of it */
  MLT_GRPC_FAILED,        /* the peer broke on it, and may do so every time */
  MLT_GRPC_REJECTED,      /* the peer will never take it */
  MLT_GRPC_TOO_LARGE,     /* try a smaller one */
  MLT_GRPC_UNIMPLEMENTED, /* the peer lacks the method */
};

struct mlt_grpc_result {
  enum mlt_grpc_outcome outcome;
  uint8_t kind;     /* equal for failures with the same cause */
  char reason[256]; /* one printable line, unless the outcome is OK */
};

/* NULL if the settings can work, or else what is wrong with them. */
const char *mlt_grpc_check(const struct mlt_grpc_peer *peer);

/* `peer` has passed the check. The reply's message is discarded. */
struct mlt_grpc_result mlt_grpc_call(const struct mlt_grpc_peer *peer,
                                     const struct mlt_grpc_request *request);
#endif
