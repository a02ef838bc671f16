#include "reader/tensor.h"

#include "base/bytes.h"

#include <math.h>

enum {
  INT32 = 3,
  UINT8 = 4,
  INT16 = 5,
  INT8 = 6,
  INT64 = 9,
  BOOL = 10,
  BFLOAT16 = 14,
  UINT16 = 17,
  HALF = 19,
  UINT32 = 22,
  UINT64 = 23,
  DTYPES
};

size_t mlt_dtype_size(int32_t dtype) {
  static const uint8_t sizes[DTYPES] = {[MLT_DTYPE_FLOAT] = 4,
                                        [MLT_DTYPE_DOUBLE] = 8,
                                        [INT32] = 4,
                                        [UINT8] = 1,
                                        [INT16] = 2,
                                        [INT8] = 1,
                                        [INT64] = 8,
                                        [BOOL] = 1,
                                        [BFLOAT16] = 2,
                                        [UINT16] = 2,
                                        [HALF] = 2,
                                        [UINT32] = 4,
                                        [UINT64] = 8};
  return dtype > 0 && dtype < DTYPES ? sizes[dtype] : 0;
}

bool mlt_dtype_is_floating(int32_t dtype) {
  return dtype == MLT_DTYPE_FLOAT || dtype == MLT_DTYPE_DOUBLE ||
         dtype == HALF || dtype == BFLOAT16;
}

static double from_16_bits(int32_t dtype, uint16_t bits) {
  if (dtype == BFLOAT16)
    return mlt_float_bits((uint32_t)bits << 16);
  int exponent = bits >> 10 & 0x1F, fraction = bits & 0x3FF;
  double size;
  if (exponent == 0x1F)
    size = fraction ? NAN : INFINITY;
  else if (exponent == 0) /* subnormal */
    size = ldexp(fraction, -24);
  else
    size = ldexp(fraction + 0x400, exponent - 25);
  return bits & 0x8000 ? -size : size;
}

double mlt_dtype_read(int32_t dtype, const void *element) {
  switch (dtype) {
  case MLT_DTYPE_FLOAT:
    return mlt_float_bits(mlt_le32(element));
  case MLT_DTYPE_DOUBLE:
    return mlt_double_bits(mlt_le64(element));
  case HALF:
  case BFLOAT16:
    return from_16_bits(dtype, mlt_le16(element));
  case INT8:
    return *(const int8_t *)element;
  case INT16:
    return (int16_t)mlt_le16(element);
  case INT32:
    return (int32_t)mlt_le32(element);
  case INT64:
    return (double)(int64_t)mlt_le64(element);
  case UINT8:
    return *(const uint8_t *)element;
  case UINT16:
    return mlt_le16(element);
  case UINT32:
    return mlt_le32(element);
  case UINT64:
    return (double)mlt_le64(element);
  default:
    return *(const uint8_t *)element != 0;
  }
}

uint64_t mlt_tensor_count(const Mlt__Tensor *tensor) {
  size_t size = mlt_dtype_size(tensor->dtype);
  if (size == 0)
    return 0;
  uint64_t count = 1;
  for (size_t i = 0; tensor->shape && i < tensor->shape->n_dimensions; i++) {
    int64_t extent = tensor->shape->dimensions[i]->size;
    if (extent < 0 || __builtin_mul_overflow(count, (uint64_t)extent, &count))
      return 0;
  }
  size_t len = tensor->content.len;
  bool has_wrong_length = len > 0 && (len % size != 0 || len / size != count);
  return has_wrong_length ? 0 : count;
}

size_t mlt_tensor_stored(const Mlt__Tensor *tensor) {
  size_t size = mlt_dtype_size(tensor->dtype);
  if (size == 0)
    return 0;
  if (tensor->content.len)
    return tensor->content.len / size;
  switch (tensor->dtype) {
  case MLT_DTYPE_FLOAT:
    return tensor->n_floats;
  case MLT_DTYPE_DOUBLE:
    return tensor->n_doubles;
  case HALF:
  case BFLOAT16:
    return tensor->n_halves;
  case INT64:
    return tensor->n_int64s;
  case BOOL:
    return tensor->n_bools;
  case UINT32:
    return tensor->n_uint32s;
  case UINT64:
    return tensor->n_uint64s;
  default:
    return tensor->n_ints;
  }
}

double mlt_tensor_at(const Mlt__Tensor *tensor, size_t index) {
  if (tensor->content.len)
    return mlt_dtype_read(tensor->dtype,
                          tensor->content.data +
                              index * mlt_dtype_size(tensor->dtype));
  size_t stored = mlt_tensor_stored(tensor);
  if (stored == 0)
    return 0;
  if (index >= stored)
    index = stored - 1;
  switch (tensor->dtype) {
  case MLT_DTYPE_FLOAT:
    return tensor->floats[index];
  case MLT_DTYPE_DOUBLE:
    return tensor->doubles[index];
  case HALF:
  case BFLOAT16:
    return from_16_bits(tensor->dtype, (uint16_t)tensor->halves[index]);
  case INT64:
    return (double)tensor->int64s[index];
  case BOOL:
    return tensor->bools[index] != 0;
  case UINT32:
    return tensor->uint32s[index];
  case UINT64:
    return (double)tensor->uint64s[index];
  default:
    return tensor->ints[index];
  }
}
