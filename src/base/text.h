/* Text from users' files: slices of it, its hash, and copies safe to show. */
#ifndef MLT_TEXT_H
#define MLT_TEXT_H
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Borrowed bytes, with no terminator. They may hold NUL or invalid UTF-8. */
struct mlt_str {
  const char *at;
  size_t len;
};

static inline struct mlt_str mlt_str(const char *text) {
  return (struct mlt_str){text, strlen(text)};
}
static inline bool mlt_str_equal(struct mlt_str a, struct mlt_str b) {
  return a.len == b.len && (a.len == 0 || memcmp(a.at, b.at, a.len) == 0);
}
static inline bool mlt_str_is(struct mlt_str a, const char *text) {
  return mlt_str_equal(a, mlt_str(text));
}
static inline bool mlt_str_starts(struct mlt_str a, const char *prefix) {
  size_t len = strlen(prefix);
  return a.len >= len && memcmp(a.at, prefix, len) == 0;
}
static inline bool mlt_str_ends(struct mlt_str a, const char *suffix) {
  size_t len = strlen(suffix);
  return a.len >= len && memcmp(a.at + a.len - len, suffix, len) == 0;
}
static inline struct mlt_str mlt_str_from(struct mlt_str a, size_t start) {
  return (struct mlt_str){a.at + start, a.len - start};
}

/* Without ASCII white space at either end. */
struct mlt_str mlt_str_trim(struct mlt_str text);
/* What follows the last slash. */
struct mlt_str mlt_str_base(struct mlt_str path);
/* Takes the next line, without its LF or CRLF, off the front of `rest`. */
struct mlt_str mlt_str_line(struct mlt_str *rest);
/* Takes up to 18 digits off the front of `rest`; -1 if it has none, or more. */
int64_t mlt_str_digits(struct mlt_str *rest);
/* A terminated copy on the heap, or NULL. */
char *mlt_str_dup(struct mlt_str text);
/* A terminated copy in `out`, cut to fit. */
void mlt_str_copy(char *out, size_t size, struct mlt_str text);

/* FNV-1a. Series names and the state file hold these: never change it. */
#define MLT_HASH_START UINT64_C(0xcbf29ce484222325)
uint64_t mlt_hash(uint64_t hash, const void *data, size_t len);
static inline uint64_t mlt_hash_text(uint64_t hash, const char *text) {
  return mlt_hash(hash, text, strlen(text) + 1);
}

/* For the start of a file, as an editor may have saved it. */
static inline struct mlt_str mlt_text_without_bom(struct mlt_str text) {
  return mlt_str_starts(text, "\xEF\xBB\xBF") ? mlt_str_from(text, 3) : text;
}
static inline bool mlt_text_is_utf16(struct mlt_str text) {
  return mlt_str_starts(text, "\xFF\xFE") || mlt_str_starts(text, "\xFE\xFF");
}

/* Copies `text` as valid UTF-8, with U+FFFD for each byte that is not. `out`
 * needs 3 * text.len bytes. Returns the length, and adds no terminator. */
size_t mlt_text_utf8(char *out, struct mlt_str text);

/* Copies `text` as one terminated line that is harmless in a log, a header or
 * a terminal: control codes and invalid bytes become \xNN. Text that does not
 * fit ends in "...". `size` is at least 8. Returns `out`. */
char *mlt_text_printable(char *out, size_t size, struct mlt_str text);

/* The length of the valid UTF-8 before the first control code that is not C0.
 * If there is one, `*code` and `*code_len` describe it. */
size_t mlt_text_until_control(struct mlt_str text, uint32_t *code,
                              size_t *code_len);

/* "45 s", "12 min", "3.5 h" or "2.1 d". Returns `out`. */
enum { MLT_DURATION_SIZE = 16 };
char *mlt_text_duration(char out[MLT_DURATION_SIZE], double seconds);
#endif
