/* What the names that users give to files and columns tell about them. Letter
 * case never matters. */
#ifndef MLT_READER_NAMES_H
#define MLT_READER_NAMES_H
#include "base/sizes.h"
#include "base/text.h"

/* A list for the functions below. */
#define MLT_WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

bool mlt_name_is_any(struct mlt_str name, const char *const *words);
bool mlt_name_ends_in_any(struct mlt_str name, const char *const *endings);
bool mlt_name_has_any(const char *name, const char *const *parts);

/* The last name of a path that a file gives, which may be from Windows. */
struct mlt_str mlt_name_in_path(struct mlt_str path);

/* A directory in which a run keeps its checkpoints. */
bool mlt_name_holds_checkpoints(struct mlt_str name);
/* Such as step_100 or ckpt-3: a word for a save, and then a number. */
bool mlt_name_is_numbered_save(const char *name);
/* The number after "step" or "iter", or else the name's only number unless that
 * counts epochs or belongs to a word, as in resnet50. Else MLT_NO_STEP. */
int64_t mlt_name_step(const char *name);
/* The number that the name ends in, or MLT_NO_STEP. */
int64_t mlt_name_last_number(struct mlt_str name);

/* A key that gives a row's step. Where a row has several, the lowest rank does.
 * Any other key has MLT_STEP_KEYS. */
enum { MLT_STEP_KEYS = 4 };
size_t mlt_name_step_rank(struct mlt_str key);
/* True for a key that training logs have and data sets seldom do. */
bool mlt_name_is_metric(const char *key);
/* True for a file that is named like a log of metrics. */
bool mlt_name_is_for_metrics(const char *name);
/* "time" may also be a duration, which only its value shows. */
bool mlt_name_is_clock(struct mlt_str key, double value);
#endif
