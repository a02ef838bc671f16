#include "alert/line.h"

#include "base/owner.h"
#include "reader/boilerplate.h"

#include <limits.h>
#include <stdio.h>

enum {
  LEAST_PATH = 64, /* bytes that a path keeps, however long the text is */
  LABEL_SIZE = 33,
  PATH_SIZE = 4 * PATH_MAX, /* a byte that is not printable takes four */
};
#define GAP "..."

static void say_label(struct mlt_alert_text *out, const char *name,
                      const char *value) {
  if (!*value)
    return;
  char shown[LABEL_SIZE];
  mlt_say(out, "%s%s %s", *out->text ? ", " : " [", name,
          mlt_text_printable(shown, sizeof shown, mlt_str(value)));
}

static void say_labels(struct mlt_alert_text *out,
                       const struct mlt_alert *alert) {
  char owner[MLT_OWNER_SIZE];
  say_label(out, "owner", mlt_owner_name(owner, alert->owner));
  say_label(out, "job", alert->job_id);
  say_label(out, "container", alert->container);
  say_label(out, "host", alert->host);
  if (*out->text)
    mlt_say(out, "]");
}

/* The bytes from `from` up to `to` are more than the gap that replaces them. */
static void leave_out(char *from, const char *to) {
  char *rest = mempcpy(from, GAP, strlen(GAP));
  memmove(rest, to, strlen(to) + 1);
}

/* The last name stays in any case. */
static void drop_boilerplate(char *path, size_t room) {
  char *name = path;
  while (strlen(path) > room && strchr(name, '/')) {
    size_t len = strcspn(name, "/");
    if (len > strlen(GAP) && mlt_is_boilerplate((struct mlt_str){name, len}))
      leave_out(name, name + len);
    name = strchr(name, '/') + 1;
  }
}

static bool is_inside_character(char byte) { return (byte & 0xC0) == 0x80; }

/* A path's start tells whose it is, and its end which run. */
static void drop_middle(char *path, size_t room) {
  size_t len = strlen(path);
  if (len <= room)
    return;
  size_t kept = room - strlen(GAP);
  char *from = path + kept / 2, *to = path + len - (kept - kept / 2);
  while (is_inside_character(*from))
    from--;
  while (is_inside_character(*to))
    to++;
  leave_out(from, to);
}

char *mlt_alert_line(char out[MLT_ALERT_MESSAGE_SIZE], const char *subject,
                     const char *text, const struct mlt_alert *alert) {
  struct mlt_alert_text labels = {""};
  say_labels(&labels, alert);
  size_t room = MLT_ALERT_MESSAGE_SIZE - sizeof ": " - strlen(labels.text);

  char path[PATH_SIZE], words[MLT_ALERT_MESSAGE_SIZE];
  mlt_text_printable(path, sizeof path, mlt_str(subject));
  mlt_text_printable(words, room - LEAST_PATH + 1, mlt_str(text));
  size_t path_room = room - strlen(words);
  drop_boilerplate(path, path_room);
  drop_middle(path, path_room);
  /* A short path leaves more room for the text. */
  mlt_text_printable(words, room - strlen(path) + 1, mlt_str(text));

  stpcpy(stpcpy(stpcpy(stpcpy(out, path), ": "), words), labels.text);
  return out;
}
