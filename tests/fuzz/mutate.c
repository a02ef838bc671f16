/* Mutations of a script that leave its files well-formed, and so get past the
 * parsers to the model. libFuzzer's own make up the other half. */
#include "script.h"

#include <ctype.h>
#include <math.h>

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);

#define PICK(array, seed) ((array)[(size_t)rand_r(seed) % MLT_LEN(array)])

struct input {
  char *at;
  size_t len, max_len;
};

static bool splice(struct input *in, size_t start, size_t end,
                   struct mlt_str with) {
  if (in->len - (end - start) + with.len > in->max_len)
    return false;
  memmove(in->at + start + with.len, in->at + end, in->len - end);
  memcpy(in->at + start, with.at, with.len);
  in->len = in->len - (end - start) + with.len;
  return true;
}

static size_t find(const struct input *in, size_t from, const char *text) {
  const char *found = memmem(in->at + from, in->len - from, text, strlen(text));
  return found ? (size_t)(found - in->at) : in->len;
}

static bool swap_number(struct input *in, size_t start, unsigned *seed) {
  static const char *const numbers[] = {"0",
                                        "1",
                                        "2",
                                        "-1",
                                        "1e308",
                                        "-1e308",
                                        "1e-320",
                                        "1e19",
                                        "NaN",
                                        "Infinity",
                                        "null",
                                        "[]",
                                        "{}",
                                        "\"\"",
                                        "1798216990",
                                        "2147483648",
                                        "999999999999999999",
                                        "9223372036854774784",
                                        "-9223372036854774784"};
  while (start < in->len && !isdigit((uint8_t)in->at[start]))
    start++;
  while (start && memchr("0123456789.", in->at[start - 1], 11))
    start--;
  size_t end = start;
  while (end < in->len && memchr("0123456789.", in->at[end], 11))
    end++;
  return splice(in, start, end, mlt_str(PICK(numbers, seed)));
}

/* A record begins with its time, and an Event's step comes next. */
static bool swap_time_or_step(struct input *in, size_t from, unsigned *seed) {
  static const double times[] = {0,    -1,      1798216990, 1798220000,
                                 1e19, 1e308,   -1e308,     1e-320,
                                 NAN,  INFINITY};
  static const char *const steps[] = {
      "\x10\x01",
      "\x10\xff\x7f",
      "\x10\xff\xff\xff\xff\xff\xff\xff\xff\x7f",
      "\x10\x80\x80\x80\x80\x80\x80\x80\x80\x80\x01",
      "\x10\x81\x80\x80\x80\x80\x80\x80\x80\x80\x01",
      "\x10\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"};
  size_t at = find(in, from, "\n\x09") + 2;
  if (at + 10 > in->len)
    return false;
  if (rand_r(seed) % 2)
    return splice(in, at, at + 8,
                  (struct mlt_str){(const char *)&PICK(times, seed), 8});
  bool has_short_step = in->at[at + 8] == 0x10 && !(in->at[at + 9] & 0x80);
  return splice(in, at + 8, at + 8 + 2 * has_short_step,
                mlt_str(PICK(steps, seed)));
}

/* Drops a step, copies it elsewhere, or puts a poll before it. */
static bool move_step(struct input *in, size_t from, unsigned *seed) {
  static const char *const polls[] = {"\n@@p1\n", "\n@@p70\n", "\n@@p4000\n",
                                      "\n@@s10\n"};
  size_t start = find(in, from, "\n@@");
  size_t end = find(in, MLT_MIN(start + 1, in->len), "\n@@");
  int choice = rand_r(seed) % 3;
  if (choice == 0)
    return splice(in, start, end, mlt_str(""));
  if (choice == 1)
    return splice(in, start, start, mlt_str(PICK(polls, seed)));
  size_t to = find(in, (size_t)rand_r(seed) % in->len, "\n@@");
  char *copy = mlt_str_dup((struct mlt_str){in->at + start, end - start});
  bool fits = splice(in, to, to, (struct mlt_str){copy, end - start});
  free(copy);
  return fits;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size,
                               unsigned seed) {
  static bool (*const mutations[])(struct input *, size_t, unsigned *) = {
      swap_number, swap_time_or_step, move_step};
  struct input in = {(char *)data, size, max_size};
  if (size && rand_r(&seed) % 16 == 0) {
    data[0] = (uint8_t)rand_r(&seed); /* the settings */
    return size;
  }
  if (size && rand_r(&seed) % 2) {
    size_t from = (size_t)rand_r(&seed) % size;
    if (PICK(mutations, &seed)(&in, from, &seed) && in.len)
      return in.len;
  }
  return LLVMFuzzerMutate(data, in.len, max_size);
}
