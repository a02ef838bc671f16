#include "reader/log/progress.h"

/* One bar or line, on its way to the caller. */
struct sighting {
  struct mlt_progress *progress;
  struct mlt_verdict *verdict;
  struct mlt_fields *fields;
  uint64_t offset;
  size_t printed_bytes; /* 0 for a bar */
};

void mlt_progress_init(struct mlt_progress *progress, mlt_log_step_fn *on_step,
                       void *user) {
  *progress = (struct mlt_progress){.on_step = on_step,
                                    .user = user,
                                    .step = -1,
                                    .told_step = -1,
                                    .other_bar.position = -1,
                                    .bar_position_at_line = -1,
                                    .lines_rank = -1,
                                    .heading_epoch = -1};
}

/* Enough to tell the names of one step apart, at less cost than a hash. */
static uint32_t signature_of(struct mlt_str name) {
  const uint8_t *at = (const uint8_t *)name.at;
  return (uint32_t)name.len << 24 | (uint32_t)at[0] << 16 |
         (uint32_t)at[name.len / 2] << 8 | at[name.len - 1];
}

static bool is_among(const uint32_t *told, size_t count, uint32_t signature) {
  for (size_t i = 0; i < count; i++)
    if (told[i] == signature)
      return true;
  return false;
}

/* Ranks and redraws repeat a step. Only its first number of each name stays. */
static void drop_told_values(struct mlt_progress *progress,
                             struct mlt_fields *fields, int64_t step) {
  if (step != progress->told_step)
    progress->told_count = 0;
  progress->told_step = step;
  size_t told_before = progress->told_count, kept = 0;
  for (size_t i = 0; i < fields->count; i++) {
    uint32_t signature = signature_of(fields->values[i].name);
    if (progress->told_count == MLT_LOG_MAX_VALUES ||
        is_among(progress->told, told_before, signature))
      continue;
    progress->told[progress->told_count++] = signature;
    if (kept != i)
      fields->values[kept] = fields->values[i];
    kept++;
  }
  fields->count = kept;
}

static void tell(const struct sighting *seen, int64_t step, bool is_new) {
  struct mlt_progress *progress = seen->progress;
  drop_told_values(progress, seen->fields, step);
  if (seen->fields->has_loss)
    progress->has_loss = true;
  if (is_new) {
    progress->step = step;
    struct mlt_move move = {step, seen->printed_bytes,
                            mlt_counter_is_full(&progress->bar)};
    mlt_verdict_add_move(seen->verdict, &move);
  }
  if (progress->on_step && (is_new || seen->fields->count)) {
    struct mlt_log_step told = {seen->offset, step, is_new,
                                seen->fields->values, seen->fields->count};
    progress->on_step(progress->user, &told);
  }
}

/* Whether a bar of another length takes the place of the one that is followed.
 * If not, it is an evaluation or some other work within the training. */
static bool replaces_bar(const struct mlt_progress *progress,
                         struct mlt_log_place place, enum mlt_bar_kind kind) {
  const struct mlt_counter *bar = &progress->bar;
  if (kind != progress->bar_kind)
    return kind > progress->bar_kind;
  if (bar->place.position == 0 || mlt_counter_is_full(bar))
    return true;
  /* tqdm goes down a row for each draw of a bar within a bar. One that is
   * redrawn in place shows that the bar before it was closed before it was
   * full. */
  if (progress->is_on_bar_row && progress->other_bar.position >= 0 &&
      progress->other_bar.total == place.total)
    return true;
  /* Of a bar for epochs and one for their steps, the latter says more. */
  return kind != MLT_BAR_BARE && place.total > bar->place.total;
}

static void start_bar(struct mlt_progress *progress, struct mlt_log_place place,
                      enum mlt_bar_kind kind, bool has_ended) {
  bool goes_on = progress->bar_kind == MLT_BAR_WITH_LOSS && !has_ended;
  int64_t steps_before = mlt_counter_step(&progress->bar);
  mlt_counter_start(&progress->bar, place);
  if (goes_on && progress->bar.base < steps_before)
    progress->bar.base = steps_before;
  progress->bar_kind = kind;
  progress->bar_shows_loss = progress->bar_runs_with_lines = false;
  progress->bar_position_at_line = -1;
  /* After printed steps, a bar counts only if it agrees with them. */
  progress->is_bar_overruled =
      progress->lines.has_begun &&
      mlt_counter_step(&progress->bar) != progress->step;
}

/* Returns false if the bar is not the one for training, or shows nothing new.
 */
static bool follow_bar(struct mlt_progress *progress,
                       struct mlt_log_place place, enum mlt_bar_kind kind,
                       bool has_ended) {
  struct mlt_counter *bar = &progress->bar;
  bool has_epochs = bar->has_begun && bar->place.epoch >= 0;
  bool is_same = bar->has_begun && place.total == bar->place.total;
  if (has_epochs && place.epoch > bar->place.epoch)
    is_same = true;
  /* A new bar is often drawn once before it is given its description. */
  if (has_epochs && place.epoch < 0 && kind != MLT_BAR_WITH_LOSS)
    is_same = false;
  if (!has_epochs && place.epoch >= 0 && mlt_counter_step(bar) <= 1)
    is_same = false;
  if (is_same)
    return mlt_counter_follow_bar(bar, place, has_ended);

  bool is_new_launch = has_ended && place.position == 0;
  if (is_new_launch || replaces_bar(progress, place, kind)) {
    start_bar(progress, place, kind, has_ended);
    return true;
  }
  progress->other_bar = place;
  return false;
}

static void tell_bar(const struct sighting *seen, enum mlt_bar_kind kind) {
  struct mlt_progress *progress = seen->progress;
  progress->other_bar.position = -1;
  progress->bar_kind = MLT_MAX(progress->bar_kind, kind);
  progress->is_line_last = false;
  if (progress->bar.place.position < progress->bar_position_at_line)
    progress->bar_position_at_line = -1;
  if (progress->bar_position_at_line >= 0 &&
      progress->bar.place.position > progress->bar_position_at_line) {
    progress->bar_runs_with_lines = true;
    progress->bar_kind = MLT_BAR_WITH_LOSS;
    progress->is_bar_overruled = false;
  }
  if (kind == MLT_BAR_WITH_LOSS) {
    progress->bar_shows_loss = true;
    progress->is_bar_overruled = false;
  }
  if (progress->is_bar_overruled || progress->bar.place.position == 0)
    return;
  /* A line may have told a step just before the bar gets there. */
  int64_t step = mlt_counter_step(&progress->bar);
  if (!progress->lines.has_begun || step != progress->step - 1)
    tell(seen, step, step != progress->step);
}

/* Lightning counts epochs from 0. Its bar has the logger's version, which is no
 * metric. */
static void note_lightning(struct mlt_progress *progress,
                           struct mlt_fields *fields) {
  size_t kept = 0;
  for (size_t i = 0; i < fields->count; i++) {
    if (mlt_str_is(fields->values[i].name, "v_num"))
      progress->bar.counts_epochs_from_zero = true;
    else
      fields->values[kept++] = fields->values[i];
  }
  fields->count = kept;
}

void mlt_progress_add_bar(struct mlt_progress *progress,
                          struct mlt_verdict *verdict, uint64_t offset,
                          struct mlt_fields *fields, enum mlt_bar_kind kind) {
  if (kind == MLT_BAR_OTHER)
    return;
  note_lightning(progress, fields);
  if (follow_bar(progress, fields->place, kind, mlt_verdict_stands(verdict)))
    tell_bar(&(struct sighting){progress, verdict, fields, offset, 0}, kind);
  progress->is_on_bar_row = true;
}

/* Keras draws the same bar for evaluate(), but with no heading above it. */
static void add_keras_bar(const struct sighting *seen) {
  struct mlt_progress *progress = seen->progress;
  struct mlt_counter *bar = &progress->bar;
  struct mlt_log_place place = seen->fields->place;
  place.epoch = progress->heading_epoch;
  if (place.epoch < 0)
    return;

  bool has_ended = mlt_verdict_stands(seen->verdict);
  bool is_evaluation = place.epoch == bar->place.epoch &&
                       place.total != bar->place.total && bar->place.total >= 0;
  if (!progress->bar_shows_loss || place.epoch < bar->place.epoch)
    start_bar(progress, place, MLT_BAR_WITH_LOSS, has_ended);
  else if (is_evaluation || !mlt_counter_follow_bar(bar, place, has_ended))
    return;
  tell_bar(seen, MLT_BAR_WITH_LOSS);
}

static void add_epoch_heading(struct mlt_progress *progress,
                              const struct mlt_verdict *verdict,
                              int64_t epoch) {
  /* The same epoch begins again in a new launch, or in a new call of fit(). */
  struct mlt_counter *bar = &progress->bar;
  if (epoch == progress->heading_epoch && epoch == bar->place.epoch &&
      (mlt_verdict_stands(verdict) || mlt_counter_is_full(bar)))
    progress->bar_shows_loss = false;
  progress->heading_epoch = epoch;
}

/* Numbers with no step, such as Hugging Face's rows, belong to the bar. */
static void add_row(const struct sighting *seen) {
  struct mlt_progress *progress = seen->progress;
  struct mlt_log_place other = progress->other_bar;
  bool is_bar_spent =
      progress->bar_kind == MLT_BAR_BARE || mlt_counter_is_full(&progress->bar);
  if (seen->fields->has_loss && is_bar_spent && other.position > 0 &&
      other.position < other.total) {
    start_bar(progress, other, MLT_BAR_BARE, false);
    progress->other_bar.position = -1;
  }
  int64_t step = mlt_counter_step(&progress->bar);
  if (step == 0 || progress->is_bar_overruled)
    return;

  if (seen->fields->has_loss)
    progress->bar_kind = MLT_BAR_WITH_LOSS;
  /* Rows that stdout has held back arrive together, and each of them counts. */
  if (!progress->bar_shows_loss)
    progress->told_step = -1;
  tell(seen, step, step != progress->step);
}

/* Whether the bar may count the same steps as the lines. It is ahead of them if
 * stdout holds them back, which only its going on afterwards can show. */
static bool bar_agrees(struct mlt_progress *progress, int64_t step,
                       bool has_ended) {
  const struct mlt_counter *bar = &progress->bar;
  int64_t bar_step = mlt_counter_step(bar);
  progress->bar_position_at_line = -1;
  if (!bar->has_begun || !progress->lines_show_steps || step > bar_step + 1)
    return false;
  progress->bar_position_at_line = bar->place.position;
  if (progress->bar_runs_with_lines || step == bar_step)
    return true;
  /* A job that dies writes out its buffer, and its bar goes no further. */
  return has_ended && !progress->is_bar_overruled && !mlt_counter_is_full(bar);
}

static void add_printed_step(const struct sighting *seen, int rank) {
  struct mlt_progress *progress = seen->progress;
  struct mlt_counter *lines = &progress->lines;
  struct mlt_log_place place = seen->fields->place;
  if (place.epoch < 0)
    place.epoch = progress->heading_epoch;
  bool has_ended = mlt_verdict_stands(seen->verdict);
  /* A rank with a buffer of its own may be any number of steps behind. */
  if (rank != progress->lines_rank && !has_ended && lines->has_begun &&
      place.epoch <= lines->place.epoch &&
      place.position <= lines->place.position && progress->lines_rank >= 0)
    return;
  if (!mlt_counter_follow_line(lines, place, has_ended))
    return;
  progress->lines_rank = rank;

  /* Lines that go on after a full bar belong to the next phase of the job. */
  if (progress->is_line_last && mlt_counter_is_full(&progress->bar))
    progress->bar_shows_loss = progress->bar_runs_with_lines = false;
  progress->is_line_last = true;

  int64_t step = mlt_counter_step(lines);
  if (bar_agrees(progress, step, has_ended)) {
    if (!progress->bar_shows_loss || step >= progress->step)
      tell(seen, step, step > progress->step);
  } else if (!progress->bar_shows_loss) {
    progress->is_bar_overruled = true;
    tell(seen, step, step != progress->step);
  }
}

/* A line such as "Epoch 3: loss 0.28" counts only if nothing finer does. */
static void add_epoch_line(const struct sighting *seen, int rank) {
  struct mlt_progress *progress = seen->progress;
  struct mlt_log_place *place = &seen->fields->place;
  if (progress->lines_show_steps)
    return;
  if (progress->bar_kind >= MLT_BAR_LABELLED) {
    add_row(seen);
  } else if (place->epoch >= 0) {
    *place = (struct mlt_log_place){-1, place->epoch, -1};
    progress->heading_epoch = -1;
    add_printed_step(seen, rank);
  }
}

static void add_fields(const struct sighting *seen, struct mlt_str text,
                       int rank) {
  struct mlt_progress *progress = seen->progress;
  const struct mlt_fields *fields = seen->fields;
  bool is_training =
      fields->has_exact_loss || (fields->has_loss && progress->has_loss);
  if (fields->is_other_work || (!is_training && !fields->has_other_loss))
    return;

  if (fields->place.position < 0) {
    if (fields->has_epoch && mlt_log_find(text, "{'"))
      add_row(seen);
    else if (fields->has_epoch && is_training)
      add_epoch_line(seen, rank);
  } else if (is_training) {
    if (!progress->lines_show_steps)
      progress->lines = (struct mlt_counter){0};
    progress->lines_show_steps = true;
    add_printed_step(seen, rank);
  } else if (fields->place.position == progress->step) {
    tell(seen, progress->step, false);
  }
}

bool mlt_progress_add_line(struct mlt_progress *progress,
                           struct mlt_verdict *verdict,
                           struct mlt_log_line line) {
  struct mlt_str text = line.text;
  int rank = mlt_log_take_labels(&text);
  if (!mlt_log_mentions_loss(text)) {
    int64_t epoch = mlt_bar_epoch_heading(text);
    if (epoch >= 0)
      add_epoch_heading(progress, verdict, epoch);
    return false;
  }

  struct mlt_fields fields;
  struct sighting seen = {progress, verdict, &fields, line.offset, 0};
  if (mlt_bar_read_keras(text, &fields)) {
    add_keras_bar(&seen);
    return true;
  }
  mlt_fields_init(&fields);
  mlt_fields_read(&fields, text, false);
  seen.printed_bytes = line.text.len + 1;
  add_fields(&seen, text, rank);
  return fields.has_loss;
}
