/* What the readers of checkpoints share. */
#ifndef MLT_READER_CHECKPOINT_H
#define MLT_READER_CHECKPOINT_H
#include "reader/list.h"
#include "reader/names.h"

/* A partial checkpoint at the reading's path, with no step. */
struct mlt_checkpoint_info
mlt_checkpoint_here(const struct mlt_reading *reading);

/* Gives it a step, or MLT_NO_STEP, and if it is whole that step's points. */
void mlt_checkpoint_set_step(struct mlt_checkpoint_info *info, int64_t step);

/* Sets the size and time of the directory at info->path from the files within.
 * `notice`, unless NULL, is told each name directly inside it. */
int mlt_checkpoint_measure(struct mlt_reading *reading,
                           struct mlt_checkpoint_info *info,
                           void (*notice)(void *context, const char *name),
                           void *context);

/* Loads the start or end of the reading's file, or of `name` inside the
 * reading's directory. The text lasts until the next load. */
int mlt_reading_load(struct mlt_reading *reading, const char *name,
                     size_t max_bytes, bool from_end, struct mlt_str *text);
/* Likewise the start of a file at this path below the root. */
int mlt_reading_load_path(struct mlt_reading *reading, const char *path,
                          size_t max_bytes, struct mlt_str *text);

/* The files that the "weight_map" of an index names: each once, and by its base
 * name. An index that names none is refused. */
typedef MLT_ARRAY(const char *) mlt_shard_names;
int mlt_read_shard_index(struct mlt_reading *reading, struct mlt_str text,
                         mlt_shard_names *shards);

/* True if any of the words is in a file's first bytes. Letter case matters. */
bool mlt_head_has_any(struct mlt_str head, const char *const *words);

/* What follows the header of the zip entry with which `bytes` begin. */
struct mlt_str mlt_zip_after_header(struct mlt_str bytes);
/* A zip file is whole once its end record is there. */
int mlt_checkpoint_check_zip(struct mlt_reading *reading,
                             struct mlt_checkpoint_info *info);
/* Likewise where the last end record may be that of a zip within. */
int mlt_checkpoint_check_zip_of_zips(struct mlt_reading *reading,
                                     struct mlt_checkpoint_info *info);

/* The path of `name` beside the reading's file, in the scratch arena. Only its
 * base name is used, so no file's content can lead elsewhere. */
int mlt_reading_path_beside(struct mlt_reading *reading, struct mlt_str name,
                            const char **path);
#endif
