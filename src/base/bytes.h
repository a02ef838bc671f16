/* Little-endian numbers at any alignment. */
#ifndef MLT_BYTES_H
#define MLT_BYTES_H
#include <endian.h>
#include <stdint.h>
#include <string.h>

static inline uint16_t mlt_le16(const void *at) {
  uint16_t value;
  memcpy(&value, at, sizeof value);
  return le16toh(value);
}
static inline uint32_t mlt_le32(const void *at) {
  uint32_t value;
  memcpy(&value, at, sizeof value);
  return le32toh(value);
}
static inline uint64_t mlt_le64(const void *at) {
  uint64_t value;
  memcpy(&value, at, sizeof value);
  return le64toh(value);
}
static inline float mlt_float_bits(uint32_t bits) {
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}
static inline double mlt_double_bits(uint64_t bits) {
  double value;
  memcpy(&value, &bits, sizeof value);
  return value;
}
#endif
