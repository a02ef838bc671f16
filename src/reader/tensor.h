/* The numbers in a TensorProto, in every numeric dtype and both encodings. */
#ifndef MLT_TENSOR_H
#define MLT_TENSOR_H
#include "base/text.h"
#include "proto/tensor.pb-c.h"

enum { MLT_DTYPE_FLOAT = 1, MLT_DTYPE_DOUBLE = 2 };

static inline struct mlt_str mlt_str_of(ProtobufCBinaryData bytes) {
  return (struct mlt_str){bytes.len ? (const char *)bytes.data : "", bytes.len};
}

/* The bytes of one element, or 0 if the dtype is no real number. */
size_t mlt_dtype_size(int32_t dtype);
bool mlt_dtype_is_floating(int32_t dtype);
/* One element of packed content. The dtype has a size. */
double mlt_dtype_read(int32_t dtype, const void *element);

/* The elements that the shape calls for; 0 if they are not numbers, or the
 * content is not as long as the shape says. */
uint64_t mlt_tensor_count(const Mlt__Tensor *tensor);
/* The elements written out. The others repeat the last of these, or are 0. */
size_t mlt_tensor_stored(const Mlt__Tensor *tensor);
/* `index` is below mlt_tensor_count. */
double mlt_tensor_at(const Mlt__Tensor *tensor, size_t index);
#endif
