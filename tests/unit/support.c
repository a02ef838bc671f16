#include "support.h"

#include "base/crc32c.h"

#include <endian.h>
#include <err.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

enum { TIMEOUT_S = 300 };

static char scratch[PATH_MAX];

Suite *suite_of(const char *name, TCase *tests) {
  Suite *suite = suite_create(name);
  tcase_set_timeout(tests, TIMEOUT_S);
  suite_add_tcase(suite, tests);
  return suite;
}

static Suite *(*suites[64])(void);
static size_t suite_count;

void add_suite(Suite *(*make)(void)) {
  if (suite_count == MLT_LEN(suites))
    errx(EXIT_FAILURE, "too many suites");
  suites[suite_count++] = make;
}

int run_suites(void) {
  const char *parent = getenv("TMPDIR");
  if (!parent)
    parent = access("/dev/shm", W_OK) == 0 ? "/dev/shm" : "/tmp";
  snprintf(scratch, sizeof scratch, "%s/mltrain-test-XXXXXX", parent);
  if (!mkdtemp(scratch))
    err(EXIT_FAILURE, "%s", scratch);
  SRunner *runner = srunner_create(NULL);
  for (size_t i = 0; i < suite_count; i++)
    srunner_add_suite(runner, suites[i]());
  srunner_run_all(runner, CK_ENV);
  int failed = srunner_ntests_failed(runner);
  srunner_free(runner);
  remove_tree(scratch);
  return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

const char *text(const char *format, ...) {
  static char texts[16][PATH_MAX];
  static size_t used;
  char *out = texts[used++ % MLT_LEN(texts)];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(out, sizeof *texts, format, arguments);
  va_end(arguments);
  return out;
}

void enter_new_directory(void) {
  char path[PATH_MAX];
  mlt_str_copy(path, sizeof path, mlt_str(text("%s/XXXXXX", scratch)));
  REQUIRE(mkdtemp(path) && chdir(path) == 0);
}

static int remove_entry(const char *path, const struct stat *status, int type,
                        struct FTW *place) {
  (void)status, (void)type, (void)place;
  return remove(path);
}

void remove_tree(const char *path) {
  if (nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS) != 0)
    err(EXIT_FAILURE, "%s", path);
}

void append_file(const char *path, struct mlt_str data) {
  int fd = open(path, O_WRONLY | O_CREAT | O_APPEND, 0644);
  REQUIRE(write(fd, data.at, data.len) == (ssize_t)data.len);
  close(fd);
}

static uint64_t chance_state;

void seed_chance(uint64_t seed) { chance_state = seed; }

/* SplitMix64. */
uint64_t any_bits(void) {
  uint64_t bits = chance_state += UINT64_C(0x9E3779B97F4A7C15);
  bits = (bits ^ bits >> 30) * UINT64_C(0xBF58476D1CE4E5B9);
  bits = (bits ^ bits >> 27) * UINT64_C(0x94D049BB133111EB);
  return bits ^ bits >> 31;
}

void put_raw(struct wire *wire, const void *data, size_t len) {
  REQUIRE(len <= sizeof wire->at - wire->len);
  memcpy(wire->at + wire->len, data, len);
  wire->len += len;
}

void put_varint(struct wire *wire, uint64_t value) {
  REQUIRE(wire->len + 10 <= sizeof wire->at);
  for (; value > 0x7F; value >>= 7)
    wire->at[wire->len++] = (char)(value | 0x80);
  wire->at[wire->len++] = (char)value;
}

void put_integer(struct wire *wire, uint32_t field, uint64_t value) {
  put_varint(wire, field << 3);
  put_varint(wire, value);
}

void put_float(struct wire *wire, uint32_t field, float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  put_varint(wire, field << 3 | 5);
  put_raw(wire, &(uint32_t){htole32(bits)}, sizeof bits);
}

void put_double(struct wire *wire, uint32_t field, double value) {
  uint64_t bits;
  memcpy(&bits, &value, sizeof bits);
  put_varint(wire, field << 3 | 1);
  put_raw(wire, &(uint64_t){htole64(bits)}, sizeof bits);
}

void put_bytes(struct wire *wire, uint32_t field, struct mlt_str data) {
  put_varint(wire, field << 3 | 2);
  put_varint(wire, data.len);
  put_raw(wire, data.at, data.len);
}

void put_scalar_event(struct wire *event, double time, int64_t step,
                      const char *tag, double value) {
  static struct wire scalar, summary;
  scalar.len = summary.len = 0;
  put_bytes(&scalar, 1, mlt_str(tag));
  put_float(&scalar, 2, (float)value);
  put_bytes(&summary, 1, wire_bytes(&scalar));
  put_double(event, 1, time);
  put_integer(event, 2, (uint64_t)step);
  put_bytes(event, 5, wire_bytes(&summary));
}

static void put_sealed(mlt_buffer *file, const void *data, size_t len) {
  uint32_t crc = htole32(mlt_crc32c_mask(mlt_crc32c(0, data, len)));
  REQUIRE(MLT_RESERVE(*file, len + sizeof crc));
  memcpy(mempcpy(file->at + file->len, data, len), &crc, sizeof crc);
  file->len += len + sizeof crc;
}

void put_record(mlt_buffer *file, struct mlt_str payload) {
  put_sealed(file, &(uint64_t){htole64(payload.len)}, sizeof(uint64_t));
  put_sealed(file, payload.at, payload.len);
}
