#include "base/crc32c.h"

#include "base/bytes.h"

/* The table is linear in its index: an entry is the XOR of the entries of the
 * index's bits. The polynomial, reflected, is the entry of the top bit. */
#define BIT(i, bit, entry) ((((i) >> (bit)) & 1) * (entry))
#define ENTRY(i)                                                               \
  (BIT(i, 0, 0xF26B8303u) ^ BIT(i, 1, 0xE13B70F7u) ^ BIT(i, 2, 0xC79A971Fu) ^  \
   BIT(i, 3, 0x8AD958CFu) ^ BIT(i, 4, 0x105EC76Fu) ^ BIT(i, 5, 0x20BD8EDEu) ^  \
   BIT(i, 6, 0x417B1DBCu) ^ BIT(i, 7, 0x82F63B78u))
#define ROW4(i) ENTRY(i), ENTRY((i) + 1), ENTRY((i) + 2), ENTRY((i) + 3)
#define ROW16(i) ROW4(i), ROW4((i) + 4), ROW4((i) + 8), ROW4((i) + 12)
#define ROW64(i) ROW16(i), ROW16((i) + 16), ROW16((i) + 32), ROW16((i) + 48)
static const uint32_t table[256] = {ROW64(0), ROW64(64), ROW64(128),
                                    ROW64(192)};

uint32_t mlt_crc32c_portable(uint32_t crc, const void *data, size_t len) {
  const uint8_t *at = data;
  crc = ~crc;
  for (size_t i = 0; i < len; i++)
    crc = crc >> 8 ^ table[(crc ^ at[i]) & 0xFF];
  return ~crc;
}

#if defined(__x86_64__)
#include <nmmintrin.h>
#define HAS_INSTRUCTION() __builtin_cpu_supports("sse4.2")
#define TARGET "sse4.2"
#define STEP64 _mm_crc32_u64
#define STEP32 _mm_crc32_u32
#define STEP16 _mm_crc32_u16
#define STEP8 _mm_crc32_u8
#elif defined(__aarch64__) && !defined(__clang__)
#include <arm_acle.h>
#include <sys/auxv.h>
#define HAS_INSTRUCTION() (getauxval(AT_HWCAP) & HWCAP_CRC32)
#define TARGET "+crc"
#define STEP64 __crc32cd
#define STEP32 __crc32cw
#define STEP16 __crc32ch
#define STEP8 __crc32cb
#endif

/* One loop, compiled once for each way of computing the checksum. */
__attribute__((always_inline)) static inline size_t
sealed_span(const uint8_t *data, size_t len, size_t max_payload,
            uint32_t (*crc)(uint32_t, const void *, size_t)) {
  enum { HEADER = 12, FRAMING = 16 };
  size_t span = 0;
  while (len - span >= FRAMING) {
    const uint8_t *at = data + span;
    uint64_t payload = mlt_le64(at);
    if (payload > max_payload || payload > len - span - FRAMING ||
        mlt_crc32c_mask(crc(0, at, 8)) != mlt_le32(at + 8) ||
        mlt_crc32c_mask(crc(0, at + HEADER, payload)) !=
            mlt_le32(at + HEADER + payload))
      break;
    span += payload + FRAMING;
  }
  return span;
}

#ifdef TARGET
__attribute__((target(TARGET))) static inline uint32_t
by_instruction(uint32_t start, const void *data, size_t len) {
  const uint8_t *at = data;
  uint64_t wide = ~start;
  for (; len >= 16; at += 16, len -= 16)
    wide = STEP64(STEP64(wide, mlt_le64(at)), mlt_le64(at + 8));
  if (len & 8)
    wide = STEP64(wide, mlt_le64(at));
  uint32_t crc = (uint32_t)wide;
  if (len & 4)
    crc = STEP32(crc, mlt_le32(at + (len & 8)));
  if (len & 2)
    crc = STEP16(crc, mlt_le16(at + (len & 12)));
  if (len & 1)
    crc = STEP8(crc, at[len & 14]);
  return ~crc;
}

__attribute__((target(TARGET), flatten)) static size_t
sealed_span_by_instruction(const void *data, size_t len, size_t max_payload) {
  return sealed_span(data, len, max_payload, by_instruction);
}
#endif

uint32_t mlt_crc32c(uint32_t crc, const void *data, size_t len) {
#ifdef TARGET
  if (HAS_INSTRUCTION())
    return by_instruction(crc, data, len);
#endif
  return mlt_crc32c_portable(crc, data, len);
}

size_t mlt_crc32c_sealed_span(const void *data, size_t len,
                              size_t max_payload) {
#ifdef TARGET
  if (HAS_INSTRUCTION())
    return sealed_span_by_instruction(data, len, max_payload);
#endif
  return sealed_span(data, len, max_payload, mlt_crc32c_portable);
}
