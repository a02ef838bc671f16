#include "base/containers.h"

#include <string.h>

bool mlt_grow(void *pointer_to_array, size_t *capacity, size_t needed,
              size_t element_size) {
  size_t wanted = MLT_MAX(needed, *capacity * 2);
  void *array;
  memcpy(&array, pointer_to_array, sizeof array);
  array = reallocarray(array, wanted, element_size);
  if (!array)
    return false;
  memcpy(pointer_to_array, &array, sizeof array);
  *capacity = wanted;
  return true;
}
