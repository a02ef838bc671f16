#include "plugin/settings.h"

#include "config/patterns.h"

#include <math.h>

/* collectd's parser leaves `parent` unreliable, so a failed block adds a line
 * of its own that says where the mistake is. */
int mlt_wrong(const oconfig_item_t *item, const char *format, ...) {
  char complaint[768];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(complaint, sizeof complaint, format, arguments);
  va_end(arguments);
  if (item->values_num > 0 && item->values[0].type == OCONFIG_TYPE_STRING)
    MLT_LOG(LOG_ERR, "%s \"%s\": %s", item->key, item->values[0].value.string,
            complaint);
  else
    MLT_LOG(LOG_ERR, "%s: %s", item->key, complaint);
  return -1;
}

static int refuse_unknown(const oconfig_item_t *item,
                          const oconfig_item_t *block,
                          const struct mlt_setting *table) {
  char names[640] = "";
  size_t len = 0;
  for (const struct mlt_setting *row = table; row->name && len < sizeof names;
       row++)
    len += (size_t)snprintf(names + len, sizeof names - len, "%s%s",
                            row == table ? "" : ", ", row->name);
  return mlt_wrong(item, "no such option in this <%s>, which takes %s",
                   block->key, names);
}

int mlt_settings_read(const oconfig_item_t *block,
                      const struct mlt_setting *table, void *target) {
  int status = 0;
  for (int i = 0; i < block->children_num; i++) {
    const oconfig_item_t *item = &block->children[i];
    const struct mlt_setting *row = table;
    while (row->name && strcasecmp(row->name, item->key) != 0)
      row++;
    if (!row->name)
      status = refuse_unknown(item, block, table);
    else if (item->children_num && !row->is_block)
      status = mlt_wrong(item, "this option is not a block");
    else if (row->read &&
             row->read(row, item, (char *)target + row->offset) != 0)
      status = -1;
  }
  if (status != 0)
    return mlt_wrong(block, "this block is not valid; see collectd-mltrain(5)");
  return 0;
}

static bool has_values(const oconfig_item_t *item, int count, int type) {
  for (int i = 0; i < item->values_num; i++)
    if (item->values[i].type != type)
      return false;
  return item->values_num == count;
}

bool mlt_has_numbers(const oconfig_item_t *item, int count) {
  return has_values(item, count, OCONFIG_TYPE_NUMBER);
}

bool mlt_has_texts(const oconfig_item_t *item, int count) {
  return has_values(item, count, OCONFIG_TYPE_STRING);
}

const char *mlt_only_text(const oconfig_item_t *item) {
  if (!mlt_has_texts(item, 1) || !*item->values[0].value.string)
    return NULL;
  return item->values[0].value.string;
}

int mlt_read_text(const struct mlt_setting *setting, const oconfig_item_t *item,
                  void *field) {
  (void)setting;
  if (!mlt_only_text(item))
    return mlt_wrong(item, "needs one string that is not empty");
  if (cf_util_get_string(item, field) != 0)
    return mlt_wrong(item, "out of memory");
  return 0;
}

int mlt_read_flag(const struct mlt_setting *setting, const oconfig_item_t *item,
                  void *field) {
  (void)setting;
  if (cf_util_get_boolean(item, field) != 0)
    return mlt_wrong(item, "needs true or false");
  return 0;
}

static bool is_in_range(const struct mlt_setting *setting,
                        const oconfig_item_t *item) {
  return mlt_has_numbers(item, 1) &&
         item->values[0].value.number >= setting->least &&
         item->values[0].value.number <= setting->most;
}

int mlt_read_number(const struct mlt_setting *setting,
                    const oconfig_item_t *item, void *field) {
  if (!is_in_range(setting, item))
    return mlt_wrong(item, "needs one number from %.15g to %.15g",
                     setting->least, setting->most);
  *(double *)field = item->values[0].value.number;
  return 0;
}

int mlt_read_count(const struct mlt_setting *setting,
                   const oconfig_item_t *item, void *field) {
  if (!is_in_range(setting, item) || fmod(item->values[0].value.number, 1) != 0)
    return mlt_wrong(item, "needs one whole number from %.15g to %.15g",
                     setting->least, setting->most);
  *(size_t *)field = (size_t)item->values[0].value.number;
  return 0;
}

int mlt_read_pattern(const struct mlt_setting *setting,
                     const oconfig_item_t *item, void *field) {
  (void)setting;
  char why[128] = "out of memory";
  if (!mlt_only_text(item))
    return mlt_wrong(item, "needs one name, or one /regular expression/");
  if (mlt_patterns_add(field, mlt_only_text(item), why, sizeof why) != 0)
    return mlt_wrong(item, "%s", why);
  return 0;
}

int mlt_read_choice(const oconfig_item_t *item, const char *first,
                    const char *second, bool *is_second) {
  const char *word = mlt_only_text(item);
  if (!word || (strcasecmp(word, first) != 0 && strcasecmp(word, second) != 0))
    return mlt_wrong(item, "needs \"%s\" or \"%s\"", first, second);
  *is_second = strcasecmp(word, second) == 0;
  return 0;
}
