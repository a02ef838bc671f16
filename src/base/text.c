#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>

static bool is_space(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

struct mlt_str mlt_str_trim(struct mlt_str text) {
  while (text.len && is_space(text.at[0]))
    text = mlt_str_from(text, 1);
  while (text.len && is_space(text.at[text.len - 1]))
    text.len--;
  return text;
}

struct mlt_str mlt_str_base(struct mlt_str path) {
  const char *slash = path.len ? memrchr(path.at, '/', path.len) : NULL;
  return slash ? mlt_str_from(path, (size_t)(slash - path.at) + 1) : path;
}

struct mlt_str mlt_str_line(struct mlt_str *rest) {
  const char *end = memchr(rest->at, '\n', rest->len);
  struct mlt_str line = {rest->at, end ? (size_t)(end - rest->at) : rest->len};
  *rest = mlt_str_from(*rest, line.len + (end != NULL));
  if (mlt_str_ends(line, "\r"))
    line.len--;
  return line;
}

int64_t mlt_str_digits(struct mlt_str *rest) {
  uint64_t value = 0;
  size_t len = 0;
  for (; len < rest->len && rest->at[len] >= '0' && rest->at[len] <= '9'; len++)
    value = value * 10 + (uint64_t)(rest->at[len] - '0');
  *rest = mlt_str_from(*rest, len);
  return len == 0 || len > 18 ? -1 : (int64_t)value;
}

char *mlt_str_dup(struct mlt_str text) {
  char *copy = malloc(text.len + 1);
  if (copy)
    mlt_str_copy(copy, text.len + 1, text);
  return copy;
}

void mlt_str_copy(char *out, size_t size, struct mlt_str text) {
  size_t len = text.len < size ? text.len : size - 1;
  if (len)
    memcpy(out, text.at, len);
  out[len] = '\0';
}

uint64_t mlt_hash(uint64_t hash, const void *data, size_t len) {
  for (size_t i = 0; i < len; i++)
    hash = (hash ^ ((const uint8_t *)data)[i]) * UINT64_C(0x100000001b3);
  return hash;
}

/* Decodes the first character; returns its length, or 0 if it is invalid.
 * mbrtowc would follow the locale, which in collectd is not ours to set. */
static size_t decode(struct mlt_str text, uint32_t *code) {
  static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
  const uint8_t *at = (const uint8_t *)text.at;
  *code = at[0];
  if (at[0] < 0x80)
    return 1;
  size_t len = at[0] >= 0xF0 ? 4 : at[0] >= 0xE0 ? 3 : 2;
  if (at[0] < 0xC0 || at[0] > 0xF4 || len > text.len)
    return 0;
  *code &= 0x7Fu >> len;
  for (size_t i = 1; i < len; i++) {
    if ((at[i] & 0xC0) != 0x80)
      return 0;
    *code = *code << 6 | (at[i] & 0x3F);
  }
  bool surrogate = *code >= 0xD800 && *code <= 0xDFFF;
  return *code < least[len] || *code > 0x10FFFF || surrogate ? 0 : len;
}

size_t mlt_text_utf8(char *out, struct mlt_str text) {
  static const uint8_t replacement[] = {0xEF, 0xBF, 0xBD};
  size_t used = 0;
  while (text.len) {
    uint32_t code;
    size_t len = decode(text, &code);
    if (len)
      memcpy(out + used, text.at, len);
    else
      memcpy(out + used, replacement, sizeof replacement);
    used += len ? len : sizeof replacement;
    text = mlt_str_from(text, len ? len : 1);
  }
  return used;
}

/* C0 and C1 codes, line separators, and the marks that reorder text. */
static bool is_control(uint32_t code) {
  return code < 0x20 || (code >= 0x7F && code < 0xA0) ||
         (code >= 0x2028 && code <= 0x202E) ||
         (code >= 0x2066 && code <= 0x2069);
}

size_t mlt_text_until_control(struct mlt_str text, uint32_t *code,
                              size_t *code_len) {
  for (size_t at = 0; at < text.len; at += *code_len ? *code_len : 1) {
    *code_len = decode(mlt_str_from(text, at), code);
    if (*code_len && *code >= 0x20 && is_control(*code))
      return at;
  }
  return text.len;
}

char *mlt_text_printable(char *out, size_t size, struct mlt_str text) {
  size_t used = 0, cut = 0; /* cut: the last place where "..." would fit */
  while (text.len) {
    uint32_t code;
    size_t len = decode(text, &code);
    bool escape = len == 0 || is_control(code);
    if (used + sizeof "..." <= size)
      cut = used;
    if (used + (escape ? 4 : len) >= size) {
      memcpy(out + cut, "...", sizeof "...");
      return out;
    }
    if (escape)
      snprintf(out + used, 5, "\\x%02x", (uint8_t)text.at[0]);
    else
      memcpy(out + used, text.at, len);
    used += escape ? 4 : len;
    text = mlt_str_from(text, escape ? 1 : len);
  }
  out[used] = '\0';
  return out;
}

char *mlt_text_duration(char out[MLT_DURATION_SIZE], double seconds) {
  if (seconds < 0.9995)
    snprintf(out, MLT_DURATION_SIZE, "%.3g ms", seconds * 1000);
  else if (seconds < 9.95)
    snprintf(out, MLT_DURATION_SIZE, "%.2g s", seconds);
  else if (seconds < 120)
    snprintf(out, MLT_DURATION_SIZE, "%.0f s", seconds);
  else if (seconds < 2 * 3600)
    snprintf(out, MLT_DURATION_SIZE, "%.0f min", seconds / 60);
  else if (seconds < 2 * 86400)
    snprintf(out, MLT_DURATION_SIZE, "%.1f h", seconds / 3600);
  else
    snprintf(out, MLT_DURATION_SIZE, "%.1f d", seconds / 86400);
  return out;
}
