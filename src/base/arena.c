#include "base/arena.h"

#include "base/containers.h"

#include <sanitizer/asan_interface.h> /* no-ops in a plain build */
#include <stdalign.h>
#include <stdatomic.h>

enum { FIRST_BLOCK_BYTES = 4096, LARGEST_BLOCK_BYTES = 1 << 20 };

struct block {
  struct block *older;
  size_t size, used;
  alignas(max_align_t) char data[];
};

struct mlt_arena {
  atomic_uint holders;
  size_t bytes, max_bytes;
  struct block *newest;
};

struct mlt_arena *mlt_arena_create(size_t max_bytes) {
  struct mlt_arena *arena = calloc(1, sizeof *arena);
  if (arena) {
    atomic_init(&arena->holders, 1);
    arena->max_bytes = max_bytes;
  }
  return arena;
}

struct mlt_arena *mlt_arena_hold(struct mlt_arena *arena) {
  atomic_fetch_add(&arena->holders, 1);
  return arena;
}

static void free_blocks(struct block *block) {
  while (block) {
    struct block *older = block->older;
    free(block);
    block = older;
  }
}

void mlt_arena_release(struct mlt_arena *arena) {
  if (!arena || atomic_fetch_sub(&arena->holders, 1) != 1)
    return;
  free_blocks(arena->newest);
  free(arena);
}

void mlt_arena_reset(struct mlt_arena *arena) {
  struct block *kept = arena->newest;
  if (kept && kept->size <= LARGEST_BLOCK_BYTES) {
    free_blocks(kept->older);
    kept->older = NULL;
    kept->used = 0;
    ASAN_POISON_MEMORY_REGION(kept->data, kept->size);
    arena->bytes = kept->size;
  } else {
    free_blocks(kept);
    arena->newest = NULL;
    arena->bytes = 0;
  }
}

void mlt_arena_seal(struct mlt_arena *arena) {
  arena->max_bytes = arena->bytes;
}

size_t mlt_arena_bytes(const struct mlt_arena *arena) { return arena->bytes; }

static void *allocate(void *context, size_t asked) {
  struct mlt_arena *arena = context;
  if (asked > arena->max_bytes)
    return NULL;
  size_t size =
      (asked + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
  struct block *block = arena->newest;
  if (!block || block->size - block->used < size) {
    size_t usual =
        MLT_MIN(FIRST_BLOCK_BYTES + arena->bytes, (size_t)LARGEST_BLOCK_BYTES);
    size_t block_size = MLT_MAX(size, usual);
    if (block_size > arena->max_bytes - arena->bytes ||
        !(block = malloc(sizeof *block + block_size)))
      return NULL;
    *block = (struct block){.older = arena->newest, .size = block_size};
    ASAN_POISON_MEMORY_REGION(block->data, block_size);
    arena->newest = block;
    arena->bytes += block_size;
  }
  char *memory = block->data + block->used;
  block->used += size;
  ASAN_UNPOISON_MEMORY_REGION(memory, asked);
  return memory;
}

void *mlt_arena_zeroed(struct mlt_arena *arena, size_t count, size_t size) {
  size_t bytes;
  if (__builtin_mul_overflow(count, size, &bytes))
    return NULL;
  void *memory = allocate(arena, bytes);
  return memory ? memset(memory, 0, bytes) : NULL;
}

char *mlt_arena_text(struct mlt_arena *arena, struct mlt_str text) {
  char *copy = allocate(arena, text.len + 1);
  if (copy)
    mlt_str_copy(copy, text.len + 1, text);
  return copy;
}

static void keep(void *context, void *pointer) {
  (void)context;
  (void)pointer;
}

ProtobufCAllocator mlt_arena_allocator(struct mlt_arena *arena) {
  return (ProtobufCAllocator){allocate, keep, arena};
}
