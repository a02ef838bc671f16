/* The code that differs between processors, with no library but libc. */
#include "base/crc32c.h"
#include "plugin/identity.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void require(bool holds, const char *what) {
  if (holds)
    return;
  printf("FAILED: %s\n", what);
  exit(1);
}

static void check_crc(void) {
  require(mlt_crc32c(0, "123456789", 9) == 0xE3069283, "the CRC's check value");
  uint8_t bytes[300];
  for (size_t i = 0; i < sizeof bytes; i++)
    bytes[i] = (uint8_t)(i * i * 31 + i);
  for (size_t at = 0; at < 9; at++)
    for (size_t len = 0; at + len <= sizeof bytes; len++)
      require(mlt_crc32c(0, bytes + at, len) ==
                  mlt_crc32c_portable(0, bytes + at, len),
              "the CRC at every length and alignment");

  uint8_t record[16] = {[8] = 0x29, 0x03, 0x98, 0x07, 0xd8, 0xea, 0x82, 0xa2};
  require(mlt_crc32c_sealed_span(record, 16, 64) == 16, "a whole record");
  record[12] ^= 1;
  require(mlt_crc32c_sealed_span(record, 16, 64) == 0, "a damaged record");
}

static void check_groups(void) {
  const gid_t wanted[] = {1000, 70000};
  struct mlt_identity *identity = malloc(sizeof *identity + sizeof wanted);
  require(identity != NULL, "memory");
  *identity = (struct mlt_identity){70001, 70002, 2};
  memcpy(identity->groups, wanted, sizeof wanted);
  require(mlt_identity_assume(identity), "taking a user's rights");
  gid_t got[2];
  require(getgroups(2, got) == 2 && memcmp(got, wanted, sizeof got) == 0,
          "the user's groups, and no others");
  free(identity);
}

int main(void) {
  check_crc();
  if (geteuid() != 0) {
    puts("the CRC is right; only root can check the groups of User");
    return 0;
  }
  check_groups();
  puts("the CRC and the groups of User are right");
  return 0;
}
