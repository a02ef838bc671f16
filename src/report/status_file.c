/* The status as JSON. One table for each kind of object serves both to print it
 * and to parse it. */
#include "report/own_file.h"
#include "report/status.h"

#include <errno.h>
#include <math.h>
#include <yajl/yajl_gen.h>

enum field_type { TEXT, NUMBER, STEP, FLAG };

/* Each table ends in a field with no key. */
struct field {
  const char *key;
  enum field_type type;
  size_t offset;
};

#define AT(member) offsetof(struct mlt_status, member)
static const struct field status_fields[] = {
    {"time", NUMBER, AT(time)},
    {"interval", NUMBER, AT(interval_s)},
    {"stopped", FLAG, AT(has_stopped)},
    {"stale", FLAG, AT(is_stale)},
    {0}};
#undef AT

#define AT(member) offsetof(struct mlt_status_alert, member)
static const struct field alert_fields[] = {{"alert", TEXT, AT(alert)},
                                            {"severity", TEXT, AT(severity)},
                                            {"since", NUMBER, AT(since)},
                                            {"directory", TEXT, AT(directory)},
                                            {"run", TEXT, AT(run)},
                                            {"path", TEXT, AT(path)},
                                            {"uid", NUMBER, AT(uid)},
                                            {"owner", TEXT, AT(owner)},
                                            {"job_id", TEXT, AT(job_id)},
                                            {"message", TEXT, AT(message)},
                                            {0}};
#undef AT

#define AT(member) offsetof(struct mlt_status_directory, member)
static const struct field directory_fields[] = {
    {"path", TEXT, AT(path)},
    {"interval", NUMBER, AT(interval_s)},
    {"polled", NUMBER, AT(polled)},
    {"error", TEXT, AT(error)},
    {"loading", NUMBER, AT(loading)},
    {"retired", NUMBER, AT(retired)},
    {"elsewhere", NUMBER, AT(elsewhere)},
    {"hidden", NUMBER, AT(hidden)},
    {0}};
#undef AT

#define AT(member) offsetof(struct mlt_status_job, member)
static const struct field job_fields[] = {
    {"path", TEXT, AT(path)},
    {"run", TEXT, AT(run)},
    {"state", TEXT, AT(state)},
    {"uid", NUMBER, AT(uid)},
    {"owner", TEXT, AT(owner)},
    {"job_id", TEXT, AT(job_id)},
    {"step", STEP, AT(step)},
    {"silence", NUMBER, AT(silence_s)},
    {"stall_limit", NUMBER, AT(stall_limit_s)},
    {"hangs", TEXT, AT(hangs)},
    {"crashes", TEXT, AT(crashes)},
    {"checkpoints", TEXT, AT(checkpoints)},
    {0}};
#undef AT

/* Printing */

struct printing {
  FILE *out;
  int error; /* of the first write that failed */
};

static void write_text(void *context, const char *text, size_t len) {
  struct printing *printing = context;
  if (!printing->error && fwrite_unlocked(text, 1, len, printing->out) != len)
    printing->error = errno;
}

static void print_string(yajl_gen json, const char *text) {
  yajl_gen_string(json, (const unsigned char *)text, strlen(text));
}

static void print_text(yajl_gen json, const char *text) {
  char shown[PATH_MAX];
  if (text)
    print_string(json, mlt_text_printable(shown, sizeof shown, mlt_str(text)));
  else
    yajl_gen_null(json);
}

/* To the millisecond. Whole numbers are much faster to print than doubles, and
 * no locale changes them. */
static void print_number(yajl_gen json, double number) {
  if (!(number >= 0 && number < 1e15)) {
    yajl_gen_null(json);
    return;
  }
  long long thousandths = llround(number * 1000);
  if (thousandths % 1000 == 0) {
    yajl_gen_integer(json, thousandths / 1000);
    return;
  }
  char text[32];
  int len = snprintf(text, sizeof text, "%lld.%03lld", thousandths / 1000,
                     thousandths % 1000);
  yajl_gen_number(json, text, (size_t)len);
}

static void print_step(yajl_gen json, int64_t step) {
  if (step == MLT_NO_STEP)
    yajl_gen_null(json);
  else
    yajl_gen_integer(json, step);
}

static void print_fields(yajl_gen json, const struct field *fields,
                         const void *object) {
  for (const struct field *field = fields; field->key; field++) {
    const void *value = (const char *)object + field->offset;
    print_string(json, field->key);
    if (field->type == TEXT)
      print_text(json, *(const char *const *)value);
    else if (field->type == NUMBER)
      print_number(json, *(const double *)value);
    else if (field->type == STEP)
      print_step(json, *(const int64_t *)value);
    else
      yajl_gen_bool(json, *(const bool *)value);
  }
}

static void print_object(yajl_gen json, const struct field *fields,
                         const void *object) {
  yajl_gen_map_open(json);
  print_fields(json, fields, object);
  yajl_gen_map_close(json);
}

static void print_directory(yajl_gen json,
                            const struct mlt_status_directory *directory) {
  yajl_gen_map_open(json);
  print_fields(json, directory_fields, directory);
  print_string(json, "jobs");
  yajl_gen_array_open(json);
  for (size_t i = 0; i < directory->jobs.len; i++)
    print_object(json, job_fields, &directory->jobs.at[i]);
  yajl_gen_array_close(json);
  yajl_gen_map_close(json);
}

int mlt_status_print(FILE *out, const struct mlt_status *status) {
  struct printing printing = {.out = out};
  yajl_gen json = yajl_gen_alloc(NULL);
  if (!json)
    return -ENOMEM;
  yajl_gen_config(json, yajl_gen_print_callback, write_text, &printing);
  yajl_gen_map_open(json);
  print_string(json, "status_version");
  yajl_gen_integer(json, MLT_STATUS_VERSION);
  print_fields(json, status_fields, status);
  print_string(json, "alerts");
  yajl_gen_array_open(json);
  for (size_t i = 0; i < status->alerts.len; i++)
    print_object(json, alert_fields, &status->alerts.at[i]);
  yajl_gen_array_close(json);
  print_string(json, "directories");
  yajl_gen_array_open(json);
  for (size_t i = 0; i < status->directories.len; i++)
    print_directory(json, &status->directories.at[i]);
  yajl_gen_array_close(json);
  yajl_gen_map_close(json);
  yajl_gen_free(json);
  write_text(&printing, "\n", 1);
  return -printing.error;
}

/* Parsing */

struct parsing {
  struct mlt_status *status;
  int64_t version;
};

static void set_unknown(const struct field *fields, void *object) {
  for (const struct field *field = fields; field->key; field++) {
    void *value = (char *)object + field->offset;
    if (field->type == NUMBER)
      *(double *)value = NAN;
    else if (field->type == STEP)
      *(int64_t *)value = MLT_NO_STEP;
  }
}

/* A key that we do not know, or a value of the wrong type, is passed over. */
static int take_field(struct mlt_arena *texts, const struct field *fields,
                      void *object, const struct mlt_json_item *item) {
  if (item->type == MLT_JSON_OBJECT || item->type == MLT_JSON_ARRAY)
    return MLT_JSON_SKIP;
  const struct field *field = fields;
  while (field->key && !mlt_str_is(mlt_str_base(item->path), field->key))
    field++;
  if (!field->key)
    return 0;
  void *value = (char *)object + field->offset;
  if (field->type == NUMBER) {
    *(double *)value = mlt_json_number(item);
  } else if (field->type == STEP) {
    mlt_json_integer(item, value);
  } else if (field->type == FLAG) {
    *(bool *)value = mlt_json_number(item) == 1;
  } else if (item->type == MLT_JSON_STRING) {
    const char *text = mlt_arena_text(texts, item->text);
    if (!text)
      return -ENOMEM;
    *(const char **)value = text;
  }
  return 0;
}

#define LAST(array) (&(array).at[(array).len - 1])

static int take_in_directory(struct mlt_status *status,
                             const struct mlt_json_item *item) {
  struct mlt_status_directory *directory = LAST(status->directories);
  if (mlt_json_is(item, MLT_JSON_ARRAY, "directories/[]/jobs"))
    return 0;
  if (mlt_json_is(item, MLT_JSON_OBJECT, "directories/[]/jobs/[]")) {
    struct mlt_status_job job = {0};
    set_unknown(job_fields, &job);
    return MLT_PUSH(directory->jobs, job) ? 0 : -ENOMEM;
  }
  if (mlt_str_starts(item->path, "directories/[]/jobs/") && directory->jobs.len)
    return take_field(status->texts, job_fields, LAST(directory->jobs), item);
  return take_field(status->texts, directory_fields, directory, item);
}

static int visit(void *context, const struct mlt_json_item *item) {
  struct parsing *parsing = context;
  struct mlt_status *status = parsing->status;
  if (item->type == MLT_JSON_END || item->depth == 0 ||
      mlt_json_is(item, MLT_JSON_ARRAY, "alerts") ||
      mlt_json_is(item, MLT_JSON_ARRAY, "directories"))
    return 0;
  if (mlt_json_is(item, MLT_JSON_NUMBER, "status_version")) {
    mlt_json_integer(item, &parsing->version);
    return parsing->version > MLT_STATUS_VERSION ? -EPROTO : 0;
  }
  if (mlt_json_is(item, MLT_JSON_OBJECT, "alerts/[]")) {
    struct mlt_status_alert alert = {0};
    set_unknown(alert_fields, &alert);
    return MLT_PUSH(status->alerts, alert) ? 0 : -ENOMEM;
  }
  if (mlt_json_is(item, MLT_JSON_OBJECT, "directories/[]")) {
    struct mlt_status_directory directory = {0};
    set_unknown(directory_fields, &directory);
    return MLT_PUSH(status->directories, directory) ? 0 : -ENOMEM;
  }
  if (mlt_str_starts(item->path, "alerts/") && status->alerts.len)
    return take_field(status->texts, alert_fields, LAST(status->alerts), item);
  if (mlt_str_starts(item->path, "directories/") && status->directories.len)
    return take_in_directory(status, item);
  return take_field(status->texts, status_fields, status, item);
}

int mlt_status_parse(struct mlt_str text, struct mlt_status *status,
                     char why[MLT_WHY_SIZE]) {
  *status = (struct mlt_status){.texts = mlt_arena_create(SIZE_MAX)};
  set_unknown(status_fields, status);
  struct parsing parsing = {.status = status};
  int result = -ENOMEM;
  if (status->texts)
    result =
        mlt_json_walk(mlt_text_without_bom(text), false, visit, &parsing, why);
  bool has_head = parsing.version >= 1 && isfinite(status->time) &&
                  isfinite(status->interval_s);
  if (result == 0 && !has_head) {
    snprintf(why, MLT_WHY_SIZE, "it is JSON, but not a status file");
    result = -EBADMSG;
  } else if (result == -EPROTO) {
    snprintf(why, MLT_WHY_SIZE, "it was written by a newer release");
  } else if (result == -ENOMEM) {
    snprintf(why, MLT_WHY_SIZE, "%s", strerrordesc_np(ENOMEM));
  }
  if (result < 0)
    mlt_status_clear(status);
  return result;
}

int mlt_status_load(const char *path, struct mlt_status *status,
                    char why[MLT_WHY_SIZE]) {
  mlt_buffer text = {0};
  int result = mlt_own_file_load(path, &text);
  if (result == 0)
    result = mlt_status_parse((struct mlt_str){text.at, text.len}, status, why);
  else
    snprintf(why, MLT_WHY_SIZE, "%s", strerrordesc_np(-result));
  free(text.at);
  return result;
}

void mlt_status_clear(struct mlt_status *status) {
  for (size_t i = 0; i < status->directories.len; i++)
    free(status->directories.at[i].jobs.at);
  free(status->directories.at);
  free(status->alerts.at);
  mlt_arena_release(status->texts);
  *status = (struct mlt_status){0};
}
