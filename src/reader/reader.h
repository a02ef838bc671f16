/* The formats that we read. Each turns bytes into observations. */
#ifndef MLT_READER_H
#define MLT_READER_H
#include "base/json.h"
#include "base/log.h"
#include "io/tail.h"
#include "reader/facts.h"

/* One visit to one file. */
struct mlt_reading {
  struct mlt_observer *observer;
  struct mlt_observer *history; /* shared by a directory's cumulative files */
  struct mlt_root *root;
  const char *path, *name;
  const struct mlt_file_stat *file_stat;
  bool has_losses;           /* an earlier piece of this file was skipped */
  void **state;              /* the reader's own, kept between visits */
  struct mlt_arena *scratch; /* the reader may reset it */
  mlt_buffer *buffer;        /* holds the piece, if there is one */
  struct mlt_file_stat
      loaded; /* of the file that mlt_reading_load last loaded */
  size_t max_document_bytes;
  char why[MLT_WHY_SIZE];
};

enum mlt_framing {
  MLT_RECORDS,   /* TFRecords, appended */
  MLT_LINES,     /* lines, appended */
  MLT_DOCUMENT,  /* read whole whenever it changes */
  MLT_INSPECTED, /* the reader looks for itself, and gets no piece */
};

enum mlt_role {
  MLT_MAKES_RUN,
  MLT_JOINS_RUN,    /* a checkpoint, which belongs to the run above */
  MLT_TELLS_TRIALS, /* describes the directories beside it */
};

struct mlt_reader {
  const char *name; /* for people */
  enum mlt_framing framing;
  enum mlt_role role;
  bool is_events;         /* makes a run wherever it is found */
  bool repeats_in_events; /* event files beside it add nothing */
  bool is_cumulative;     /* each file holds the whole history so far */
  bool has_common_name;   /* other programs' files have it too */
  bool is_one_of_set;     /* reading it again means reading all again */
  size_t max_bytes;       /* of a document; 0: MaxDocumentBytes */
  bool end_suffices;      /* of a document over max_bytes */

  bool (*matches)(struct mlt_str name, enum mlt_file_type type);
  /* Returns 0, -ENOMEM, another errno from the root, or mlt_refuse(), having
   * observed only what is sound. */
  int (*read)(struct mlt_reading *, const struct mlt_record *);

  /* The rest may be NULL. */
  enum mlt_need (*peek)(struct mlt_reading *, const struct mlt_record *head,
                        uint64_t len);
  void (*forget)(void *state);
  /* Files of one format are read by rising rank, and then by name. */
  int64_t (*rank)(struct mlt_str name);
  /* The result points into `name`. */
  struct mlt_writer (*writer_in_name)(struct mlt_str name);
};

/* The format of a directory entry, or NULL. `order` is its place in the order
 * of reading. */
const struct mlt_reader *mlt_reader_of(const char *name,
                                       enum mlt_file_type type, int *order);

/* Records why the piece cannot be used, and returns -EBADMSG. */
MLT_PRINTF(2)
int mlt_refuse(struct mlt_reading *reading, const char *format, ...);

/* Walks a whole JSON file, however an editor saved it. */
int mlt_walk_document(struct mlt_reading *reading, struct mlt_str text,
                      mlt_json_visitor *visit, void *context);

extern const struct mlt_reader mlt_reader_events, mlt_reader_debug,
    mlt_reader_snapshot, mlt_reader_tf_checkpoints, mlt_reader_keras,
    mlt_reader_lightning_checkpoint, mlt_reader_lightning_csv,
    mlt_reader_hf_checkpoint, mlt_reader_hf_state, mlt_reader_ray_checkpoint,
    mlt_reader_ray_train, mlt_reader_ray_result, mlt_reader_ray_error,
    mlt_reader_ray_experiment;
#endif
