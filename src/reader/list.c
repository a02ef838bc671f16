#include "reader/list.h"

#include <math.h>

int mlt_list_append(struct mlt_arena *arena, void *pointer_to_array,
                    size_t *len, size_t *capacity, size_t element_size) {
  char *array;
  memcpy(&array, pointer_to_array, sizeof array);
  if (*len == *capacity) {
    size_t wanted = MLT_MAX(*capacity * 2, (size_t)16);
    char *grown = mlt_arena_zeroed(arena, wanted, element_size);
    if (!grown)
      return -ENOMEM;
    if (*len)
      memcpy(grown, array, *len * element_size);
    memcpy(pointer_to_array, &grown, sizeof grown);
    *capacity = wanted;
  } else {
    memset(array + *len * element_size, 0, element_size);
  }
  ++*len;
  return 0;
}

int mlt_keep_text(struct mlt_arena *arena, struct mlt_str text,
                  const char **out) {
  const char *copy = mlt_arena_text(arena, text);
  if (!copy)
    return -ENOMEM;
  *out = copy;
  return 0;
}

int mlt_by_str(const void *a, const void *b) {
  const struct mlt_str *x = a, *y = b;
  if (x->len != y->len)
    return MLT_ORDER(x->len, y->len);
  return memcmp(x->at, y->at, x->len);
}

int mlt_keep_metric(struct mlt_arena *arena, mlt_metrics *metrics,
                    struct mlt_str name, const struct mlt_json_item *item) {
  /* Ray writes a float32 NaN as this string. */
  bool is_nan = item->type == MLT_JSON_STRING && mlt_str_is(item->text, "null");
  if (item->type != MLT_JSON_NUMBER && item->type != MLT_JSON_BOOLEAN &&
      !is_nan)
    return item->type == MLT_JSON_ARRAY ? MLT_JSON_SKIP : 0;
  if (MLT_APPEND(arena, *metrics) < 0)
    return -ENOMEM;
  MLT_LAST(*metrics).value = mlt_json_number(item);
  return mlt_keep_text(arena, name, &MLT_LAST(*metrics).name);
}

void mlt_observe_metrics(struct mlt_observer *observer,
                         const struct mlt_metric *metrics, size_t count,
                         int64_t step, double time) {
  struct mlt_value value = {.kind = MLT_KIND_SCALARS,
                            .shape = MLT_SHAPE_NUMBER,
                            .step = step,
                            .time = time};
  for (size_t i = 0; i < count; i++) {
    value.tag = mlt_str(metrics[i].name);
    value.number = metrics[i].value;
    observer->value(observer, &value);
  }
}
