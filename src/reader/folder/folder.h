/* Checkpoints that are a folder of files. kinds.c has a row for each framework:
 * the names that mark its folders, and how to tell that one is whole. */
#ifndef MLT_FOLDER_H
#define MLT_FOLDER_H
#include "reader/checkpoint.h"

/* Fills in the checkpoint at info->path. Returns 1 if it is of a kind that we
 * know, 0 if not, or an error as a reader does. */
int mlt_folder_inspect(struct mlt_reading *reading,
                       struct mlt_checkpoint_info *info);
/* True if the file is no checkpoint by itself, but a part of its folder's. */
bool mlt_is_part_of_folder(const struct mlt_entry *entry);

/* The rest is private to reader/folder/. */

/* In the name of a folder that Orbax is still writing. */
#define MLT_ORBAX_DRAFT ".orbax-checkpoint-tmp"

struct mlt_folder {
  struct mlt_reading *reading;
  struct mlt_checkpoint_info *info; /* to be given its step and completeness */
  const char *path, *name;
  MLT_ARRAY(struct mlt_listed_name) entries; /* sorted */
};

struct mlt_folder_kind {
  /* Patterns. An entry with such a name makes its folder one of this kind. */
  const char *const *markers;
  /* Its save is all that lies beneath the folder, and not only files in it. */
  bool is_nested;
  /* Returns 0 or an error. */
  int (*inspect)(struct mlt_folder *);
};
/* The first with a marker in the folder counts. A row of zeros ends them. */
enum { MLT_FOLDER_ORBAX = 0 };
extern const struct mlt_folder_kind mlt_folder_kinds[];

/* contents.c */
int mlt_folder_list(struct mlt_folder *folder);
bool mlt_folder_has(const struct mlt_folder *folder, const char *name);
/* The first entry that matches, or NULL. */
const struct mlt_listed_name *mlt_folder_find(const struct mlt_folder *folder,
                                              const char *pattern);
bool mlt_is_tensor_file(const char *name);
/* Sets the completeness to that of the least whole file of tensors. */
int mlt_folder_check_files(struct mlt_folder *folder);
/* Loads a small regular file from the directory above. */
int mlt_folder_load_beside(const struct mlt_folder *folder, const char *name,
                           struct mlt_str *text);
#endif
