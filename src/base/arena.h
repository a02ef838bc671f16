/* Memory that is freed all at once, under a cap. One thread allocates; any
 * thread may hold the arena, and read what was written before it got it. */
#ifndef MLT_ARENA_H
#define MLT_ARENA_H
#include "base/text.h"

#include <protobuf-c/protobuf-c.h>

struct mlt_arena;

/* Returns an arena with one holder, or NULL. */
struct mlt_arena *mlt_arena_create(size_t max_bytes);
struct mlt_arena *mlt_arena_hold(struct mlt_arena *arena);
/* The last holder frees it. Accepts NULL. */
void mlt_arena_release(struct mlt_arena *arena);
/* Forgets every allocation, and keeps one block for the next ones. */
void mlt_arena_reset(struct mlt_arena *arena);
/* Lowers the cap to what it has now. */
void mlt_arena_seal(struct mlt_arena *arena);
size_t mlt_arena_bytes(const struct mlt_arena *arena);

/* These return NULL at the cap, or when memory runs out. */
void *mlt_arena_zeroed(struct mlt_arena *arena, size_t count, size_t size);
char *mlt_arena_text(struct mlt_arena *arena, struct mlt_str text);

/* For protobuf-c: a message unpacked with this needs no free_unpacked. */
ProtobufCAllocator mlt_arena_allocator(struct mlt_arena *arena);
#endif
