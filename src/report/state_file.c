#include "report/state_file.h"

#include "report/own_file.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>

struct parsing {
  mlt_saved_states *states;
  int64_t version;
};

void mlt_state_clear(mlt_saved_states *states) {
  for (size_t i = 0; i < states->len; i++)
    mlt_saved_state_clear(&states->at[i]);
  free(states->at);
  *states = (mlt_saved_states){0};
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

/* Undoes print_path. */
static int take_path(const struct mlt_json_item *item, char **out) {
  char path[PATH_MAX];
  size_t len = 0;
  for (struct mlt_str rest = item->text; rest.len; len++) {
    bool is_escape = rest.at[0] == '%';
    if (len == sizeof path - 1 || (is_escape && rest.len < 3))
      return -EINVAL;
    path[len] = rest.at[0];
    if (is_escape) {
      char digits[] = {rest.at[1], rest.at[2], 0};
      if (strspn(digits, "0123456789ABCDEF") != 2)
        return -EINVAL;
      path[len] = (char)strtoul(digits, NULL, 16);
    }
    if (!path[len])
      return -EINVAL;
    rest = mlt_str_from(rest, is_escape ? 3 : 1);
  }
  free(*out);
  *out = mlt_str_dup((struct mlt_str){path, len});
  return *out ? 0 : -ENOMEM;
}

static double finite_or_zero(double time) { return isfinite(time) ? time : 0; }

static int take_position(struct mlt_saved_position *position,
                         struct mlt_str key, const struct mlt_json_item *item) {
  int64_t whole = 0;
  mlt_json_integer(item, &whole);
  if (mlt_str_is(key, "file"))
    return take_hex(item, &position->file);
  if (mlt_str_is(key, "identity"))
    return take_hex(item, &position->position.identity);
  if (mlt_str_is(key, "position"))
    position->position.record = (uint64_t)whole;
  else if (mlt_str_is(key, "count"))
    position->position.count = (uint64_t)whole;
  else if (mlt_str_is(key, "time"))
    position->position.time = finite_or_zero(mlt_json_number(item));
  return 0;
}

static int take_open(struct mlt_open_alert *open, struct mlt_str key,
                     const struct mlt_json_item *item) {
  if (mlt_str_is(key, "job"))
    return take_name(item, open->job, sizeof open->job);
  if (mlt_str_is(key, "run"))
    return take_name(item, open->run, sizeof open->run);
  if (mlt_str_is(key, "alert"))
    return take_name(item, open->alert, sizeof open->alert);
  int64_t severity;
  if (mlt_str_is(key, "severity") && mlt_json_integer(item, &severity))
    open->severity = (int)MLT_MAX(0, MLT_MIN(severity, 2));
  return 0;
}

static int take_process(struct mlt_saved_process *saved, struct mlt_str key,
                        const struct mlt_json_item *item) {
  struct mlt_known_process *process = &saved->process;
  int64_t whole = 0;
  mlt_json_integer(item, &whole);
  if (mlt_str_is(key, "job"))
    return take_name(item, saved->job, sizeof saved->job);
  if (mlt_str_is(key, "boot"))
    return take_name(item, process->boot_id, sizeof process->boot_id);
  if (mlt_str_is(key, "pid"))
    process->pid = MLT_MAX(whole, 0);
  else if (mlt_str_is(key, "started"))
    process->start_ticks = (uint64_t)whole;
  return 0;
}

static int take_log(struct mlt_saved_log *log, struct mlt_str key,
                    const struct mlt_json_item *item) {
  if (mlt_str_is(key, "job"))
    return take_path(item, &log->job);
  if (mlt_str_is(key, "path"))
    return take_path(item, &log->path);
  if (mlt_str_is(key, "identity"))
    return take_hex(item, &log->identity);
  int64_t owner;
  if (mlt_str_is(key, "owner") && mlt_json_integer(item, &owner))
    log->owner = (uint32_t)owner;
  return 0;
}

static int take_ending(struct mlt_saved_ending *ending, struct mlt_str key,
                       const struct mlt_json_item *item) {
  if (mlt_str_is(key, "file"))
    return take_hex(item, &ending->file);
  int64_t position;
  if (mlt_str_is(key, "position") && mlt_json_integer(item, &position))
    ending->told_size = (uint64_t)position;
  return 0;
}

static int take_in_state(struct mlt_saved_state *saved, struct mlt_str path,
                         const struct mlt_json_item *item) {
  bool pushed = true;
  if (mlt_str_is(path, "scope"))
    return take_name(item, saved->scope, sizeof saved->scope);
  if (mlt_str_starts(path, "marks/[]/") && saved->delivered.len)
    return take_position(&saved->delivered.at[saved->delivered.len - 1],
                         mlt_str_base(path), item);
  if (mlt_str_starts(path, "checked/[]/") && saved->checked.len)
    return take_position(&saved->checked.at[saved->checked.len - 1],
                         mlt_str_base(path), item);
  if (mlt_str_starts(path, "open/[]/") && saved->open.len)
    return take_open(&saved->open.at[saved->open.len - 1], mlt_str_base(path),
                     item);
  if (mlt_str_starts(path, "processes/[]/") && saved->processes.len)
    return take_process(&saved->processes.at[saved->processes.len - 1],
                        mlt_str_base(path), item);
  if (mlt_str_starts(path, "logs/[]/") && saved->logs.len)
    return take_log(&saved->logs.at[saved->logs.len - 1], mlt_str_base(path),
                    item);
  if (mlt_str_starts(path, "told/[]/") && saved->told.len)
    return take_ending(&saved->told.at[saved->told.len - 1], mlt_str_base(path),
                       item);
  if (mlt_str_is(path, "time")) {
    saved->time = finite_or_zero(mlt_json_number(item));
  } else if (mlt_str_is(path, "marks/[]")) {
    pushed = MLT_PUSH(saved->delivered, (struct mlt_saved_position){0});
  } else if (mlt_str_is(path, "checked/[]")) {
    pushed = MLT_PUSH(saved->checked, (struct mlt_saved_position){0});
  } else if (mlt_str_is(path, "open/[]")) {
    pushed = MLT_PUSH(saved->open, (struct mlt_open_alert){0});
  } else if (mlt_str_is(path, "processes/[]")) {
    pushed = MLT_PUSH(saved->processes, (struct mlt_saved_process){0});
  } else if (mlt_str_is(path, "logs/[]")) {
    pushed = MLT_PUSH(saved->logs, (struct mlt_saved_log){0});
  } else if (mlt_str_is(path, "told/[]")) {
    pushed = MLT_PUSH(saved->told, (struct mlt_saved_ending){0});
  } else if (mlt_str_is(path, "acknowledged/[]")) {
    uint64_t id;
    if (take_hex(item, &id) < 0)
      return -EINVAL;
    pushed = MLT_PUSH(saved->acknowledged, id);
  }
  return pushed ? 0 : -ENOMEM;
}

static int visit(void *context, const struct mlt_json_item *item) {
  static const char inside[] = "ledgers/[]/";
  struct parsing *parsing = context;
  mlt_saved_states *states = parsing->states;
  if (item->type == MLT_JSON_END)
    return 0;
  if (mlt_str_is(item->path, "version")) {
    mlt_json_integer(item, &parsing->version);
    return parsing->version > MLT_STATE_VERSION ? -EPROTO : 0;
  }
  if (mlt_json_is(item, MLT_JSON_OBJECT, "ledgers/[]"))
    return MLT_PUSH(*states, (struct mlt_saved_state){0}) ? 0 : -ENOMEM;
  if (mlt_str_starts(item->path, inside) && states->len)
    return take_in_state(&states->at[states->len - 1],
                         mlt_str_from(item->path, strlen(inside)), item);
  return 0;
}

int mlt_state_parse(struct mlt_str text, mlt_saved_states *states,
                    char why[MLT_WHY_SIZE]) {
  struct parsing parsing = {states, 0};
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
    mlt_state_clear(states);
  return status;
}

int mlt_state_load(const char *path, mlt_saved_states *states,
                   char why[MLT_WHY_SIZE]) {
  mlt_buffer text = {0};
  int status = mlt_own_file_load(path, &text);
  if (status == 0)
    status = mlt_state_parse((struct mlt_str){text.at, text.len}, states, why);
  else
    snprintf(why, MLT_WHY_SIZE, "%s", strerrordesc_np(-status));
  free(text.at);
  return status;
}

/* Ids are strings because many JSON tools round numbers above 2^53. */
static void print_positions(FILE *out, const mlt_saved_positions *positions) {
  for (size_t i = 0; i < positions->len; i++) {
    const struct mlt_position *position = &positions->at[i].position;
    fprintf(out,
            "%s\n   {\"file\": \"%016" PRIx64 "\", \"identity\": \"%016" PRIx64
            "\", \"position\": %" PRIu64 ", \"count\": %" PRIu64
            ", \"time\": %.17g}",
            i ? "," : "", positions->at[i].file, position->identity,
            position->record, position->count, finite_or_zero(position->time));
  }
}

/* A path need not be UTF-8, as JSON must be. So it is escaped as in a URL. */
static void print_path(FILE *out, const char *path) {
  for (; path && *path; path++) {
    unsigned char byte = (unsigned char)*path;
    if (byte > ' ' && byte <= '~' && !strchr("\"%\\", byte))
      fputc(byte, out);
    else
      fprintf(out, "%%%02X", byte);
  }
}

static void print_logs(FILE *out, const mlt_saved_logs *logs) {
  for (size_t i = 0; i < logs->len; i++) {
    const struct mlt_saved_log *log = &logs->at[i];
    fprintf(out, "%s\n   {\"job\": \"", i ? "," : "");
    print_path(out, log->job);
    fputs("\", \"path\": \"", out);
    print_path(out, log->path);
    fprintf(out,
            "\", \"identity\": \"%016" PRIx64 "\", \"owner\": %" PRIu32 "}",
            log->identity, log->owner);
  }
}

/* Every name is safe, so none needs escaping. */
static void print_state(FILE *out, const struct mlt_saved_state *saved) {
  fprintf(out, "\n {\"scope\": \"%s\", \"time\": %.3f,\n  \"marks\": [",
          saved->scope, saved->time);
  print_positions(out, &saved->delivered);
  fputs("],\n  \"checked\": [", out);
  print_positions(out, &saved->checked);
  fputs("],\n  \"open\": [", out);
  for (size_t i = 0; i < saved->open.len; i++) {
    const struct mlt_open_alert *open = &saved->open.at[i];
    fprintf(out,
            "%s\n   {\"job\": \"%s\", \"run\": \"%s\", \"alert\": \"%s\", "
            "\"severity\": %d}",
            i ? "," : "", open->job, open->run, open->alert, open->severity);
  }
  fputs("],\n  \"processes\": [", out);
  for (size_t i = 0; i < saved->processes.len; i++) {
    const struct mlt_known_process *process = &saved->processes.at[i].process;
    fprintf(out,
            "%s\n   {\"job\": \"%s\", \"pid\": %" PRId64
            ", \"started\": %" PRIu64 ", \"boot\": \"%s\"}",
            i ? "," : "", saved->processes.at[i].job, process->pid,
            process->start_ticks, process->boot_id);
  }
  fputs("],\n  \"logs\": [", out);
  print_logs(out, &saved->logs);
  fputs("],\n  \"told\": [", out);
  for (size_t i = 0; i < saved->told.len; i++)
    fprintf(out,
            "%s\n   {\"file\": \"%016" PRIx64 "\", \"position\": %" PRIu64 "}",
            i ? "," : "", saved->told.at[i].file, saved->told.at[i].told_size);
  fputs("],\n  \"acknowledged\": [", out);
  for (size_t i = 0; i < saved->acknowledged.len; i++)
    fprintf(out, "%s\n   \"%016" PRIx64 "\"", i ? "," : "",
            saved->acknowledged.at[i]);
  fputs("]}", out);
}

void mlt_state_print(FILE *out, const mlt_saved_states *states) {
  fprintf(out, "{\"version\": %d, \"ledgers\": [", MLT_STATE_VERSION);
  for (size_t i = 0; i < states->len; i++) {
    fputs(i ? "," : "", out);
    print_state(out, &states->at[i]);
  }
  fputs("]}\n", out);
}

int mlt_state_replace(const char *path, struct mlt_str text,
                      const _Atomic double *sync_deadline) {
  struct mlt_draft draft;
  /* It names files that will be opened, so only we may write it. */
  int status = mlt_draft_open(&draft, path, 0640);
  if (status < 0)
    return status;
  if (fwrite(text.at, 1, text.len, draft.out) != text.len)
    status = -errno;
  else
    status = mlt_draft_sync(&draft, sync_deadline);
  return mlt_draft_finish(&draft, status);
}
