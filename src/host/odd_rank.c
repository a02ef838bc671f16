/* When one rank hangs, the others wait for it in a collective. */
#include "host/processes.h"

static bool names_collective(const char *function) {
  /* A backward pass waits for the gradients of the other ranks. */
  static const char *const words[] = {
      "all_reduce", "allreduce",      "all_gather", "allgather", "all_to_all",
      "alltoall",   "reduce_scatter", "barrier",    "broadcast", "backward"};
  for (size_t i = 0; i < MLT_LEN(words); i++)
    if (strcasestr(function, words[i]))
      return true;
  return false;
}

/* The user's innermost frame, or else the innermost of all; NULL if empty. */
static const struct mlt_stack_frame *
place_of(const struct mlt_traceback *traceback) {
  const struct mlt_stack *stack = &traceback->origin;
  const struct mlt_stack_frame *frame = mlt_traceback_user_frame(traceback);
  if (frame || stack->len == 0)
    return frame;
  return &stack->frames[stack->len - 1];
}

/* Outer frames say nothing: a launcher's own code calls the user's. */
static bool is_in_collective(const struct mlt_traceback *traceback) {
  const struct mlt_stack *stack = &traceback->origin;
  const struct mlt_stack_frame *place = place_of(traceback);
  if (!place)
    return false;
  if (names_collective(place->function))
    return true;
  for (size_t i = (size_t)(place - stack->frames) + 1; i < stack->len; i++)
    if (names_collective(stack->frames[i].function) ||
        strstr(stack->frames[i].file, "/distributed"))
      return true;
  return false;
}

static bool is_same_place(const struct mlt_traceback *a,
                          const struct mlt_traceback *b) {
  const struct mlt_stack_frame *here = place_of(a), *there = place_of(b);
  if (!here || !there)
    return here == there;
  return here->line == there->line && strcmp(here->file, there->file) == 0;
}

static int odd_by_collective(const struct mlt_rank_stack *stacks,
                             size_t count) {
  size_t outside = 0;
  int first = -1;
  for (size_t i = 0; i < count; i++) {
    if (is_in_collective(stacks[i].traceback) ||
        stacks[i].traceback->origin.len == 0)
      continue;
    if (outside++ == 0)
      first = (int)i;
  }
  return 2 * outside <= count ? first : -1;
}

/* The only one that is not where all the others are. */
static int odd_by_place(const struct mlt_rank_stack *stacks, size_t count) {
  if (count < 3)
    return -1;
  const struct mlt_traceback *usual = stacks[2].traceback;
  if (is_same_place(stacks[0].traceback, stacks[1].traceback))
    usual = stacks[0].traceback;
  int odd = -1;
  for (size_t i = 0; i < count; i++) {
    if (is_same_place(stacks[i].traceback, usual))
      continue;
    if (odd >= 0)
      return -1;
    odd = (int)i;
  }
  return odd;
}

int mlt_odd_rank(const struct mlt_rank_stack *stacks, size_t count) {
  int odd = odd_by_collective(stacks, count);
  return odd >= 0 ? odd : odd_by_place(stacks, count);
}
