/* Directory names that frameworks give to everyone's runs, and that therefore
 * say nothing of which run is meant. */
#ifndef MLT_BOILERPLATE_H
#define MLT_BOILERPLATE_H
#include "base/containers.h"
#include "base/text.h"

static inline bool mlt_is_boilerplate(struct mlt_str name) {
  static const char *const names[] = {
      "lightning_logs", "tensorboard", "tb_logs", "ray_results", "mlruns",
      "multirun",       "experiments", "outputs", "output",      "results",
      "summaries",      "logs",        "runs"};
  for (size_t i = 0; i < MLT_LEN(names); i++)
    if (mlt_str_is(name, names[i]))
      return true;
  return false;
}
#endif
