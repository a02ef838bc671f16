/* CRC-32C, as TFRecord files use it. */
#ifndef MLT_CRC32C_H
#define MLT_CRC32C_H
#include <stddef.h>
#include <stdint.h>

/* Extends `crc`, which starts at 0. Uses the processor's instruction if the
 * one that we run on has it. */
uint32_t mlt_crc32c(uint32_t crc, const void *data, size_t len);
/* The same answer on any processor. */
uint32_t mlt_crc32c_portable(uint32_t crc, const void *data, size_t len);

/* The bytes at the start of `data` that are whole TFRecords, both of whose
 * checksums are right. In a batch, the processor works on several at once. */
size_t mlt_crc32c_sealed_span(const void *data, size_t len, size_t max_payload);

/* A checksum as it is stored on disk. */
static inline uint32_t mlt_crc32c_mask(uint32_t crc) {
  return (crc >> 15 | crc << 17) + 0xA282EAD8u;
}
#endif
