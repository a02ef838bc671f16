#include "relay/alertmanager_json.h"

#include "base/containers.h"
#include "base/json.h"

#include <errno.h>
#include <math.h>
#include <time.h>

#define NAME_PREFIX "mltrain_"
#define NAME_START "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_"

enum {
  NAME_SIZE = 64,
  LABEL_SIZE = 256,
  ANNOTATION_SIZE = 1024,
  MAX_MEMBERS = MLT_ALERTMANAGER_MAX_ANNOTATIONS + 2,
};

/* The server refuses an alert that has any other name in it. */
static bool is_label_name(const char *name) {
  return strspn(name, NAME_START) > 0 &&
         strspn(name, NAME_START "0123456789") == strlen(name);
}

/* Printable text is valid UTF-8 with no control codes, so only two characters
 * are left to escape. yajl's generator cannot survive a failed allocation. */
static void write_string(FILE *out, const char *text, size_t size) {
  char shown[ANNOTATION_SIZE];
  fputc('"', out);
  for (const char *at = mlt_text_printable(shown, size, mlt_str(text)); *at;
       at++) {
    if (*at == '"' || *at == '\\')
      fputc('\\', out);
    fputc(*at, out);
  }
  fputc('"', out);
}

/* Returns memory to free, or NULL. */
static char *join_members(const struct mlt_annotation *members, size_t count,
                          size_t value_size) {
  char *text = NULL;
  size_t len;
  FILE *out = open_memstream(&text, &len);
  if (!out)
    return NULL;
  const char *separator = "";
  for (size_t i = 0; i < count; i++) {
    struct mlt_annotation member = members[i];
    if (!member.value || !*member.value || !is_label_name(member.name))
      continue;
    fprintf(out, "%s\"%s\":", separator, member.name);
    write_string(out, member.value, value_size);
    separator = ",";
  }
  bool has_failed = ferror(out);
  if (fclose(out) != 0 || has_failed) {
    free(text);
    return NULL;
  }
  return text;
}

bool mlt_alert_json_make(const struct mlt_alertmanager_alert *alert,
                         struct mlt_alert_json *out) {
  char name[LABEL_SIZE];
  snprintf(name, sizeof name, NAME_PREFIX "%s", alert->name);
  const struct mlt_annotation identity[] = {
      {"alertname", name}, {"instance", alert->instance}, {"run", alert->run}};
  const struct mlt_annotation labels[] = {{"severity", alert->severity},
                                          {"owner", alert->owner},
                                          {"job_id", alert->job_id}};
  struct mlt_annotation annotations[MAX_MEMBERS] = {{"message", alert->message},
                                                    {"path", alert->path}};
  size_t count = 2;
  for (size_t i = 0; i < alert->annotation_count && count < MAX_MEMBERS; i++)
    annotations[count++] = alert->annotations[i];

  out->identity = join_members(identity, MLT_LEN(identity), LABEL_SIZE);
  out->labels = join_members(labels, MLT_LEN(labels), LABEL_SIZE);
  out->annotations = join_members(annotations, count, ANNOTATION_SIZE);
  if (out->identity && out->labels && out->annotations)
    return true;
  mlt_alert_json_free(out);
  return false;
}

void mlt_alert_json_free(struct mlt_alert_json *json) {
  free(json->identity);
  free(json->labels);
  free(json->annotations);
  *json = (struct mlt_alert_json){0};
}

static void write_time(FILE *out, const char *name, double seconds) {
  time_t whole = (time_t)seconds;
  struct tm parts;
  char text[32];
  strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%S", gmtime_r(&whole, &parts));
  fprintf(out, "\"%s\":\"%s.%03dZ\"", name, text,
          (int)((seconds - (double)whole) * 1000));
}

void mlt_alert_json_write(FILE *out, const struct mlt_alert_json *json,
                          struct mlt_alert_times times) {
  fprintf(out, "{\"labels\":{%s%s%s},\"annotations\":{%s", json->identity,
          *json->labels ? "," : "", json->labels, json->annotations);
  if (times.ended_at != 0) {
    fputs(*json->annotations ? "," : "", out);
    write_time(out, "ended", times.ended_at);
  }
  fputs("},", out);
  /* The server refuses an alert that ends before it starts, as one might seem
   * to after the clock has been set back. */
  write_time(out, "startsAt", fmin(times.starts_at, times.ends_at));
  fputc(',', out);
  write_time(out, "endsAt", times.ends_at);
  fputc('}', out);
}

/* The parts of one alert, as they are read. */
struct listed {
  char name[LABEL_SIZE], severity[LABEL_SIZE], instance[LABEL_SIZE];
  char run[LABEL_SIZE], owner[LABEL_SIZE], job_id[LABEL_SIZE];
  char message[ANNOTATION_SIZE], path[ANNOTATION_SIZE];
  struct {
    char name[NAME_SIZE], value[ANNOTATION_SIZE];
  } others[MLT_ALERTMANAGER_MAX_ANNOTATIONS];
  size_t other_count;
};

struct list_reader {
  struct listed alert;
  mlt_alert_json_visitor *visit;
  void *context;
};

static void take_string(struct listed *alert,
                        const struct mlt_json_item *item) {
  const struct {
    const char *path;
    char *out;
    size_t size;
  } fields[] = {
      {"[]/labels/alertname", alert->name, LABEL_SIZE},
      {"[]/labels/severity", alert->severity, LABEL_SIZE},
      {"[]/labels/instance", alert->instance, LABEL_SIZE},
      {"[]/labels/run", alert->run, LABEL_SIZE},
      {"[]/labels/owner", alert->owner, LABEL_SIZE},
      {"[]/labels/job_id", alert->job_id, LABEL_SIZE},
      {"[]/annotations/message", alert->message, ANNOTATION_SIZE},
      {"[]/annotations/path", alert->path, ANNOTATION_SIZE},
  };
  for (size_t i = 0; i < MLT_LEN(fields); i++) {
    if (mlt_str_is(item->path, fields[i].path)) {
      mlt_str_copy(fields[i].out, fields[i].size, item->text);
      return;
    }
  }
  const char *prefix = "[]/annotations/";
  if (!mlt_str_starts(item->path, prefix) ||
      alert->other_count == MLT_LEN(alert->others))
    return;
  size_t at = alert->other_count++;
  mlt_str_copy(alert->others[at].name, NAME_SIZE,
               mlt_str_from(item->path, strlen(prefix)));
  mlt_str_copy(alert->others[at].value, ANNOTATION_SIZE, item->text);
}

static void hand_over(const struct list_reader *reader) {
  const struct listed *listed = &reader->alert;
  if (!mlt_str_starts(mlt_str(listed->name), NAME_PREFIX))
    return;
  struct mlt_annotation others[MLT_LEN(listed->others)];
  for (size_t i = 0; i < listed->other_count; i++)
    others[i] = (struct mlt_annotation){listed->others[i].name,
                                        listed->others[i].value};
  struct mlt_alertmanager_alert alert = {
      .name = listed->name + strlen(NAME_PREFIX),
      .severity = listed->severity,
      .instance = listed->instance,
      .run = listed->run,
      .owner = listed->owner,
      .job_id = listed->job_id,
      .message = listed->message,
      .path = listed->path,
      .annotations = others,
      .annotation_count = listed->other_count,
  };
  reader->visit(reader->context, &alert);
}

static int take_item(void *context, const struct mlt_json_item *item) {
  struct list_reader *reader = context;
  if (item->depth == 0 && item->type != MLT_JSON_ARRAY &&
      item->type != MLT_JSON_END)
    return -EBADMSG;
  if (mlt_json_is(item, MLT_JSON_OBJECT, "[]"))
    memset(&reader->alert, 0, sizeof reader->alert);
  else if (mlt_json_is(item, MLT_JSON_END, "[]"))
    hand_over(reader);
  else if (item->type == MLT_JSON_STRING)
    take_string(&reader->alert, item);
  return 0;
}

int mlt_alert_json_read(struct mlt_str text, mlt_alert_json_visitor *visit,
                        void *context) {
  struct list_reader reader = {.visit = visit, .context = context};
  char why[MLT_WHY_SIZE];
  return mlt_json_walk(text, false, take_item, &reader, why);
}
