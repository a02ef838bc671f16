/* A job's printed output: its steps as points, and its end. The scan gives this
 * reader the files that the option Log names. */
#include "reader/reader.h"
#include "reader/log/log.h"

#include <errno.h>
#include <math.h>

struct state {
  struct mlt_log_parser *parser;
  struct mlt_observer *observer; /* of the current reading */
  bool has_loss;
  uint64_t cause_offset, traceback_id;
  double cause_time; /* of the file when the cause came; NaN if there is none */
};

static void give(const struct state *state, struct mlt_str tag, int64_t step,
                 double number) {
  struct mlt_value value = {.tag = tag,
                            .kind = MLT_KIND_SCALARS,
                            .shape = MLT_SHAPE_NUMBER,
                            .step = step,
                            .time = NAN,
                            .number = number};
  state->observer->value(state->observer, &value);
}

/* Many programs count something. Only a loss shows that it is training. */
static void on_step(void *user, const struct mlt_log_step *step) {
  struct state *state = user;
  bool had_loss = state->has_loss;
  for (size_t i = 0; i < step->value_count; i++)
    if (step->values[i].is_loss)
      state->has_loss = true;
  /* A loss that goes to stdout may lie in its buffer for hours. */
  if (!state->has_loss && state->observer->trains(state->observer))
    state->has_loss = true;
  if (!state->has_loss)
    return;
  if (step->is_new || !had_loss) {
    state->observer->record(state->observer, step->offset, NAN);
    /* A bar often shows nothing but its count, so the step has its own tag. */
    give(state, mlt_str("step"), step->step, (double)step->step);
  }
  for (size_t i = 0; i < step->value_count; i++)
    give(state, step->values[i].name, step->step, step->values[i].value);
}

static int tell_traceback(struct state *state, uint64_t id) {
  if (!id || id == state->traceback_id)
    return 0;
  struct mlt_traceback *traceback = mlt_log_traceback(state->parser);
  if (!traceback)
    return -ENOMEM;
  traceback->time = state->cause_time;
  state->traceback_id = id;
  state->observer->traceback(state->observer, traceback);
  mlt_traceback_release(traceback);
  return 0;
}

static int tell_ending(struct state *state, double modified) {
  static const enum mlt_outcome outcomes[] = {
      [MLT_LOG_NO_OUTCOME] = MLT_OUTCOME_NONE,
      [MLT_LOG_FAILED] = MLT_OUTCOME_FAILED,
      [MLT_LOG_STOPPED] = MLT_OUTCOME_STOPPED};
  struct mlt_log_answer answer = mlt_log_answer(state->parser);
  if (answer.outcome == MLT_LOG_NO_OUTCOME)
    state->cause_time = NAN;
  else if (isnan(state->cause_time) ||
           answer.cause_offset != state->cause_offset)
    state->cause_time = modified;
  state->cause_offset = answer.cause_offset;
  struct mlt_ending_cause cause = {.reason = mlt_log_reason_name(answer.reason),
                                   .rank = answer.rank,
                                   .is_uncertain = !answer.is_certain,
                                   .has_traceback = answer.traceback_id != 0,
                                   .offset = answer.cause_offset};
  struct mlt_ending ending = {outcomes[answer.outcome],
                              answer.step < 0 ? MLT_NO_STEP : answer.step,
                              state->cause_time, 0};
  state->observer->cause(state->observer, &cause);
  state->observer->ending(state->observer, &ending);
  return tell_traceback(state, answer.traceback_id);
}

static void forget(void *state) {
  mlt_log_free(((struct state *)state)->parser);
  free(state);
}

static struct state *create_state(uint64_t offset) {
  struct state *state = calloc(1, sizeof *state);
  if (!state)
    return NULL;
  state->cause_time = NAN;
  state->parser = mlt_log_create(offset, on_step, state);
  if (state->parser)
    return state;
  free(state);
  return NULL;
}

static int feed(struct state *state, const struct mlt_record *chunk) {
  uint64_t settled = state->observer->settled_size(state->observer);
  if (settled <= chunk->position || settled - chunk->position > chunk->data.len)
    return mlt_log_feed(state->parser, chunk->data);
  struct mlt_str head = {chunk->data.at, (size_t)(settled - chunk->position)};
  int status = mlt_log_feed(state->parser, head);
  mlt_log_forget_outcome(state->parser);
  int rest = mlt_log_feed(state->parser, mlt_str_from(chunk->data, head.len));
  return MLT_MIN(status, rest);
}

static int read_chunk(struct mlt_reading *reading,
                      const struct mlt_record *chunk) {
  if (!*reading->state)
    *reading->state = create_state(chunk->position);
  struct state *state = *reading->state;
  if (!state)
    return -ENOMEM;
  state->observer = reading->observer;
  if (!isnan(state->cause_time) &&
      state->observer->has_gone_on(state->observer, state->cause_time)) {
    mlt_log_forget_outcome(state->parser);
    state->cause_time = NAN;
  }
  int status = feed(state, chunk);
  if (chunk->position + chunk->data.len < reading->file_stat->size)
    return status;
  int rested = mlt_log_rest(state->parser);
  int told = tell_ending(state, reading->file_stat->modified);
  return MLT_MIN(status, MLT_MIN(rested, told));
}

static enum mlt_match match(struct mlt_entry *entry) {
  return mlt_yes_if(entry->is_named_as_log);
}

const struct mlt_reader mlt_reader_log = {.name = "a job's log",
                                          .purpose = MLT_PURPOSE_LOG,
                                          .framing = MLT_FRAMING_CHUNKS,
                                          .match = match,
                                          .read = read_chunk,
                                          .forget = forget};
