/* Reads a block of options by a table, and words what is wrong with them. */
#ifndef MLT_SETTINGS_H
#define MLT_SETTINGS_H
#include "plugin/collectd.h"

#include "base/log.h"

/* The most that an option in seconds may be. */
#define MLT_YEARS_S 1e9

struct mlt_setting {
  const char *name;
  /* `field` is `offset` into the block's target. Returns 0, or mlt_wrong().
   * NULL for an option that is read in a pass of its own. */
  int (*read)(const struct mlt_setting *, const oconfig_item_t *, void *field);
  size_t offset;
  double least, most; /* for numbers */
  bool is_block;
};

/* Begins the `read` function of a struct mlt_setting. */
#define MLT_OPTION_READER(name)                                                \
  static int name(__attribute__((unused)) const struct mlt_setting *setting,   \
                  const oconfig_item_t *item, void *field)

/* The table ends with a row that has no name. Returns 0 or -1. */
int mlt_settings_read(const oconfig_item_t *block,
                      const struct mlt_setting *table, void *target);

/* Logs the option, its place and the complaint. Returns -1. */
MLT_PRINTF(2)
int mlt_wrong(const oconfig_item_t *item, const char *format, ...);

/* The item's one argument, if it is a string that is not empty; else NULL. */
const char *mlt_only_text(const oconfig_item_t *item);
/* True if the item has `count` arguments, all numbers or all strings. */
bool mlt_has_numbers(const oconfig_item_t *item, int count);
bool mlt_has_texts(const oconfig_item_t *item, int count);

/* Readers, for a field that is a char *, a bool, a double and a size_t. */
int mlt_read_text(const struct mlt_setting *, const oconfig_item_t *,
                  void *field);
int mlt_read_flag(const struct mlt_setting *, const oconfig_item_t *,
                  void *field);
int mlt_read_number(const struct mlt_setting *, const oconfig_item_t *,
                    void *field);
int mlt_read_count(const struct mlt_setting *, const oconfig_item_t *,
                   void *field);
/* Adds to a field that is an mlt_patterns. */
int mlt_read_pattern(const struct mlt_setting *, const oconfig_item_t *,
                     void *field);
/* Sets `*is_second` by which of two words the item has. */
int mlt_read_choice(const oconfig_item_t *item, const char *first,
                    const char *second, bool *is_second);
#endif
