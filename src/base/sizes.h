/* The sizes and the sentinel that every layer shares. */
#ifndef MLT_SIZES_H
#define MLT_SIZES_H
#include <stdint.h>

#define MLT_NO_STEP INT64_MIN

enum {
  MLT_NAME_SIZE = 61, /* of a series name, with its terminator */
  MLT_HOST_SIZE = 80,
};
#endif
