#include "stats/tags.h"

#include "base/text.h"

static bool is_separator(char c) {
  return c == '/' || c == '_' || c == '-' || c == '.' || c == ' ';
}

static struct mlt_str next_word(const char **rest) {
  while (is_separator(**rest))
    ++*rest;
  const char *start = *rest;
  while (**rest && !is_separator(**rest))
    ++*rest;
  return (struct mlt_str){start, (size_t)(*rest - start)};
}

static bool is_word(struct mlt_str word, const char *wanted) {
  return word.len == strlen(wanted) && (word.at[0] | ' ') == wanted[0] &&
         !strncasecmp(word.at, wanted, word.len);
}

static bool means_validation(struct mlt_str word) {
  return is_word(word, "val") || is_word(word, "valid") ||
         is_word(word, "validation") || is_word(word, "eval") ||
         is_word(word, "evaluation") || is_word(word, "dev");
}

bool mlt_tag_is_evaluation(const char *tag) {
  for (struct mlt_str word; (word = next_word(&tag)).len;)
    if (means_validation(word) || is_word(word, "test") ||
        is_word(word, "hp") || is_word(word, "hparam"))
      return true;
  return false;
}

bool mlt_tag_is_loss(const char *tag) { return strcasestr(tag, "loss"); }

bool mlt_tag_is_validation_loss(const char *tag) {
  bool has_loss = false, has_validation = false;
  for (struct mlt_str word; (word = next_word(&tag)).len;) {
    if (is_word(word, "loss"))
      has_loss = true;
    else if (means_validation(word))
      has_validation = true;
    else if (!is_word(word, "epoch"))
      return false;
  }
  return has_loss && has_validation;
}
