/* Checksums, and files cut into records or lines while they grow. */
#include "base/crc32c.h"
#include "io/tail.h"
#include "support.h"

#include <fcntl.h>
#include <unistd.h>

/* The last three are from RFC 3720. */
START_TEST(checksum_matches_known_vectors) {
  __typeof__(&mlt_crc32c) crc = _i ? mlt_crc32c : mlt_crc32c_portable;
  uint8_t bytes[32] = {0};
  ck_assert_uint_eq(crc(0, "", 0), 0);
  ck_assert_uint_eq(crc(0, "123456789", 9), 0xE3069283);
  ck_assert_uint_eq(mlt_crc32c_mask(crc(0, bytes, 8)), 0x07980329);
  ck_assert_uint_eq(crc(0, bytes, 32), 0x8A9136AA);
  ck_assert_uint_eq(crc(0, memset(bytes, 0xFF, 32), 32), 0x62A8AB43);
  for (uint8_t i = 0; i < 32; i++)
    bytes[i] = i;
  ck_assert_uint_eq(crc(0, bytes, 32), 0x46DD794E);
}
END_TEST

START_TEST(instruction_agrees_with_portable_at_any_length_and_alignment) {
  uint8_t bytes[1100];
  seed_chance(1);
  for (size_t i = 0; i < sizeof bytes; i++)
    bytes[i] = (uint8_t)any_bits();
  for (const uint8_t *at = bytes; at < bytes + 9; at++) {
    for (size_t len = 0; len < 1090; len++) {
      size_t cut = below(len + 1);
      uint32_t want = mlt_crc32c_portable(0, at, len);
      REQUIRE(mlt_crc32c(0, at, len) == want);
      REQUIRE(mlt_crc32c(mlt_crc32c(0, at, cut), at + cut, len - cut) == want);
    }
  }
}
END_TEST

enum { PATIENCE_S = 60 };

/* `told` has each piece and a "|", "!" for a loss, and "<" for a rewind. */
static struct {
  int (*frame)(struct mlt_tail *, const struct mlt_feed *);
  struct mlt_tail tail;
  struct wire told;
  double now;
} reader;

static int take(void *context, const struct mlt_record *piece) {
  (void)context;
  put_raw(&reader.told, piece->data.at, piece->data.len);
  put_raw(&reader.told, "|", 1);
  return 0;
}

static int reject(void *context, uint64_t position, int status,
                  const char *why) {
  (void)context, (void)position, (void)status, (void)why;
  put_raw(&reader.told, "!", 1);
  return 0;
}

static void on_rewind(void *context) {
  (void)context;
  put_raw(&reader.told, "<", 1);
}

static void begin(__typeof__(reader.frame) frame) {
  memset(&reader, 0, sizeof reader);
  reader.frame = frame;
}

/* Reads a file that now holds these bytes, a piece at a time. */
static const char *read_as(const char *bytes, size_t len) {
  unlink("file");
  append_file("file", (struct mlt_str){bytes, len});
  struct mlt_root root = {0};
  mlt_buffer buffer = {0};
  int64_t budget;
  struct mlt_feed feed = {.take = take,
                          .reject = reject,
                          .rewind = on_rewind,
                          .root = &root,
                          .buffer = &buffer,
                          .fd = open("file", O_RDONLY),
                          .size = len,
                          .max_record_bytes = 32,
                          .budget = &budget,
                          .now = reader.now,
                          .patience_s = PATIENCE_S};
  int status;
  do
    budget = 1;
  while ((status = reader.frame(&reader.tail, &feed)) == MLT_TAIL_MORE);
  REQUIRE(status >= 0);
  close(feed.fd);
  free(buffer.at);
  return text("%.*s", (int)reader.told.len, reader.told.at);
}

static const char *read_patiently(const char *bytes, size_t len) {
  read_as(bytes, len);
  reader.now += PATIENCE_S + 1;
  return read_as(bytes, len);
}

static mlt_buffer records;
enum { SECOND = 16 + 3, THIRD = SECOND + 16 + 6, FOURTH = THIRD + 16 };

static void set_up(void) {
  enter_new_directory();
  const char *payloads[] = {"one", "second", "", "last"};
  for (size_t i = 0; i < MLT_LEN(payloads); i++)
    put_record(&records, mlt_str(payloads[i]));
}

static void tear_down(void) { free(records.at); }

START_TEST(records_cut_at_every_byte_come_once_and_whole) {
  for (size_t cut = 0; cut < records.len; cut++) {
    begin(mlt_tail_records);
    ck_assert_str_eq(read_patiently(records.at, cut), cut < SECOND  ? ""
                                                      : cut < THIRD ? "one|"
                                                      : cut < FOURTH
                                                          ? "one|second|"
                                                          : "one|second||");
    ck_assert_str_eq(read_as(records.at, records.len), "one|second||last|");
  }
}
END_TEST

START_TEST(any_flipped_bit_costs_only_its_record) {
  for (size_t bit = SECOND * 8; bit < THIRD * 8; bit++) {
    begin(mlt_tail_records);
    records.at[bit / 8] ^= (char)(1 << bit % 8);
    ck_assert_str_eq(read_patiently(records.at, records.len), "one|!|last|");
    records.at[bit / 8] ^= (char)(1 << bit % 8);
  }
}
END_TEST

START_TEST(zeros_that_are_filled_in_lose_nothing) {
  char early[FOURTH] = {0};
  for (size_t cut = SECOND; cut <= THIRD - 4; cut++) {
    begin(mlt_tail_records);
    ck_assert_str_eq(read_as(memcpy(early, records.at, cut), FOURTH), "one|");
    ck_assert_str_eq(read_as(records.at, records.len), "one|second||last|");
  }
}
END_TEST

static const char lines[] = "\xEF\xBB\xBFone\ntwo\r\nthree\r\nfour\rend\n";

START_TEST(lines_cut_at_every_byte_come_once_and_whole) {
  for (size_t cut = 0; cut < strlen(lines); cut++) {
    begin(mlt_tail_lines);
    read_as(lines, cut);
    ck_assert_str_eq(read_as(lines, strlen(lines)),
                     "one\n|two\r\n|three\r\n|four\r|end\n|");
  }
}
END_TEST

START_TEST(last_line_with_no_end_comes_once_it_has_rested) {
  begin(mlt_tail_lines);
  ck_assert_str_eq(read_as("a\nb", 3), "a\n|");
  ck_assert_str_eq(read_patiently("a\nb", 3), "a\n|b|");
}
END_TEST

START_TEST(overlong_line_and_zeros_cost_only_themselves) {
  static const char file[] =
      "a\n0123456789012345678901234567890123\nb\n\0\0c\n";
  begin(mlt_tail_lines);
  ck_assert_str_eq(read_patiently(file, sizeof file - 1), "a\n|!b\n|!c\n|");
}
END_TEST

START_TEST(file_that_was_rewritten_is_read_from_its_start) {
  begin(mlt_tail_lines);
  read_as("a\nb\n", 4);
  ck_assert_str_eq(read_as("a\nc\nd\n", 6), "a\n|b\n|<a\n|c\n|d\n|");
  reader.told.len = 0;
  ck_assert_str_eq(read_as("a\n", 2), "<a\n|");
}
END_TEST

SUITE(framing) {
  TCase *tests = tcase_create("framing");
  tcase_add_checked_fixture(tests, set_up, tear_down);
  tcase_add_loop_test(tests, checksum_matches_known_vectors, 0, 2);
  tcase_add_test(tests,
                 instruction_agrees_with_portable_at_any_length_and_alignment);
  tcase_add_test(tests, records_cut_at_every_byte_come_once_and_whole);
  tcase_add_test(tests, any_flipped_bit_costs_only_its_record);
  tcase_add_test(tests, zeros_that_are_filled_in_lose_nothing);
  tcase_add_test(tests, lines_cut_at_every_byte_come_once_and_whole);
  tcase_add_test(tests, last_line_with_no_end_comes_once_it_has_rested);
  tcase_add_test(tests, overlong_line_and_zeros_cost_only_themselves);
  tcase_add_test(tests, file_that_was_rewritten_is_read_from_its_start);
  return suite_of("framing", tests);
}
