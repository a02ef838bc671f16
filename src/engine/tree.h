/* The engine's picture of the directory tree, shared by its own files. */
#ifndef MLT_TREE_H
#define MLT_TREE_H
#include "engine/engine.h"
#include "reader/reader.h"

/* What has rested for IDLE_S is looked at less often, as what is retired is. */
enum { MLT_IDLE_S = 3600, MLT_SLOW_STRIDE = 4 };

/* A file in a format that we read, or a checkpoint's directory. */
struct mlt_item {
  struct mlt_dir *dir;
  const struct mlt_reader *format;
  const char *name;
  struct mlt_file_stat file_stat; /* all zeros until first looked at */
  struct mlt_tail tail;
  struct mlt_position delivered;
  struct mlt_source *source;    /* NULL unless its job is loaded */
  void *state;                  /* its reader's */
  double changed, broken_since; /* monotonic; NaN unless broken */
  uint64_t damage_end;          /* damage before here has been counted */
  uint32_t next_visit;          /* the first poll that may look again */
  uint32_t refusals;
  int error; /* why it cannot be read */
  uint8_t order;
  bool is_old;      /* what it holds was written before we watched */
  bool is_dirty;    /* to be read now */
  bool wants_visit; /* to be read again even if it does not change */
  bool is_given_up, has_losses, is_told;
  char path[];
};

struct mlt_dir {
  struct mlt_dir *parent;
  MLT_ARRAY(struct mlt_dir *) children; /* both by name */
  MLT_ARRAY(struct mlt_item *) items;
  struct mlt_item *history;    /* no file: stands for its cumulative ones */
  struct mlt_item *experiment; /* the newest that tells of trials */
  struct mlt_unit *unit;       /* that its items belong to */
  struct mlt_unit *headed;     /* that has it as its top */
  struct mlt_run *run;
  struct mlt_entrance *entrance; /* with FollowSymlinks, once entered */
  const char *name;
  struct mlt_file_stat file_stat;
  double changed; /* monotonic */
  uint32_t next_listing;
  uint32_t descendants;
  uint16_t depth;
  uint8_t phase;     /* spreads the polls at which idle ones are due */
  int error;         /* why it cannot be listed, or not in full */
  bool is_unsettled; /* to be listed again even if it does not change */
  bool was_hidden;   /* so what we find in it may be old */
  bool is_checkpoint, has_live_below, is_told;
  char path[];
};

/* A real directory, and how many paths lead into it. */
struct mlt_entrance {
  UT_hash_handle hh;
  uint64_t identity;
  unsigned paths;
};

/* A job as the engine sees it, whether its model is in memory or not. */
struct mlt_unit {
  struct mlt_unit *prev, *next, *queue_prev, *queue_next;
  struct mlt_unit **queue; /* that it is in, or NULL */
  struct mlt_dir *top;
  MLT_ARRAY(struct mlt_dir *) members;
  MLT_ARRAY(struct mlt_item *) items; /* in the order of reading */
  size_t cursor;                      /* no item before it is dirty */
  struct mlt_job *job;
  bool is_stale; /* its items must be gathered again */
  bool has_new_items, is_ours, is_retired, was_retired;
  bool is_history; /* all of it was there before we watched */
  int error;
};

/* The mark of a file that is gone, or not yet found: it may come back. */
struct mlt_orphan {
  UT_hash_handle hh;
  struct mlt_saved_position saved;
  double since; /* monotonic */
};

struct mlt_engine {
  struct mlt_context context;
  struct mlt_root root;
  char *root_path;
  MLT_ARRAY(char *) pattern; /* the names from the first wildcard on */
  struct mlt_dir *tree;
  struct mlt_unit *units;
  /* To be read, each in order: live jobs with news, and jobs with a backlog. */
  struct mlt_unit *news, *backlogs;
  uint32_t turn;
  MLT_ARRAY(struct mlt_dir *) experiments; /* found by the current scan */
  struct mlt_orphan *orphans;
  struct mlt_entrance *entrances;
  struct mlt_saved_state unclaimed; /* open items; its time is monotonic */
  struct mlt_arena *scratch;
  mlt_buffer buffer;
  struct mlt_time scanned;
  double saved_time, root_failed, first_sight;
  size_t directories, jobs, hidden;
  char hidden_example[256];
  uint32_t poll;
  int root_error;
  bool has_changed, had_root, is_closing;
};

static inline bool mlt_proceed(const struct mlt_engine *engine) {
  const struct mlt_output *output = engine->context.output;
  return !output->proceed || output->proceed(output->context);
}
static inline bool mlt_is_due(const struct mlt_engine *engine,
                              const struct mlt_dir *dir, uint32_t stride) {
  return (engine->poll + dir->phase) % stride == 0;
}
static inline bool mlt_is_tailed(const struct mlt_item *item) {
  return item->format->framing <= MLT_LINES;
}

/* engine.c */
MLT_PRINTF(3)
void mlt_explain(const struct mlt_engine *engine, const char *path,
                 const char *format, ...);
/* Logs and counts a change of `*error`. Limits have errnos of their own. */
void mlt_set_error(struct mlt_engine *engine, const char *path, int *error,
                   int status);
void mlt_note_hidden(struct mlt_engine *engine, const char *path, int error);
enum {
  MLT_EENTRIES = 1000,
  MLT_EFILES,
  MLT_EDEPTH,
  MLT_EDIRECTORIES,
  MLT_ERUNS
};

/* nodes.c: these return NULL if memory ran out. */
struct mlt_dir *mlt_dir_create(struct mlt_engine *engine,
                               struct mlt_dir *parent, const char *name);
struct mlt_item *mlt_item_create(struct mlt_engine *engine, struct mlt_dir *dir,
                                 const char *name,
                                 const struct mlt_reader *format);
struct mlt_dir *mlt_dir_child(const struct mlt_dir *dir, const char *name);
/* With FollowSymlinks: false if it is a way back up, or one way too many into
 * the same directory. A few links could otherwise make a tree of any size. */
bool mlt_dir_enter(struct mlt_engine *engine, struct mlt_dir *dir,
                   uint64_t identity);
void mlt_dir_free(struct mlt_engine *engine, struct mlt_dir *dir);
void mlt_item_free(struct mlt_engine *engine, struct mlt_item *item);
/* Back to its first byte. Its source is left to the caller. */
void mlt_item_reset(struct mlt_item *item);

/* scan.c and listing.c */
void mlt_scan(struct mlt_engine *engine);
int mlt_list(struct mlt_engine *engine, struct mlt_dir *dir);

/* group.c: which directories make a job, and whose job it is. */
void mlt_group(struct mlt_engine *engine);
bool mlt_dir_is_attempt(const struct mlt_dir *dir);
bool mlt_dir_is_ignored(const struct mlt_engine *engine,
                        const struct mlt_dir *dir, const struct mlt_dir *top);

/* units.c: loading, watching and retiring jobs. */
void mlt_unit_join(struct mlt_engine *engine, struct mlt_dir *dir,
                   struct mlt_dir *top);
void mlt_unit_leave(struct mlt_engine *engine, struct mlt_dir *dir);
void mlt_unit_dissolve(struct mlt_engine *engine, struct mlt_unit *unit);
/* Frees the model. With a reason, its alerts end; else they stand for when the
 * next poll loads it again. */
void mlt_unit_unload(struct mlt_engine *engine, struct mlt_unit *unit,
                     const char *reason);
/* Moves it to the end of a queue, or with NULL out of its own. */
void mlt_unit_queue(struct mlt_unit *unit, struct mlt_unit **queue);
void mlt_unit_watch(struct mlt_engine *engine, struct mlt_unit *unit);
/* True if the item has changed, or is due for another visit. */
bool mlt_item_check(struct mlt_engine *engine, struct mlt_item *item);

/* visit.c: reads one item. Returns an mlt_tail_status, or one of these. */
enum {
  MLT_VISIT_FAILED = MLT_TAIL_MORE + 1, /* try again later */
  MLT_VISIT_REBUILD,                    /* the job must be read from scratch */
};
int mlt_visit(struct mlt_engine *engine, struct mlt_item *item,
              struct mlt_observer *observer, int64_t *budget);

/* memory.c: marks and alerts that outlive what they belong to. */
void mlt_remember_mark(struct mlt_engine *engine, const struct mlt_item *item);
void mlt_recall_mark(struct mlt_engine *engine, struct mlt_item *item);
void mlt_remember_alerts(struct mlt_engine *engine, const struct mlt_job *job);
bool mlt_is_remembered(const struct mlt_engine *engine,
                       const struct mlt_unit *unit);
void mlt_recall_alerts(struct mlt_engine *engine, struct mlt_job *job);
void mlt_forget_expired(struct mlt_engine *engine);
#endif
