#include "base/json.h"

#include "base/containers.h"

#include <errno.h>
#include <math.h>
#include <setjmp.h>
#include <stdio.h>
#include <yajl/yajl_parse.h>

/* What yajl is fed in place of Python's bare words. */
#define NAN_TEXT "0e99999"
#define INFINITY_TEXT "1e99999"

struct level {
  size_t path_len, count;
  bool is_array;
};

struct walk {
  mlt_json_visitor *visit;
  void *context;
  char *why;
  int status;
  size_t depth, skipped_depth, path_len;
  struct level levels[MLT_JSON_MAX_DEPTH];
  char path[MLT_JSON_MAX_PATH];

  /* yajl never checks an allocation, so one that fails jumps out of it. */
  void *blocks[16];
  jmp_buf out_of_memory;
};

static void **slot_of(struct walk *walk, const void *block) {
  size_t i = 0;
  while (i + 1 < MLT_LEN(walk->blocks) && walk->blocks[i] != block)
    i++;
  return &walk->blocks[i];
}

static void *resize_block(void *context, void *block, size_t size) {
  struct walk *walk = context;
  void **slot = slot_of(walk, block);
  void *resized = *slot == block ? realloc(block, size) : NULL;
  if (!resized)
    longjmp(walk->out_of_memory, 1);
  return *slot = resized;
}

static void *new_block(void *context, size_t size) {
  return resize_block(context, NULL, size);
}

static void free_block(void *context, void *block) {
  if (block)
    *slot_of(context, block) = NULL;
  free(block);
}

static int refuse(struct walk *walk, const char *what, int limit) {
  snprintf(walk->why, MLT_WHY_SIZE, "JSON %s %d", what, limit);
  walk->status = -EBADMSG;
  return 0;
}

static int on_key(void *context, const unsigned char *key, size_t len) {
  struct walk *walk = context;
  if (walk->skipped_depth)
    return 1;
  size_t used = walk->levels[walk->depth - 1].path_len;
  if (len >= sizeof walk->path - used)
    return refuse(walk, "keys whose joined length is over", MLT_JSON_MAX_PATH);
  if (walk->depth > 1)
    walk->path[used++] = '/';
  memcpy(walk->path + used, key, len);
  walk->path_len = used + len;
  return 1;
}

static int emit(struct walk *walk, enum mlt_json_type type, const char *text,
                size_t len) {
  if (walk->skipped_depth)
    return 1;
  size_t index = 0;
  if (walk->depth && type != MLT_JSON_END) {
    struct level *level = &walk->levels[walk->depth - 1];
    if (level->is_array && !on_key(walk, (const unsigned char *)"[]", 2))
      return 0;
    index = level->count++;
  }
  struct mlt_json_item item = {
      type, {walk->path, walk->path_len}, {text, len}, walk->depth, index};
  walk->status = walk->visit(walk->context, &item);
  return walk->status >= 0;
}

static int enter(struct walk *walk, enum mlt_json_type type) {
  if (walk->depth == MLT_JSON_MAX_DEPTH)
    return refuse(walk, "nested deeper than", MLT_JSON_MAX_DEPTH);
  if (!emit(walk, type, "", 0))
    return 0;
  walk->levels[walk->depth++] =
      (struct level){walk->path_len, 0, type == MLT_JSON_ARRAY};
  if (!walk->skipped_depth && walk->status == MLT_JSON_SKIP)
    walk->skipped_depth = walk->depth;
  return 1;
}

static int on_end(void *context) {
  struct walk *walk = context;
  walk->path_len = walk->levels[--walk->depth].path_len;
  int going = emit(walk, MLT_JSON_END, "", 0);
  if (walk->depth < walk->skipped_depth)
    walk->skipped_depth = 0;
  return going;
}

static int on_object(void *walk) { return enter(walk, MLT_JSON_OBJECT); }
static int on_array(void *walk) { return enter(walk, MLT_JSON_ARRAY); }
static int on_null(void *walk) { return emit(walk, MLT_JSON_NULL, "", 0); }
static int on_boolean(void *walk, int value) {
  return emit(walk, MLT_JSON_BOOLEAN, value ? "1" : "0", 1);
}
static int on_number(void *walk, const char *text, size_t len) {
  return emit(walk, MLT_JSON_NUMBER, text, len);
}
static int on_string(void *walk, const unsigned char *text, size_t len) {
  return emit(walk, MLT_JSON_STRING, (const char *)text, len);
}

/* Follows quotes and escapes from `*at` up to `target`. */
static bool is_in_string(const char **at, const char *target, bool *inside) {
  for (; *at < target; ++*at) {
    if (**at == '"')
      *inside = !*inside;
    else if (**at == '\\')
      ++*at;
  }
  return *inside;
}

static bool feed(yajl_handle parser, const char *from, const char *to) {
  return yajl_parse(parser, (const unsigned char *)from, (size_t)(to - from)) ==
         yajl_status_ok;
}

static const char *find(const char *from, const char *end, const char *word) {
  while ((from = memchr(from, word[0], (size_t)(end - from)))) {
    if (mlt_str_starts((struct mlt_str){from, (size_t)(end - from)}, word))
      return from;
    from++;
  }
  return end;
}

/* Feeds the text in pieces, with a number in place of each bare word. */
static bool feed_python(yajl_handle parser, struct mlt_str text) {
  static const struct {
    const char *word, *number;
  } words[] = {{"NaN", " " NAN_TEXT " "}, {"Infinity", " " INFINITY_TEXT " "}};
  const char *fed = text.at, *followed = text.at, *end = text.at + text.len;
  const char *next[] = {find(fed, end, "NaN"), find(fed, end, "Infinity")};
  bool inside = false;
  for (;;) {
    size_t which = next[1] < next[0];
    const char *at = next[which], *number = words[which].number;
    if (at == end)
      return feed(parser, fed, end);
    number += which == 1 && at > text.at && at[-1] == '-'; /* keep its sign */
    const char *after = at + strlen(words[which].word);
    /* What follows mostly settles it, without following every quote. */
    if ((after == end || strchr(",]} \t\r\n", *after)) &&
        !is_in_string(&followed, at, &inside)) {
      if (!feed(parser, fed, at) ||
          !feed(parser, number, number + strlen(number)))
        return false;
      fed = after;
    }
    next[which] = find(after, end, words[which].word);
  }
}

static int parse(struct walk *walk, struct mlt_str text, bool several) {
  static const yajl_callbacks callbacks = {
      on_null,   on_boolean, NULL,   NULL,     on_number, on_string,
      on_object, on_key,     on_end, on_array, on_end};
  yajl_alloc_funcs memory = {new_block, resize_block, free_block, walk};
  yajl_handle parser = yajl_alloc(&callbacks, &memory, walk);
  yajl_config(parser, yajl_dont_validate_strings, 1);
  yajl_config(parser, yajl_allow_multiple_values, several);
  if (feed_python(parser, text) &&
      yajl_complete_parse(parser) == yajl_status_ok)
    return 0;
  if (walk->status < 0)
    return walk->status;
  /* The short form quotes nothing from the file. */
  struct mlt_str cause =
      mlt_str_trim(mlt_str((const char *)yajl_get_error(parser, 0, NULL, 0)));
  snprintf(walk->why, MLT_WHY_SIZE, "not valid JSON (%.*s)", (int)cause.len,
           cause.at);
  return -EBADMSG;
}

static int parse_guarded(struct walk *walk, struct mlt_str text, bool several) {
  if (setjmp(walk->out_of_memory))
    return -ENOMEM;
  return parse(walk, text, several);
}

int mlt_json_walk(struct mlt_str text, bool several, mlt_json_visitor *visit,
                  void *context, char why[MLT_WHY_SIZE]) {
  struct walk walk; /* too large to clear for every row */
  memset(&walk, 0, offsetof(struct walk, levels));
  memset(walk.blocks, 0, sizeof walk.blocks);
  walk.visit = visit;
  walk.context = context;
  walk.why = why;
  int status = parse_guarded(&walk, text, several);
  for (size_t i = 0; i < MLT_LEN(walk.blocks); i++)
    if (walk.blocks[i])
      free(walk.blocks[i]);
  return status;
}

double mlt_json_number(const struct mlt_json_item *item) {
  double value;
  bool numeric =
      item->type == MLT_JSON_NUMBER || item->type == MLT_JSON_BOOLEAN;
  if (!numeric || mlt_str_is(item->text, NAN_TEXT) ||
      !mlt_str_number(item->text, &value))
    return NAN;
  return value;
}

bool mlt_json_integer(const struct mlt_json_item *item, int64_t *out) {
  return item->type == MLT_JSON_NUMBER && !mlt_str_is(item->text, NAN_TEXT) &&
         mlt_str_integer(item->text, out);
}
