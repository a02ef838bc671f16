#include "config/patterns.h"

#include "base/text.h"

#include <errno.h>

static int compile(struct mlt_pattern *pattern, char *why, size_t why_size) {
  pattern->regex = malloc(sizeof *pattern->regex);
  if (!pattern->regex)
    return -ENOMEM;
  int error = regcomp(pattern->regex, pattern->text, REG_EXTENDED | REG_NOSUB);
  if (!error)
    return 0;
  regerror(error, pattern->regex, why, why_size);
  free(pattern->regex);
  return -EINVAL;
}

int mlt_patterns_add(mlt_patterns *patterns, const char *text, char *why,
                     size_t why_size) {
  struct mlt_str body = mlt_str(text);
  bool is_regex = body.len > 2 && text[0] == '/' && mlt_str_ends(body, "/");
  if (is_regex)
    body = (struct mlt_str){text + 1, body.len - 2};
  if (!MLT_RESERVE(*patterns, 1))
    return -ENOMEM;
  struct mlt_pattern pattern = {mlt_str_dup(body), NULL};
  if (!pattern.text)
    return -ENOMEM;
  int status = is_regex ? compile(&pattern, why, why_size) : 0;
  if (status < 0) {
    free(pattern.text);
    return status;
  }
  patterns->at[patterns->len++] = pattern;
  return 0;
}

static bool matches(const struct mlt_pattern *pattern, const char *text) {
  if (pattern->regex)
    return regexec(pattern->regex, text, 0, NULL, 0) == 0;
  return strcmp(pattern->text, text) == 0;
}

bool mlt_patterns_match(const mlt_patterns *patterns, const char *text) {
  for (size_t i = 0; i < patterns->len; i++)
    if (matches(&patterns->at[i], text))
      return true;
  return false;
}

void mlt_patterns_clear(mlt_patterns *patterns) {
  for (size_t i = 0; i < patterns->len; i++) {
    struct mlt_pattern *pattern = &patterns->at[i];
    if (pattern->regex)
      regfree(pattern->regex);
    free(pattern->regex);
    free(pattern->text);
  }
  free(patterns->at);
  *patterns = (mlt_patterns){0};
}
