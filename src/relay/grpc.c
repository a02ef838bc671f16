#include "relay/grpc.h"

#include "base/containers.h"

#include <curl/curl.h>
#include <stdio.h>

enum {
  PREFIX_BYTES = 5, /* "compressed" flag, then a big-endian 32-bit length */
  MAX_REPLY_BYTES = 1 << 20, /* headers and trailers included */
  WINDOW_BYTES = 65535,      /* what HTTP/2 lets us send before any answer */
  POLL_MS = 25,
  MAX_RESETS = 8,
};

#define LETTERS_AND_DIGITS                                                     \
  "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"

/* By gRPC status. A refusal of our identity is about the sink's settings and
 * not about the message, which can wait until they are mended. */
static const struct {
  const char *name;
  enum mlt_grpc_outcome outcome;
} statuses[] = {
    {"ok", MLT_GRPC_OK},
    {"cancelled", MLT_GRPC_UNAVAILABLE},
    {"unknown error", MLT_GRPC_FAILED},
    {"invalid argument", MLT_GRPC_REJECTED},
    {"deadline exceeded", MLT_GRPC_UNAVAILABLE},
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
enum { NO_STATUS = -1, STATUS_OK = 0, STATUS_UNKNOWN = 2 };

struct call {
  const struct mlt_grpc_request *request;
  size_t sent_bytes, reply_bytes;
  long http_status;
  int status;
  char message[512]; /* grpc-message, still percent-encoded */
  char error[CURL_ERROR_SIZE];
};

static bool uses_tls(const struct mlt_grpc_peer *peer) {
  return mlt_str_starts(mlt_str(peer->address), "grpcs://");
}

static const char *host_and_port(const struct mlt_grpc_peer *peer) {
  if (uses_tls(peer))
    return peer->address + strlen("grpcs://");
  if (mlt_str_starts(mlt_str(peer->address), "grpc://"))
    return peer->address + strlen("grpc://");
  return peer->address;
}

/* Stricter than a URL, which could also carry a user, a path or a query. */
static bool is_host_and_port(const char *text) {
  bool ipv6 = *text == '[';
  text += ipv6;
  size_t len = strspn(text, ipv6 ? "0123456789ABCDEFabcdef:."
                                 : LETTERS_AND_DIGITS "._-");
  struct mlt_str rest = mlt_str(text + len);
  if (len == 0 || len > 255 || !mlt_str_starts(rest, ipv6 ? "]:" : ":"))
    return false;
  rest = mlt_str_from(rest, ipv6 ? 2 : 1);
  int64_t port = mlt_str_digits(&rest);
  return rest.len == 0 && port >= 1 && port <= 65535;
}

const char *mlt_grpc_check(const struct mlt_grpc_peer *peer) {
  if (!peer->address || !is_host_and_port(host_and_port(peer)))
    return "Address must be host:port, grpc://host:port or grpcs://host:port";
  if (!peer->client_cert != !peer->client_key)
    return "ClientCert and ClientKey must be given together";
  if ((peer->ca_cert || peer->client_cert) && !uses_tls(peer))
    return "CACert, ClientCert and ClientKey need a grpcs:// Address";
  if (!(peer->timeout_s >= 0.001 && peer->timeout_s <= MLT_GRPC_MAX_TIMEOUT_S))
    return "Timeout must be from 0.001 to 86400 seconds";
  return NULL;
}

static long timeout_ms(const struct mlt_grpc_peer *peer) {
  return (long)(peer->timeout_s * 1000 + 0.5);
}

/* Unpadded, as gRPC prefers it. */
static void write_base64(char *out, const char *text) {
  static const char digits[] = LETTERS_AND_DIGITS "+/";
  unsigned bits = 0, count = 0;
  for (; *text; text++) {
    bits = (bits & 0xFF) << 8 | (uint8_t)*text;
    for (count += 8; count >= 6; count -= 6)
      *out++ = digits[bits >> (count - 6) & 0x3F];
  }
  if (count)
    *out++ = digits[bits << (6 - count) & 0x3F];
  *out = '\0';
}

static bool add_header(struct curl_slist **headers, const char *key,
                       const char *value) {
  size_t size = 4 * strlen(value) + 8;
  char *line = malloc(strlen(key) + strlen(": ") + size);
  if (!line)
    return false;
  char *rest = stpcpy(stpcpy(line, key), ": ");
  if (mlt_str_ends(mlt_str(key), "-bin"))
    write_base64(rest, value);
  else
    mlt_text_printable(rest, size, mlt_str(value));
  struct curl_slist *longer = curl_slist_append(*headers, line);
  free(line);
  if (longer)
    *headers = longer;
  return longer != NULL;
}

static bool add_headers(struct curl_slist **headers,
                        const struct mlt_grpc_peer *peer,
                        const struct mlt_grpc_request *request) {
  char timeout[24];
  snprintf(timeout, sizeof timeout, "%ldm", timeout_ms(peer));
  /* Servers fail a call that lacks "te". An empty value removes a header that
   * libcurl would add. */
  bool added = add_header(headers, "content-type", "application/grpc") &&
               add_header(headers, "te", "trailers") &&
               add_header(headers, "grpc-timeout", timeout) &&
               add_header(headers, "user-agent", "collectd-mltrain") &&
               add_header(headers, "accept", "") &&
               add_header(headers, "expect", "");
  for (size_t i = 0; added && i < request->metadata_count; i++) {
    struct mlt_grpc_metadata item = request->metadata[i];
    added = !*item.value || add_header(headers, item.key, item.value);
  }
  return added;
}

static size_t give_body(char *out, size_t size, size_t count, void *context) {
  struct call *call = context;
  size_t len = call->request->message_len, room = size * count, used = 0;
  const uint8_t prefix[PREFIX_BYTES] = {0, (uint8_t)(len >> 24),
                                        (uint8_t)(len >> 16),
                                        (uint8_t)(len >> 8), (uint8_t)len};
  while (call->sent_bytes < PREFIX_BYTES && used < room)
    out[used++] = (char)prefix[call->sent_bytes++];
  if (used == room)
    return used;
  size_t at = call->sent_bytes - PREFIX_BYTES;
  size_t more = MLT_MIN(len - at, room - used);
  memcpy(out + used, call->request->message + at, more);
  call->sent_bytes += more;
  return used + more;
}

static size_t take_body(char *data, size_t size, size_t count, void *context) {
  (void)data;
  struct call *call = context;
  call->reply_bytes += size * count;
  return call->reply_bytes > MAX_REPLY_BYTES ? 0 : size * count;
}

static bool header_value(struct mlt_str line, const char *name,
                         struct mlt_str *value) {
  if (!mlt_str_starts(line, name))
    return false;
  *value = mlt_str_trim(mlt_str_from(line, strlen(name)));
  return true;
}

/* The status is a trailer, or a header when the reply has no message. */
static size_t take_header(char *data, size_t size, size_t count,
                          void *context) {
  struct call *call = context;
  struct mlt_str line = {data, size * count}, value;
  if (header_value(line, "grpc-status:", &value)) {
    int64_t status = mlt_str_digits(&value);
    bool known = !value.len && (uint64_t)status < MLT_LEN(statuses);
    call->status = known ? (int)status : STATUS_UNKNOWN;
  } else if (header_value(line, "grpc-message:", &value)) {
    mlt_str_copy(call->message, sizeof call->message, value);
  }
  return take_body(data, size, count, context);
}

static CURLcode configure(CURL *easy, const struct mlt_grpc_peer *peer,
                          const char *url, struct curl_slist *headers,
                          struct call *call) {
  CURLcode code = CURLE_OK;
#define SET(option, value)                                                     \
  (code = code ? code : curl_easy_setopt(easy, CURLOPT_##option, value))
  SET(ERRORBUFFER, call->error);
  SET(URL, url);
  SET(PROXY, ""); /* or http_proxy would be obeyed, even for loopback */
  SET(NOSIGNAL, 1L);
  SET(TIMEOUT_MS, timeout_ms(peer));
  /* Or cleaning up would wait for a resolver thread that hangs. */
  SET(QUICK_EXIT, 1L);
  /* libcurl 7.88 fails every call after the first on a cleartext connection.
   * With TLS, connecting anew is what picks up a renewed certificate. */
  SET(FORBID_REUSE, 1L);
  SET(HTTP_VERSION,
      (long)(uses_tls(peer) ? CURL_HTTP_VERSION_2TLS
                            : CURL_HTTP_VERSION_2_PRIOR_KNOWLEDGE));
  SET(HTTPHEADER, headers);
  SET(POST, 1L);
  SET(POSTFIELDSIZE_LARGE,
      (curl_off_t)(PREFIX_BYTES + call->request->message_len));
  SET(READFUNCTION, give_body);
  SET(READDATA, call);
  SET(WRITEFUNCTION, take_body);
  SET(WRITEDATA, call);
  SET(HEADERFUNCTION, take_header);
  SET(HEADERDATA, call);
  if (peer->ca_cert) {
    SET(CAINFO, peer->ca_cert);
    SET(CAPATH, (char *)NULL);
  }
  if (peer->client_cert) {
    SET(SSLCERT, peer->client_cert);
    SET(SSLKEY, peer->client_key);
    SET(KEYPASSWD, ""); /* or OpenSSL would prompt for an encrypted key */
  }
#undef SET
  return code;
}

/* curl_easy_perform would look for a cancellation only once a second. */
static CURLcode transfer(CURL *easy, const atomic_bool *cancel) {
  CURLM *multi = curl_multi_init();
  if (!multi)
    return CURLE_OUT_OF_MEMORY;
  CURLMcode code = curl_multi_add_handle(multi, easy);
  int running = 1, left;
  while (!code && running && !atomic_load(cancel)) {
    code = curl_multi_perform(multi, &running);
    if (!code && running)
      code = curl_multi_poll(multi, NULL, 0, POLL_MS, NULL);
  }
  const CURLMsg *done = curl_multi_info_read(multi, &left);
  CURLcode result = done   ? done->data.result
                    : code ? CURLE_OUT_OF_MEMORY
                           : CURLE_ABORTED_BY_CALLBACK;
  curl_multi_remove_handle(multi, easy);
  curl_multi_cleanup(multi);
  return result;
}

static enum mlt_grpc_outcome status_outcome(int status, const char *message) {
  enum mlt_grpc_outcome outcome = statuses[status].outcome;
  /* "Resource exhausted" also comes from a server that is merely busy, and
   * Rust's servers refuse a size as "out of range". */
  if (outcome == MLT_GRPC_TOO_LARGE &&
      (strcasestr(message, "concurren") || strcasestr(message, "quota") ||
       strcasestr(message, "rate limit")))
    return MLT_GRPC_UNAVAILABLE;
  if (outcome == MLT_GRPC_REJECTED && strcasestr(message, "too large"))
    return MLT_GRPC_TOO_LARGE;
  return outcome;
}

/* A server that answers before it has read the request, as it does for an
 * unknown method, then resets the stream. If libcurl is still sending, it
 * reports the reset alone: always with a long request, by chance with others.
 */
static bool lost_status(const struct call *call, CURLcode code) {
  return code == CURLE_HTTP2_STREAM && call->status == NO_STATUS;
}

static struct mlt_grpc_result judge(const struct call *call, CURLcode code) {
  struct mlt_grpc_result result = {.outcome = MLT_GRPC_UNAVAILABLE};
  char reason[sizeof call->message + 32] = "";
  if (call->status > STATUS_OK) {
    char *decoded = curl_easy_unescape(NULL, call->message, 0, NULL);
    const char *message = decoded ? decoded : call->message;
    result.outcome = status_outcome(call->status, message);
    result.kind = (uint8_t)(UINT8_MAX - call->status);
    snprintf(reason, sizeof reason, "%s%s%s", statuses[call->status].name,
             *message ? ": " : "", message);
    curl_free(decoded);
  } else if (call->http_status != 0 && call->http_status != 200) {
    if (call->http_status == 413)
      result.outcome = MLT_GRPC_TOO_LARGE;
    snprintf(reason, sizeof reason, "HTTP status %ld", call->http_status);
  } else if (call->reply_bytes > MAX_REPLY_BYTES) {
    result.outcome = MLT_GRPC_FAILED;
    result.kind = (uint8_t)code;
    strcpy(reason, "the reply is over 1 MiB");
  } else if (code != CURLE_OK) {
    /* A shorter request has a better chance to see the status. */
    if (lost_status(call, code) && call->request->message_len > WINDOW_BYTES)
      result.outcome = MLT_GRPC_TOO_LARGE;
    result.kind = (uint8_t)code;
    snprintf(reason, sizeof reason, "%s",
             *call->error ? call->error : curl_easy_strerror(code));
  } else if (call->status == NO_STATUS) {
    strcpy(reason, "the reply has no gRPC status");
  } else {
    result.outcome = MLT_GRPC_OK;
  }
  mlt_text_printable(result.reason, sizeof result.reason, mlt_str(reason));
  return result;
}

static CURLcode attempt(const struct mlt_grpc_peer *peer,
                        const struct mlt_grpc_request *request,
                        struct call *call) {
  char url[512];
  snprintf(url, sizeof url, "%s://%s%s", uses_tls(peer) ? "https" : "http",
           host_and_port(peer), request->method);
  *call = (struct call){.request = request, .status = NO_STATUS};
  struct curl_slist *headers = NULL;
  CURL *easy = curl_easy_init();
  CURLcode code = easy && add_headers(&headers, peer, request)
                      ? configure(easy, peer, url, headers, call)
                      : CURLE_OUT_OF_MEMORY;
  if (code == CURLE_OK) {
    code = transfer(easy, request->cancel);
    curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &call->http_status);
  }
  curl_easy_cleanup(easy);
  curl_slist_free_all(headers);
  return code;
}

struct mlt_grpc_result mlt_grpc_call(const struct mlt_grpc_peer *peer,
                                     const struct mlt_grpc_request *request) {
  struct call call;
  CURLcode code = attempt(peer, request, &call);
  for (int resets = 1; resets < MAX_RESETS && lost_status(&call, code) &&
                       request->message_len <= WINDOW_BYTES;
       resets++)
    code = attempt(peer, request, &call);
  return judge(&call, code);
}
