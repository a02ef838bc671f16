/* One visit to one item: frames it for its reader, and decides what to say
 * about what goes wrong. Each file gets one message for each spell of trouble.
 */
#include "engine/tree.h"
#include "model/source.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

enum {
  MAX_REFUSALS =
      100, /* before a file with a common name is another program's */
  CALLS_PER_POLL = 64,
  DOCUMENT_BYTES_PER_S = 1 << 20,
};

struct visit {
  struct mlt_reading reading; /* first, so that a feed's context serves both */
  struct mlt_engine *engine;
  struct mlt_item *item;
  uint64_t losses;
  bool is_unfinished, must_rebuild;
  char problem[MLT_WHY_SIZE + 64]; /* the first */
};

static bool is_foreign(const struct mlt_item *item) {
  return item->format->has_common_name && item->source &&
         !item->source->is_recognised;
}

static int take(void *context, const struct mlt_record *piece) {
  struct visit *visit = context;
  return visit->item->format->read(&visit->reading, piece);
}

static enum mlt_need peek(void *context, const struct mlt_record *head,
                          uint64_t len) {
  struct visit *visit = context;
  return visit->item->format->peek(&visit->reading, head, len);
}

static int reject(void *context, uint64_t position, int status,
                  const char *why) {
  struct visit *visit = context;
  struct mlt_item *item = visit->item;
  if (!why)
    why = status == -ENOMEM ? "out of memory" : visit->reading.why;
  if (status == -ENOMEM)
    mlt_lacks_memory(&visit->engine->context, item->path);
  item->has_losses = visit->reading.has_losses |= status != -EAGAIN;
  if (position >= item->damage_end && !visit->problem[0]) {
    snprintf(visit->problem, sizeof visit->problem, "%s %" PRIu64 ": %s",
             item->format->framing == MLT_LINES ? "line" : "byte", position,
             why);
    visit->is_unfinished = status == -EAGAIN;
  }
  if (status == -EAGAIN)
    return status;
  visit->losses += position >= item->damage_end;
  item->damage_end = MLT_MAX(item->damage_end, position + 1);
  item->is_given_up = status == -EILSEQ ||
                      (is_foreign(item) && ++item->refusals >= MAX_REFUSALS);
  return item->is_given_up ? -EILSEQ : 0;
}

static void on_rewind(void *context) {
  struct visit *visit = context;
  struct mlt_item *item = visit->item;
  mlt_item_reset(item);
  visit->reading.has_losses = false;
  visit->must_rebuild = item->format->is_one_of_set;
  mlt_source_rewind(item->source);
}

static void tell(struct visit *visit, const char *problem,
                 const char *consequence) {
  struct mlt_engine *engine = visit->engine;
  struct mlt_item *item = visit->item;
  if (item->is_told)
    return;
  item->is_told = true;
  if (is_foreign(item)) {
    mlt_log(&engine->context, MLT_INFO, item->path, "not read as %s: %s",
            item->format->name, problem);
    mlt_explain(engine, item->path, "left: not %s: %s", item->format->name,
                problem);
  } else {
    mlt_log(&engine->context, MLT_WARNING, item->path, "%s; %s", problem,
            consequence);
    mlt_explain(engine, item->path, "damaged: %s; %s", problem, consequence);
  }
}

static int visit_tail(struct visit *visit, int64_t *budget) {
  struct mlt_engine *engine = visit->engine;
  struct mlt_item *item = visit->item;
  const struct mlt_config *config = engine->context.config;
  bool has_lines = item->format->framing == MLT_LINES;
  int fd = mlt_root_open_file(&engine->root, item->path, &item->file_stat);
  if (fd < 0)
    return fd;
  if (item->source)
    item->source->modified = item->file_stat.modified;
  struct mlt_feed feed = {.context = visit,
                          .take = take,
                          .peek = item->format->peek ? peek : NULL,
                          .reject = reject,
                          .rewind = on_rewind,
                          .root = &engine->root,
                          .buffer = &engine->buffer,
                          .fd = fd,
                          .size = item->file_stat.size,
                          .max_record_bytes = has_lines
                                                  ? config->max.line_bytes
                                                  : config->max.record_bytes,
                          .budget = budget,
                          .now = engine->context.now.mono,
                          .patience_s = config->patience_s};
  int status =
      (has_lines ? mlt_tail_lines : mlt_tail_records)(&item->tail, &feed);
  mlt_root_close_file(&engine->root, fd);

  if (!is_foreign(item))
    engine->context.damaged += visit->losses;
  if (visit->problem[0])
    tell(visit, visit->problem,
         visit->is_unfinished
             ? "waiting for the rest of it"
             : "what cannot be read is skipped, here and further on");
  return visit->must_rebuild ? MLT_VISIT_REBUILD
         : status == -EILSEQ ? MLT_TAIL_END
                             : status;
}

static int read_document(struct visit *visit) {
  struct mlt_engine *engine = visit->engine;
  struct mlt_item *item = visit->item;
  const struct mlt_reader *format = item->format;
  size_t max_bytes = format->max_bytes
                         ? format->max_bytes
                         : engine->context.config->max.document_bytes;
  if (format->framing == MLT_INSPECTED)
    return format->read(&visit->reading, NULL);
  if (item->file_stat.size > max_bytes && !format->end_suffices)
    return mlt_refuse(&visit->reading, "longer than %s%zu bytes",
                      format->max_bytes ? "" : "MaxDocumentBytes, ", max_bytes);
  int status =
      mlt_root_load(&engine->root, item->path, max_bytes, format->end_suffices,
                    &engine->buffer, &item->file_stat);
  struct mlt_record piece = {
      {engine->buffer.at, engine->buffer.len}, 0, MLT_RECORD_COMPLETE};
  if (status == 0 && piece.data.len == 0)
    return mlt_refuse(&visit->reading, "it is empty");
  return status < 0 ? status : format->read(&visit->reading, &piece);
}

/* A file caught mid-write is tried again quietly. */
static int visit_whole(struct visit *visit, int64_t *budget) {
  struct mlt_engine *engine = visit->engine;
  struct mlt_context *context = &engine->context;
  struct mlt_item *item = visit->item;
  uint64_t calls = engine->root.calls;
  mlt_arena_reset(engine->scratch);
  engine->buffer.len = 0;
  int status = read_document(visit);

  /* What is costly to look at is looked at less often. */
  calls = engine->root.calls - calls;
  double polls = (double)calls / CALLS_PER_POLL +
                 (double)engine->buffer.len / DOCUMENT_BYTES_PER_S /
                     context->config->interval_s;
  item->next_visit = engine->poll + (uint32_t)fmin(polls, MLT_RETIRED_STRIDE);
  *budget -= (int64_t)(engine->buffer.len + calls * 1024);

  if (status == 0 && item->is_told)
    mlt_log(context, MLT_NOTICE, item->path, "can be read again");
  if (status == 0) {
    item->is_told = false;
    item->broken_since = NAN;
  }
  if (status != -EBADMSG)
    return status;
  item->broken_since = fmin(item->broken_since, context->now.mono);
  if (!is_foreign(item) &&
      context->now.mono - item->broken_since < context->config->patience_s)
    return MLT_VISIT_FAILED;
  context->damaged += !item->is_told && !is_foreign(item);
  if (item->file_stat.size || !is_foreign(item))
    tell(visit, visit->reading.why,
         item->source && !item->source->is_recognised
             ? "not read"
             : "its last good reading stands");
  item->is_told &= !is_foreign(item) || item->file_stat.size;
  return MLT_TAIL_END;
}

int mlt_visit(struct mlt_engine *engine, struct mlt_item *item,
              struct mlt_observer *observer, int64_t *budget) {
  struct mlt_item *history = item->dir->history;
  struct visit visit = {
      .reading = {.observer = observer,
                  .history = history && history->source
                                 ? &history->source->observer
                                 : NULL,
                  .root = &engine->root,
                  .path = item->path,
                  .name = item->name,
                  .file_stat = &item->file_stat,
                  .has_losses = item->has_losses,
                  .state = &item->state,
                  .scratch = engine->scratch,
                  .buffer = &engine->buffer,
                  .max_document_bytes =
                      engine->context.config->max.document_bytes},
      .engine = engine,
      .item = item};
  if (item->source) {
    item->source->modified = item->file_stat.modified;
    item->source->owner = item->file_stat.owner;
  }
  int status = mlt_is_tailed(item) ? visit_tail(&visit, budget)
                                   : visit_whole(&visit, budget);
  /* It has been deleted or swapped, as the next listing will show. */
  if (status == -ENOENT || status == -ENOTDIR || status == -ELOOP ||
      status == -ENXIO) {
    item->dir->is_unsettled = true;
    return MLT_VISIT_FAILED;
  }
  if (status < 0 && !item->error) /* from now on, each scan counts it */
    mlt_note_hidden(engine, item->path, -status);
  mlt_set_error(engine, item->path, &item->error, status);
  if (status >= 0 && status != MLT_TAIL_MORE && !item->is_told)
    mlt_explain(engine, item->path,
                is_foreign(item) ? "left: no %s in it yet" : "taken: %s",
                item->format->name);
  return status < 0 ? MLT_VISIT_FAILED : status;
}
