/* Record and line framing, on a file that a script changes between polls:
 *   +   append bytes    rN  append a record, with N bytes of padding
 *   zN  append zeros    oN  overwrite at N      tN  cut to N bytes
 *   hN  show the reader no more than N further bytes at its next poll
 *   pN  poll N s later
 * Every piece must be in the file. If the file only grew, by whole records or
 * by short lines, all of them must come, once and in order. */
#include "base/bytes.h"
#include "io/tail.h"
#include "script.h"

#include <errno.h>
#include <sys/mman.h>

enum { MAX_STEPS = 32, MAX_PADDING = 40000, MAX_FILE = 1 << 22 };
enum { LINES = 1, LOW_CAP = 2, SMALL_READS = 4, PEEKS = 8, NO_PATIENCE = 16 };

static struct reader {
  uint8_t settings;
  struct mlt_tail tail;
  struct mlt_feed feed;
  struct mlt_str file;
  uint64_t next;  /* the least position that may come */
  uint64_t bytes; /* of the file, in the pieces so far */
  bool has_losses;
} reader;

static int take(void *context, const struct mlt_record *piece) {
  (void)context;
  struct mlt_str data = piece->data;
  uint64_t offset = reader.tail.offset;
  REQUIRE(piece->position >= reader.next);
  REQUIRE(piece->end == MLT_RECORD_HEAD_ONLY || data.len < 8192 ||
          data.len <= reader.feed.max_record_bytes);
  if (reader.settings & LINES) {
    offset +=
        offset ? 0 : reader.file.len - mlt_text_without_bom(reader.file).len;
    REQUIRE(!memchr(data.at, '\0', data.len));
    if (piece->end == MLT_RECORD_UNTERMINATED)
      return -EAGAIN;
    reader.bytes += data.len + offset - reader.tail.offset;
  } else {
    offset = piece->position + 12;
    REQUIRE(offset <= reader.file.len);
    uint64_t len = mlt_le64(reader.file.at + piece->position);
    REQUIRE(piece->end == MLT_RECORD_HEAD_ONLY || data.len == len);
    REQUIRE(offset + len + 4 <= reader.file.len);
    reader.bytes += len + 16;
  }
  REQUIRE(offset + data.len <= reader.file.len);
  REQUIRE(memcmp(reader.file.at + offset, data.at, data.len) == 0);
  reader.next = piece->position + 1;
  return mlt_str_starts(data, "!") ? -EBADMSG : 0;
}

static enum mlt_need peek(void *context, const struct mlt_record *head,
                          uint64_t len) {
  (void)context;
  enum mlt_need need = head->data.len ? (uint8_t)head->data.at[0] % 3 : 0;
  reader.bytes += need == MLT_NEED_NOTHING ? len + 16 : 0;
  return need;
}

static int reject(void *context, uint64_t position, int status,
                  const char *why) {
  (void)context, (void)position;
  /* A sound file loses only what is too long, or no text of ours. */
  reader.has_losses |= why && (status == -EFBIG || status == -EILSEQ);
  return status == -EAGAIN || status == -EILSEQ ? status : 0;
}

static void on_rewind(void *context) {
  (void)context;
  reader.next = 0;
}

static void poll_file(double seconds, size_t most) {
  static char contents[MAX_FILE];
  struct mlt_feed *feed = &reader.feed;
  ssize_t len = pread(feed->fd, contents, sizeof contents, 0);
  REQUIRE(len >= 0 && len < MAX_FILE);
  feed->size = MLT_MIN((size_t)len, feed->size + most);
  feed->now += seconds;
  reader.file = (struct mlt_str){contents, feed->size};
  int status;
  do {
    *feed->budget = reader.settings & SMALL_READS ? 100 : 1 << 20;
    status = (reader.settings & LINES ? mlt_tail_lines
                                      : mlt_tail_records)(&reader.tail, feed);
    REQUIRE(reader.tail.offset <= feed->size);
  } while (status == MLT_TAIL_MORE);
  REQUIRE(status >= 0 || status == -EILSEQ);
}

/* False if the file is now anything but a sound one that has grown. */
static bool change(int fd, struct step step) {
  static char padded[2 * MAX_PADDING];
  size_t number = number_in(step, MAX_PADDING);
  size_t len = MLT_MIN(step.body.len, (size_t)MAX_PADDING);
  off_t end = lseek(fd, 0, SEEK_END);
  switch (step.letter) {
  case '+':
    put(fd, step.body.at, len);
    return reader.settings & LINES && !memchr(step.body.at, '\0', len);
  case 'r':
    memset(mempcpy(padded, step.body.at, len), 'x', number);
    put_record(fd, (struct mlt_str){padded, len + number});
    return !(reader.settings & LINES);
  case 'o':
    REQUIRE(pwrite(fd, step.body.at, len, (off_t)number) == (ssize_t)len);
    return false;
  case 'z':
  case 't':
    number = step.letter == 'z' ? (size_t)end + 2 * number : number;
    REQUIRE(ftruncate(fd, (off_t)number) == 0);
    return false;
  default:
    return true;
  }
}

/* Up to the last line end. A final CR may yet be followed by an LF. */
static size_t whole_lines(struct mlt_str text) {
  size_t len = text.len - mlt_str_ends(text, "\r");
  while (len && text.at[len - 1] != '\n' && text.at[len - 1] != '\r')
    len--;
  return len;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static struct mlt_root root;
  struct mlt_str script = {(const char *)data, size};
  mlt_buffer buffer = {0};
  int64_t budget;
  uint8_t settings = take_settings(&script);
  reader = (struct reader){
      .settings = settings,
      .feed = {.take = take,
               .peek = settings & PEEKS ? peek : NULL,
               .reject = reject,
               .rewind = on_rewind,
               .root = &root,
               .buffer = &buffer,
               .fd = memfd_create("tailed", 0),
               .max_record_bytes = settings & LOW_CAP ? 64 : 1 << 20,
               .budget = &budget,
               .patience_s = settings & NO_PATIENCE ? 0 : 60}};

  bool is_sound = true;
  size_t most = MAX_FILE;
  struct step step;
  for (int i = 0; i < MAX_STEPS && take_step(&script, &step); i++) {
    if (step.letter == 'p')
      poll_file((double)number_in(step, 100), most);
    most = step.letter == 'h' ? number_in(step, MAX_FILE) : MAX_FILE;
    is_sound &= change(reader.feed.fd, step);
  }
  poll_file(100, MAX_FILE);
  if (is_sound && !reader.has_losses)
    REQUIRE(reader.bytes ==
            (settings & LINES ? whole_lines(reader.file) : reader.file.len));
  close(reader.feed.fd);
  free(buffer.at);
  return 0;
}
