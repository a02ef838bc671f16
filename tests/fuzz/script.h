/* An input as a script of changes to files. It begins with bytes of settings.
 * Then each step is "\n@@", a letter, an argument, "\n" and a body. Steps are
 * found by their separator, so a mutation in one leaves the others intact. */
#ifndef MLT_TEST_SCRIPT_H
#define MLT_TEST_SCRIPT_H
#include "base/crc32c.h"
#include "watch.h"

#include <endian.h>
#include <sys/uio.h>
#include <unistd.h>

struct step {
  char letter;
  struct mlt_str argument, body;
};

static inline struct mlt_str take_until(struct mlt_str *rest, const char *end) {
  const char *found = memmem(rest->at, rest->len, end, strlen(end));
  struct mlt_str part = {rest->at,
                         found ? (size_t)(found - rest->at) : rest->len};
  *rest = mlt_str_from(*rest, part.len + (found ? strlen(end) : 0));
  return part;
}

/* The first byte of the settings, which it takes off the script. */
static inline uint8_t take_settings(struct mlt_str *script) {
  struct mlt_str settings = take_until(script, "\n@@");
  return settings.len ? (uint8_t)settings.at[0] : 0;
}

static inline bool take_step(struct mlt_str *script, struct step *step) {
  if (!script->len)
    return false;
  step->body = take_until(script, "\n@@");
  struct mlt_str head = take_until(&step->body, "\n");
  step->letter = head.len ? head.at[0] : '\0';
  step->argument = mlt_str_from(head, head.len > 0);
  return true;
}

/* The argument as a number up to `max`. */
static inline size_t number_in(struct step step, size_t max) {
  int64_t number = mlt_str_digits(&step.argument);
  return number < 0 ? 0 : MLT_MIN((size_t)number, max);
}

static inline void put(int fd, const void *data, size_t len) {
  REQUIRE(write(fd, data, len) == (ssize_t)len);
}

static inline uint32_t seal(const void *data, size_t len) {
  return htole32(mlt_crc32c_mask(mlt_crc32c(0, data, len)));
}

/* A TFRecord, since no mutation would hit upon its checksums. */
static inline void put_record(int fd, struct mlt_str payload) {
  uint64_t len = htole64(payload.len);
  uint32_t seals[] = {seal(&len, sizeof len), seal(payload.at, payload.len)};
  struct iovec parts[] = {{&len, 8},
                          {&seals[0], 4},
                          {(void *)payload.at, payload.len},
                          {&seals[1], 4}};
  REQUIRE(writev(fd, parts, MLT_LEN(parts)) == (ssize_t)payload.len + 16);
}
#endif
