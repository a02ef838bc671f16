/* Which of the kept checkpoints is the best: by BestMetric, or else as the
 * framework says, or else by the lowest validation loss. */
#include "checkpoint/private.h"
#include "stats/tags.h"

#include <math.h>

/* NULL if none has a value that is not NaN. */
static const struct mlt_checkpoint *best_by(const struct mlt_checkpoints *set,
                                            const char *metric, bool maximise) {
  const struct mlt_checkpoint *best = NULL;
  double best_value = 0;
  for (size_t i = 0; i < set->kept.len; i++) {
    const double *value = mlt_checkpoint_metric(set, set->kept.at[i], metric);
    if (!value || isnan(*value))
      continue;
    if (!best || (maximise ? *value > best_value : *value < best_value)) {
      best = set->kept.at[i];
      best_value = *value;
    }
  }
  return best;
}

static bool has_metric(const struct mlt_checkpoints *set, const char *metric) {
  for (size_t i = 0; i < set->kept.len; i++)
    if (mlt_checkpoint_metric(set, set->kept.at[i], metric))
      return true;
  return false;
}

static const char *validation_loss(const struct mlt_checkpoints *set) {
  for (size_t i = set->kept.len; i-- > 0;) {
    const struct mlt_checkpoint *checkpoint = set->kept.at[i];
    for (size_t k = 0; k < checkpoint->metrics.len; k++)
      if (mlt_tag_is_validation_loss(checkpoint->metrics.at[k].name))
        return checkpoint->metrics.at[k].name;
  }
  return NULL;
}

static const struct mlt_checkpoint *
preferred(const struct mlt_checkpoints *set,
          const struct mlt_preference *best) {
  if (!best->name)
    return best->metric ? best_by(set, best->metric, best->maximise) : NULL;
  const char *metric = best->metric ? best->metric : validation_loss(set);
  for (size_t i = 0; i < set->kept.len; i++) {
    const struct mlt_checkpoint *checkpoint = set->kept.at[i];
    if (!mlt_str_is(mlt_str_base(mlt_str(checkpoint->path)), best->name))
      continue;
    const double *value =
        metric ? mlt_checkpoint_metric(set, checkpoint, metric) : NULL;
    return value && isnan(*value) ? NULL : checkpoint;
  }
  return NULL;
}

const struct mlt_checkpoint *
mlt_checkpoints_find_best(const struct mlt_checkpoints *set) {
  const struct mlt_config *config = set->context->config;
  for (size_t i = 0; i < config->best_metrics.len; i++) {
    const struct mlt_best_metric *metric = &config->best_metrics.at[i];
    if (has_metric(set, metric->name))
      return best_by(set, metric->name, metric->maximise);
  }
  const struct mlt_checkpoint *best = preferred(set, &set->preference);
  if (!best && set->latest)
    best = preferred(set, &set->latest->info.best);
  if (best)
    return best;
  const char *loss = validation_loss(set);
  return loss ? best_by(set, loss, false) : NULL;
}
