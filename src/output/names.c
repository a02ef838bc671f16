#include "output/names.h"

#include "reader/registry.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

enum { MAX_LEN = MLT_NAME_SIZE - 1, HASH_LEN = 11, READABLE_SIZE = 1024 };

static bool is_word(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') ||
         (c >= '0' && c <= '9') || c == '-';
}

/* No two of "_" and "/" meet in such text, so its name can be read back and
 * never holds the "___" that marks a hash. Returns 0 for any other text. */
static size_t spell(char *out, size_t room, struct mlt_str text) {
  size_t len = 0;
  for (size_t i = 0; i < text.len; i++) {
    char c = text.at[i];
    bool is_joint = c == '_' || c == '/';
    if (!(is_joint ? i == 0 || is_word(text.at[i - 1]) : is_word(c)) ||
        len + 1 + (c == '/') > room)
      return 0;
    if (c == '/')
      out[len++] = c = '_';
    out[len++] = c;
  }
  return len;
}

/* Words joined by "_", or by "__" where there was a slash. */
static size_t make_readable(char *out, struct mlt_str text) {
  size_t len = 0, gap = 0;
  for (size_t i = 0; i < text.len; i++) {
    if (i == READABLE_SIZE / 8 && text.len > READABLE_SIZE / 2) {
      i = text.len - READABLE_SIZE / 4; /* the middle is cut in any case */
      gap = 1;
    }
    if (!is_word(text.at[i])) {
      gap = MLT_MAX(gap, text.at[i] == '/' ? 2u : 1u);
      continue;
    }
    for (gap = len ? gap : 0; gap; gap--)
      out[len++] = '_';
    out[len++] = text.at[i];
  }
  out[len] = '\0';
  return len;
}

/* What can be read of `text`, and then the hash of `identity`. */
static size_t abridge(char *out, size_t room, struct mlt_str text,
                      struct mlt_str identity) {
  char readable[READABLE_SIZE + 1];
  size_t len = make_readable(readable, text);
  room -= HASH_LEN;
  /* A trial's parameters and date say less than its id. */
  size_t id_end = len > room ? mlt_run_id_end(readable) : 0;
  len = id_end ? id_end : len;
  size_t head = len <= room ? len : (room - 1) / 2;
  size_t tail = len <= room ? 0 : room - 1 - head;
  memcpy(out, readable, head);
  if (tail) {
    out[head++] = '-';
    memcpy(out + head, readable + len - tail, tail);
  }
  uint64_t hash = mlt_hash(MLT_HASH_START, identity.at, identity.len);
  snprintf(out + head + tail, HASH_LEN + 1, "___%08" PRIx32,
           (uint32_t)(hash ^ hash >> 32));
  return head + tail + HASH_LEN;
}

char *mlt_name_between(char out[MLT_NAME_SIZE], const char *prefix,
                       struct mlt_str text, size_t reserved,
                       const char *suffix) {
  char *name = stpcpy(out, prefix);
  size_t room = MAX_LEN - (size_t)(name - out) - reserved;
  size_t len = spell(name, room, text);
  name += len ? len : abridge(name, room, text, text);
  mlt_str_copy(name, reserved + 1, mlt_str(suffix));
  return out;
}

static bool is_under(struct mlt_str text, const char *instance) {
  size_t len = strlen(instance);
  return mlt_str_starts(text, instance) &&
         (text.len == len || text.at[len] == '/');
}

/* True if another run could have a better claim to this text. */
static bool is_contested(const struct mlt_config *config, const char *path,
                         struct mlt_str text) {
  if (!config->instance && mlt_str_is(mlt_config_base_name(config), path))
    return true;
  size_t own_len = config->instance ? strlen(config->instance) : 0;
  for (size_t i = 0; i < config->other_instances.len; i++) {
    const char *other = config->other_instances.at[i];
    if (strlen(other) > own_len && is_under(text, other))
      return true;
  }
  return false;
}

/* A template may give two paths the same text, and no collector knows all the
 * paths. So the name always ends in the hash of the run's own `identity`. */
static bool name_by_rule(char out[MLT_NAME_SIZE],
                         const struct mlt_config *config, const char *path,
                         struct mlt_str identity) {
  char filled[READABLE_SIZE], text[2 * READABLE_SIZE];
  if (!*path ||
      !mlt_name_rules_apply(&config->name_rules, path, filled, sizeof filled))
    return false;
  snprintf(text, sizeof text, "%.*s/%s", MAX_LEN,
           config->instance ? config->instance : "", filled);
  abridge(out, MAX_LEN, mlt_str(text), identity);
  return true;
}

void mlt_run_name(char out[MLT_NAME_SIZE], const struct mlt_config *config,
                  const char *path) {
  /* No path holds "./", so a text that begins with it is nobody else's. */
  char marked[2 * PATH_MAX];
  struct mlt_str first = config->instance ? mlt_str(config->instance)
                         : *path          ? mlt_str("")
                                          : mlt_config_base_name(config);
  char *at = mempcpy(stpcpy(marked, *path ? "./" : ".."), first.at,
                     MLT_MIN(first.len, (size_t)PATH_MAX - 4));
  stpcpy(stpcpy(at, first.len && *path ? "/" : ""), path);
  struct mlt_str text = mlt_str(marked + 2);
  if (is_contested(config, path, text))
    text = mlt_str(marked);
  if (!name_by_rule(out, config, path, text))
    mlt_name(out, text);
}

void mlt_directory_name(char out[MLT_NAME_SIZE],
                        const struct mlt_config *config) {
  mlt_run_name(out, config, "");
}
