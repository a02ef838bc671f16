#include "io/state.h"

#include "io/root.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <unistd.h>

enum { MAX_STATE_BYTES = 1 << 30 };

struct parsing {
  mlt_ledgers *ledgers;
  int64_t version;
};

void mlt_state_clear(mlt_ledgers *ledgers) {
  for (size_t i = 0; i < ledgers->len; i++)
    mlt_ledger_clear(&ledgers->at[i]);
  free(ledgers->at);
  *ledgers = (mlt_ledgers){0};
}

static int take_hex(const struct mlt_json_item *item, uint64_t *out) {
  char text[17], *end;
  mlt_str_copy(text, sizeof text, item->text);
  *out = strtoull(text, &end, 16);
  return item->text.len == 16 && end == text + 16 ? 0 : -EINVAL;
}

static int take_name(const struct mlt_json_item *item, char *out, size_t size) {
  static const char safe[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
                             "abcdefghijklmnopqrstuvwxyz0123456789_-";
  mlt_str_copy(out, size, item->text);
  return strspn(out, safe) == item->text.len ? 0 : -EINVAL;
}

static double finite_or_zero(double time) { return isfinite(time) ? time : 0; }

static int take_mark(struct mlt_file_mark *mark, struct mlt_str key,
                     const struct mlt_json_item *item) {
  int64_t whole = 0;
  mlt_json_integer(item, &whole);
  if (mlt_str_is(key, "file"))
    return take_hex(item, &mark->file);
  if (mlt_str_is(key, "identity"))
    return take_hex(item, &mark->mark.identity);
  if (mlt_str_is(key, "position"))
    mark->mark.position = (uint64_t)whole;
  else if (mlt_str_is(key, "count"))
    mark->mark.count = (uint64_t)whole;
  else if (mlt_str_is(key, "time"))
    mark->mark.time = finite_or_zero(mlt_json_number(item));
  return 0;
}

static int take_open(struct mlt_open_item *open, struct mlt_str key,
                     const struct mlt_json_item *item) {
  if (mlt_str_is(key, "job"))
    return take_name(item, open->job, sizeof open->job);
  if (mlt_str_is(key, "run"))
    return take_name(item, open->run, sizeof open->run);
  if (mlt_str_is(key, "alert"))
    return take_name(item, open->alert, sizeof open->alert);
  int64_t severity;
  if (mlt_str_is(key, "severity") && mlt_json_integer(item, &severity))
    open->severity = severity >= 2 ? 2 : severity >= 1;
  return 0;
}

static int take_in_ledger(struct mlt_ledger *ledger, struct mlt_str path,
                          const struct mlt_json_item *item) {
  bool pushed = true;
  if (mlt_str_is(path, "scope"))
    return take_name(item, ledger->scope, sizeof ledger->scope);
  if (mlt_str_starts(path, "marks/[]/") && ledger->marks.len)
    return take_mark(&ledger->marks.at[ledger->marks.len - 1],
                     mlt_str_base(path), item);
  if (mlt_str_starts(path, "open/[]/") && ledger->open.len)
    return take_open(&ledger->open.at[ledger->open.len - 1], mlt_str_base(path),
                     item);
  if (mlt_str_is(path, "time")) {
    ledger->time = finite_or_zero(mlt_json_number(item));
  } else if (mlt_str_is(path, "marks/[]")) {
    pushed = MLT_PUSH(ledger->marks, (struct mlt_file_mark){0});
  } else if (mlt_str_is(path, "open/[]")) {
    pushed = MLT_PUSH(ledger->open, (struct mlt_open_item){0});
  } else if (mlt_str_is(path, "acknowledged/[]")) {
    uint64_t id;
    if (take_hex(item, &id) < 0)
      return -EINVAL;
    pushed = MLT_PUSH(ledger->acknowledged, id);
  }
  return pushed ? 0 : -ENOMEM;
}

static int visit(void *context, const struct mlt_json_item *item) {
  static const char inside[] = "ledgers/[]/";
  struct parsing *parsing = context;
  mlt_ledgers *ledgers = parsing->ledgers;
  if (item->type == MLT_JSON_END)
    return 0;
  if (mlt_str_is(item->path, "version")) {
    mlt_json_integer(item, &parsing->version);
    return parsing->version > MLT_STATE_VERSION ? -EPROTO : 0;
  }
  if (mlt_json_is(item, MLT_JSON_OBJECT, "ledgers/[]"))
    return MLT_PUSH(*ledgers, (struct mlt_ledger){0}) ? 0 : -ENOMEM;
  if (mlt_str_starts(item->path, inside) && ledgers->len)
    return take_in_ledger(&ledgers->at[ledgers->len - 1],
                          mlt_str_from(item->path, strlen(inside)), item);
  return 0;
}

int mlt_state_parse(struct mlt_str text, mlt_ledgers *ledgers,
                    char why[MLT_WHY_SIZE]) {
  struct parsing parsing = {ledgers, 0};
  int status = mlt_json_walk(text, false, visit, &parsing, why);
  if (status == -EPROTO) {
    snprintf(why, MLT_WHY_SIZE,
             "version %" PRId64 " is newer than this release's %d",
             parsing.version, MLT_STATE_VERSION);
  } else if (status == -EINVAL || (status == 0 && parsing.version < 1)) {
    snprintf(why, MLT_WHY_SIZE, "%s",
             status ? "it holds a malformed name or id" : "it has no version");
    status = -EBADMSG;
  } else if (status == -ENOMEM) {
    snprintf(why, MLT_WHY_SIZE, "%s", strerrordesc_np(ENOMEM));
  }
  if (status < 0)
    mlt_state_clear(ledgers);
  return status;
}

int mlt_state_load(const char *path, mlt_ledgers *ledgers,
                   char why[MLT_WHY_SIZE]) {
  struct mlt_root root = {.follow_symlinks = true};
  struct mlt_stamp stamp;
  mlt_buffer text = {0};
  char directory[PATH_MAX] = ".";
  const char *name = mlt_str_base(mlt_str(path)).at;
  if (name != path)
    mlt_str_copy(directory, sizeof directory,
                 (struct mlt_str){path, (size_t)(name - path)});
  int status = mlt_root_open(&root, directory);
  if (status == 0)
    status = mlt_root_load(&root, name, MAX_STATE_BYTES, false, &text, &stamp);
  mlt_root_close(&root);
  if (status == 0)
    status = mlt_state_parse((struct mlt_str){text.at, text.len}, ledgers, why);
  else
    snprintf(why, MLT_WHY_SIZE, "%s", strerrordesc_np(-status));
  free(text.at);
  return status;
}

/* Every string is a safe name, so none needs escaping. Ids are strings because
 * many JSON tools round numbers above 2^53. */
static void print_ledger(FILE *out, const struct mlt_ledger *ledger) {
  fprintf(out, "\n {\"scope\": \"%s\", \"time\": %.3f,\n  \"marks\": [",
          ledger->scope, ledger->time);
  for (size_t i = 0; i < ledger->marks.len; i++) {
    const struct mlt_mark *mark = &ledger->marks.at[i].mark;
    fprintf(out,
            "%s\n   {\"file\": \"%016" PRIx64 "\", \"identity\": \"%016" PRIx64
            "\", \"position\": %" PRIu64 ", \"count\": %" PRIu64
            ", \"time\": %.17g}",
            i ? "," : "", ledger->marks.at[i].file, mark->identity,
            mark->position, mark->count, finite_or_zero(mark->time));
  }
  fputs("],\n  \"open\": [", out);
  for (size_t i = 0; i < ledger->open.len; i++) {
    const struct mlt_open_item *open = &ledger->open.at[i];
    fprintf(out,
            "%s\n   {\"job\": \"%s\", \"run\": \"%s\", \"alert\": \"%s\", "
            "\"severity\": %d}",
            i ? "," : "", open->job, open->run, open->alert, open->severity);
  }
  fputs("],\n  \"acknowledged\": [", out);
  for (size_t i = 0; i < ledger->acknowledged.len; i++)
    fprintf(out, "%s\n   \"%016" PRIx64 "\"", i ? "," : "",
            ledger->acknowledged.at[i]);
  fputs("]}", out);
}

void mlt_state_print(FILE *out, const mlt_ledgers *ledgers) {
  fprintf(out, "{\"version\": %d, \"ledgers\": [", MLT_STATE_VERSION);
  for (size_t i = 0; i < ledgers->len; i++) {
    fputs(i ? "," : "", out);
    print_ledger(out, &ledgers->at[i]);
  }
  fputs("]}\n", out);
}

int mlt_state_replace(const char *path, struct mlt_str text) {
  /* A fixed name, so that being killed here leaves one stray file at most. */
  char draft[PATH_MAX];
  if (snprintf(draft, sizeof draft, "%s.new", path) >= (int)sizeof draft)
    return -ENAMETOOLONG;
  unlink(draft);
  FILE *out = fopen(draft, "wxe");
  if (!out)
    return -errno;
  int status = 0;
  /* No fsync: beside a job that is saving it takes seconds, which a stop does
   * not have. A file torn by a power cut costs only some repeats. */
  if (fwrite(text.at, 1, text.len, out) != text.len)
    status = -errno;
  if (fclose(out) != 0 && status == 0)
    status = -errno;
  if (status == 0 && rename(draft, path) != 0)
    status = -errno;
  if (status < 0)
    unlink(draft);
  return status;
}
