/* A directory entry, as a reader sees it when asked whether it is its own. A
 * reader should test the name first: the neighbours cost a search, and a child
 * or the content costs calls to the file system. */
#ifndef MLT_ENTRY_H
#define MLT_ENTRY_H
#include "io/root.h"

enum {
  MLT_HEAD_BYTES = 4096,
  MLT_CROWD = 1024, /* a directory of more entries is taken for a data set */
};

struct mlt_entry {
  struct mlt_str name; /* terminated */
  enum mlt_file_type type;
  const char *directory; /* that holds it, as a path below the root */
  bool is_in_checkpoint;
  bool is_named_as_log; /* by the option Log */
  /* A reader that knows the entry but leaves it may say why. It is static. */
  const char *why_left;

  /* For the functions below. */
  const struct mlt_listed_name *siblings; /* sorted by name */
  size_t sibling_count;
  struct mlt_root *root;
  mlt_buffer *buffer;
  bool was_opened; /* the answer took a look at the entry itself */
  bool has_head;   /* it is in the buffer */
  int error;       /* from that look */
};

struct mlt_listed_name {
  const char *name;
  enum mlt_file_type type;
};

/* True for anything but a directory, so that a link or a FIFO with the name of
 * one of our files can be reported. They are never opened. */
static inline bool mlt_entry_is_file(const struct mlt_entry *entry) {
  return entry->type != MLT_DIRECTORY;
}

static inline bool mlt_entry_is_file_named(const struct mlt_entry *entry,
                                           const char *name) {
  return mlt_entry_is_file(entry) && mlt_str_is(entry->name, name);
}

bool mlt_entry_has_sibling(const struct mlt_entry *entry, const char *name);
/* The first name that matches the pattern, or NULL. Only a few names that begin
 * as the pattern does are tried. */
const char *mlt_entry_first_sibling(const struct mlt_entry *entry,
                                    const char *pattern);
/* True if many names beside it have its ending. Such a file is not worth a look
 * in every poll, to see whether it has grown into one of ours. */
bool mlt_entry_is_one_of_many(const struct mlt_entry *entry);
/* Visits the first entries of a directory. */
void mlt_entry_list(struct mlt_entry *entry, size_t max_entries,
                    mlt_entry_visitor *visit, void *context);
bool mlt_entry_has_child(struct mlt_entry *entry, const char *name);
/* Up to MLT_HEAD_BYTES from the start of a regular file; else nothing. */
struct mlt_str mlt_entry_head(struct mlt_entry *entry);
/* Likewise up to `max_bytes`, with another look. */
struct mlt_str mlt_entry_long_head(struct mlt_entry *entry, size_t max_bytes);
/* Up to MLT_HEAD_BYTES from the start of another regular file, given by its
 * path below the root; else nothing. The entry's own head is lost. */
struct mlt_str mlt_entry_other_head(struct mlt_entry *entry, const char *path);
#endif
