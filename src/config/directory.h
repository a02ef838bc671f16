/* The settings of one Directory. collectd-mltrain(5) describes each. */
#ifndef MLT_CONFIG_H
#define MLT_CONFIG_H
#include "base/sizes.h"
#include "base/text.h"
#include "config/alerts.h"

enum { MLT_DEFAULT_RETIRE_S = 3600 };

/* A retired job is looked at once in so many polls. */
enum { MLT_RETIRED_STRIDE = 16 };

enum {
  MLT_SAMPLER_STEP,
  MLT_SAMPLER_CHECKPOINT,
  MLT_SAMPLER_TRACING,
  MLT_BUILT_IN_SAMPLERS
};
enum { MLT_MAX_BUCKETS = 2048 };

struct mlt_sampler_config {
  char *name;
  char *tag;      /* NULL for those built in, which come first */
  double *limits; /* rising; the last is DBL_MAX */
  size_t len;
};

struct mlt_best_metric {
  char *name;
  bool maximise;
};

struct mlt_limits {
  size_t runs, directories, entries, depth, files, tags, total_tags;
  size_t record_bytes, line_bytes, document_bytes, debug_bytes;
};

struct mlt_config {
  char *path;
  bool is_literal; /* else the path may have wildcards */
  char *instance;  /* or NULL */
  MLT_ARRAY(char *) other_instances;
  double interval_s, retire_after_s;
  /* How long a file may look broken before we believe it. */
  double patience_s;
  bool all_points, follow_symlinks, local_only, ignore_selected;
  bool is_brief;               /* Detail "brief" */
  double refresh_s;            /* 0: every value is sent in each interval */
  MLT_ARRAY(char *) log_globs; /* none for the defaults */
  bool follow_output;
  size_t shard, shards; /* from 1; 0 of 0 is everything */
  mlt_patterns tags, runs, commands;
  MLT_ARRAY(struct mlt_best_metric) best_metrics;
  MLT_ARRAY(struct mlt_sampler_config) samplers;
  struct mlt_alert_settings alerts[MLT_ALERTS];
  struct mlt_limits max;

  /* What the outputs have a use for. */
  bool wants_graphs, wants_calls, wants_trend;

  /* This host: its own name, and the one that collectd goes by. */
  char hosts[2][MLT_HOST_SIZE];
};

/* Sets the defaults. Whatever it returns, mlt_config_clear is due. */
int mlt_config_init(struct mlt_config *config, const char *path);
/* Fills in the defaults that follow from other settings. */
void mlt_config_complete(struct mlt_config *config);
void mlt_config_clear(struct mlt_config *config);

/* The sampler of this name, added with the default buckets if new; or NULL. */
struct mlt_sampler_config *mlt_config_sampler(struct mlt_config *config,
                                              const char *name);
/* These return -EINVAL unless the limits are finite, rise and fit. */
int mlt_sampler_set_limits(struct mlt_sampler_config *sampler,
                           const double *limits, size_t len);
int mlt_sampler_set_exponential(struct mlt_sampler_config *sampler,
                                double scale, double growth, size_t len);

/* The part of the path before the first wildcard, and its last name. */
struct mlt_str mlt_config_root(const struct mlt_config *config);
struct mlt_str mlt_config_base_name(const struct mlt_config *config);

/* False with Log "". */
bool mlt_config_reads_logs(const struct mlt_config *config);
bool mlt_config_names_log(const struct mlt_config *config, const char *name);
bool mlt_config_selects_tag(const struct mlt_config *config, const char *tag);
/* Run and IgnoreSelected, for a directory and that of its job. */
bool mlt_config_ignores_run(const struct mlt_config *config, const char *path,
                            const char *job_path);
bool mlt_config_is_local(const struct mlt_config *config, struct mlt_str host);
#endif
