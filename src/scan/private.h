/* What the files of this folder share. */
#ifndef MLT_SCAN_PRIVATE_H
#define MLT_SCAN_PRIVATE_H
#include "reader/registry.h"
#include "scan/tree.h"

/* What has rested this long is looked at in every 4th or 16th poll. */
enum { MLT_IDLE_S = 3600, MLT_SLOW_STRIDE = 4 };

/* A file that no reader wanted after a look at its content. */
struct mlt_declined {
  UT_hash_handle hh;
  uint32_t listed; /* in this poll */
  char name[];
};

/* nodes.c. These return NULL if memory ran out. */
struct mlt_dir *mlt_dir_create(struct mlt_tree *tree, struct mlt_dir *parent,
                               const char *name);
/* With no name, the file has the directory's own path. */
struct mlt_file *mlt_file_create(struct mlt_tree *tree, struct mlt_dir *dir,
                                 const char *name, struct mlt_choice choice);
struct mlt_file *mlt_dir_file(const struct mlt_dir *dir, const char *name);
void mlt_dir_free(struct mlt_tree *tree, struct mlt_dir *dir);
void mlt_file_free(struct mlt_tree *tree, struct mlt_file *file);

/* logs.c */
struct mlt_dir *mlt_log_create_node(struct mlt_tree *tree,
                                    struct mlt_dir *parent, const char *name,
                                    struct mlt_choice choice);

/* symlinks.c. With FollowSymlinks: false if this is a way back up, or one way
 * too many into the same directory. A few links could otherwise make a tree of
 * any size. */
bool mlt_dir_enter(struct mlt_tree *tree, struct mlt_dir *dir,
                   uint64_t identity);
void mlt_dir_leave_target(struct mlt_tree *tree, struct mlt_dir *dir);

/* What one listing of a directory found, in the scratch arena, by name. */
struct mlt_found {
  const char *name;
  struct mlt_choice
      choice; /* for a directory to enter: if it is a checkpoint */
};
typedef MLT_ARRAY(struct mlt_found) mlt_found_list;
struct mlt_listing {
  mlt_found_list children, files;
  bool is_partial;
  int limit; /* that left something out, or 0 */
};

/* limits.c. `listed` counts all the children that the directory has on disk. */
bool mlt_dir_has_room_for_child(const struct mlt_tree *tree,
                                const struct mlt_dir *dir, size_t listed);
/* Leaves the newest files of each format, up to MaxFiles in all. Returns 0 or a
 * negative errno. */
int mlt_listing_limit_files(struct mlt_tree *tree, const struct mlt_dir *dir,
                            struct mlt_listing *listing);

/* listing.c. Returns the number of entries, or a negative errno. */
int64_t mlt_dir_list(struct mlt_tree *tree, struct mlt_dir *dir,
                     struct mlt_listing *listing);
/* merge.c. Brings the directory into line with a listing. Returns 0 or -ENOMEM.
 */
int mlt_dir_merge(struct mlt_tree *tree, struct mlt_dir *dir,
                  struct mlt_listing *listing);
#endif
