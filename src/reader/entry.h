/* A directory entry, as a reader sees it when asked whether it is its own. A
 * reader should test the name first: the neighbours cost a search, and a child
 * or the content costs calls to the file system. */
#ifndef MLT_ENTRY_H
#define MLT_ENTRY_H
#include "io/root.h"

enum { MLT_HEAD_BYTES = 4096 };

struct mlt_entry {
  struct mlt_str name; /* terminated */
  enum mlt_file_type type;
  const char *directory; /* that holds it, as a path below the root */
  bool is_in_checkpoint;
  /* A reader that knows the entry but leaves it may say why. It is static. */
  const char *why_left;

  /* For the functions below. */
  const struct mlt_listed_name *siblings; /* sorted by name */
  size_t sibling_count;
  struct mlt_root *root;
  mlt_buffer *buffer;
  bool was_opened; /* the answer took a look at the entry itself */
  bool has_head;
  int error; /* from that look */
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
bool mlt_entry_has_child(struct mlt_entry *entry, const char *name);
/* Up to MLT_HEAD_BYTES from the start of a regular file; else nothing. */
struct mlt_str mlt_entry_head(struct mlt_entry *entry);
#endif
