/* Follows the stack of a pickle that torch.save wrote, far enough to know which
 * dictionary a key is in. Adam's state has a "step" too. Nothing is built. */
#include "reader/pickle.h"
#include "reader/pytorch/weights.h"

enum {
  MAX_STACK = 1 << 16,
  MAX_STORAGES = 1 << 18,
  ARENA_BYTES = 64 << 20, /* the limits above keep it well below this */
  NO_RANK = 2 * MLT_SAVED_STEP_KEYS,
};

struct item {
  struct mlt_pickle_token token;
  /* For a dictionary. The keys of its "meta" rank after its own. */
  int64_t step;
  uint8_t step_rank;
};

struct machine {
  struct mlt_arena *arena;
  MLT_ARRAY(struct item) stack;
  MLT_ARRAY(size_t) marks;
  MLT_ARRAY(struct mlt_str) storage_keys;
};

uint8_t mlt_saved_step_rank(struct mlt_str key) {
  static const char *const keys[MLT_SAVED_STEP_KEYS] = {
      "global_step", "global_steps", "step", "iteration", "iter"};
  uint8_t rank = 0;
  while (rank < MLT_SAVED_STEP_KEYS && !mlt_str_is(key, keys[rank]))
    rank++;
  return rank;
}

static void offer_step(struct item *dictionary, int rank, int64_t step) {
  if (rank >= dictionary->step_rank || step < 0)
    return;
  dictionary->step_rank = (uint8_t)rank;
  dictionary->step = step;
}

/* Sets the keys and values from `start` on in the dictionary below them. */
static void set_items(struct machine *machine, size_t start) {
  for (size_t i = start; start > 0 && i + 1 < machine->stack.len; i += 2) {
    struct item *dictionary = &machine->stack.at[start - 1];
    struct mlt_str key = machine->stack.at[i].token.text;
    const struct item *value = &machine->stack.at[i + 1];
    uint8_t rank = mlt_saved_step_rank(key);
    if (rank < MLT_SAVED_STEP_KEYS && value->token.type == MLT_PICKLE_INTEGER)
      offer_step(dictionary, rank, value->token.integer);
    else if (mlt_str_is(key, "meta"))
      offer_step(dictionary, MLT_SAVED_STEP_KEYS + value->step_rank,
                 value->step);
  }
}

/* A tensor's data is named by ("storage", type, key, device, count). */
static int note_storage(struct machine *machine, size_t start) {
  if (machine->stack.len - start < 5 ||
      machine->storage_keys.len == MAX_STORAGES)
    return 0;
  const struct item *tuple = &machine->stack.at[start];
  if (!mlt_str_is(tuple[0].token.text, "storage") || !tuple[2].token.text.len)
    return 0;
  if (MLT_APPEND(machine->arena, machine->storage_keys) < 0)
    return -ENOMEM;
  MLT_LAST(machine->storage_keys) = tuple[2].token.text;
  return 0;
}

enum { TO_MARK = -1 };
struct effect {
  int pops; /* a count, or TO_MARK */
  bool pushes;
};

static struct effect effect_of(uint8_t opcode) {
  switch (opcode) {
  case 't':  /* TUPLE */
  case 0x91: /* FROZENSET */
    return (struct effect){TO_MARK, true};
  case '1':  /* POP_MARK */
  case 'e':  /* APPENDS */
  case 'u':  /* SETITEMS */
  case 0x90: /* ADDITEMS */
    return (struct effect){TO_MARK, false};
  case '0': /* POP */
  case 'a': /* APPEND */
  case 'b': /* BUILD */
    return (struct effect){1, false};
  case 's': /* SETITEM */
    return (struct effect){2, false};
  case 'Q':  /* BINPERSID */
  case 0x85: /* TUPLE1 */
    return (struct effect){1, true};
  case 'R':  /* REDUCE */
  case 0x81: /* NEWOBJ */
  case 0x86: /* TUPLE2 */
  case 0x93: /* STACK_GLOBAL */
    return (struct effect){2, true};
  case 0x87: /* TUPLE3 */
  case 0x92: /* NEWOBJ_EX */
    return (struct effect){3, true};
  default:
    return (struct effect){0, true};
  }
}

/* Returns 0, -ENOMEM, or -EBADMSG where the pickle cannot be followed. */
static int apply(struct machine *machine,
                 const struct mlt_pickle_token *token) {
  if (machine->stack.len == MAX_STACK || machine->marks.len == MAX_STACK)
    return -EBADMSG;
  if (token->opcode == '(') {
    if (MLT_APPEND(machine->arena, machine->marks) < 0)
      return -ENOMEM;
    MLT_LAST(machine->marks) = machine->stack.len;
    return 0;
  }
  struct effect effect = effect_of(token->opcode);
  size_t start = machine->marks.len ? MLT_LAST(machine->marks) : 0;
  if (effect.pops == TO_MARK && machine->marks.len)
    machine->marks.len--;
  else if (effect.pops >= 0 &&
           (size_t)effect.pops <= machine->stack.len - start)
    start = machine->stack.len - (size_t)effect.pops;
  else
    return -EBADMSG;

  if (token->opcode == 'u' || token->opcode == 's')
    set_items(machine, start);
  if (token->opcode == 't' && note_storage(machine, start) < 0)
    return -ENOMEM;
  machine->stack.len = start;
  if (!effect.pushes)
    return 0;
  if (MLT_APPEND(machine->arena, machine->stack) < 0)
    return -ENOMEM;
  MLT_LAST(machine->stack) = (struct item){*token, MLT_NO_STEP, NO_RANK};
  return 0;
}

static size_t count_storages(struct machine *machine) {
  MLT_SORT(machine->storage_keys, mlt_by_str);
  const struct mlt_str *keys = machine->storage_keys.at;
  size_t count = 0;
  for (size_t i = 0; i < machine->storage_keys.len; i++)
    if (i == 0 || !mlt_str_equal(keys[i], keys[i - 1]))
      count++;
  return count;
}

/* In a pickle that is too long to read, the top's items are still pending. */
static int64_t top_step(struct machine *machine) {
  if (machine->marks.len > 1)
    machine->stack.len = machine->marks.at[1];
  if (machine->marks.len)
    set_items(machine, machine->marks.at[0]);
  return machine->stack.len ? machine->stack.at[0].step : MLT_NO_STEP;
}

int mlt_saved_object_scan(struct mlt_str bytes, struct mlt_saved_object *out) {
  *out = (struct mlt_saved_object){.step = MLT_NO_STEP};
  struct machine machine = {.arena = mlt_arena_create(ARENA_BYTES)};
  if (!machine.arena)
    return -ENOMEM;
  struct mlt_pickle pickle = {.arena = machine.arena, .rest = bytes};
  int status = 0;
  while (status == 0 && mlt_pickle_next(&pickle)) {
    if (mlt_str_ends(pickle.token.text, "weight"))
      out->has_weights = true;
    status = apply(&machine, &pickle.token);
  }
  out->is_whole = pickle.has_ended;
  out->storages = count_storages(&machine);
  out->step = top_step(&machine);
  mlt_arena_release(machine.arena);
  return status == -ENOMEM || pickle.lacks_memory ? -ENOMEM : 0;
}
