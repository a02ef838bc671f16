#include "reader/pickle.h"

#include "reader/list.h"

enum { MAX_MEMO = 1 << 18, LONG1 = 0x8a };

enum action {
  UNKNOWN,
  IGNORE,  /* framing: no token */
  OTHER,   /* a token whose value we have no use for */
  BLOB,    /* likewise, with a length and that many bytes */
  STRING,  /* a length and that much UTF-8 */
  INTEGER, /* signed if it has four bytes */
  GLOBAL,  /* two lines */
  PUT,     /* memoises the last token */
  GET,
};

/* The opcodes of protocols 2 to 5, with the width of the number that follows.
 */
static const struct {
  uint8_t action, width;
} opcodes[256] = {
    [0x80] = {IGNORE, 1}, [0x95] = {IGNORE, 8}, ['X'] = {STRING, 4},
    [0x8c] = {STRING, 1}, [0x8d] = {STRING, 8}, ['U'] = {STRING, 1},
    ['T'] = {STRING, 4},  ['K'] = {INTEGER, 1}, ['M'] = {INTEGER, 2},
    ['J'] = {INTEGER, 4}, ['q'] = {PUT, 1},     ['r'] = {PUT, 4},
    [0x94] = {PUT, 0},    ['h'] = {GET, 1},     ['j'] = {GET, 4},
    ['c'] = {GLOBAL, 0},  ['B'] = {BLOB, 4},    ['C'] = {BLOB, 1},
    [0x8e] = {BLOB, 8},   [0x96] = {BLOB, 8},   [0x8a] = {BLOB, 1},
    [0x8b] = {BLOB, 4},   ['G'] = {OTHER, 8},   ['('] = {OTHER, 0},
    [')'] = {OTHER, 0},   [']'] = {OTHER, 0},   ['}'] = {OTHER, 0},
    ['0'] = {OTHER, 0},   ['1'] = {OTHER, 0},   ['2'] = {OTHER, 0},
    ['N'] = {OTHER, 0},   ['Q'] = {OTHER, 0},   ['R'] = {OTHER, 0},
    ['a'] = {OTHER, 0},   ['b'] = {OTHER, 0},   ['e'] = {OTHER, 0},
    ['s'] = {OTHER, 0},   ['t'] = {OTHER, 0},   ['u'] = {OTHER, 0},
    [0x81] = {OTHER, 0},  [0x85] = {OTHER, 0},  [0x86] = {OTHER, 0},
    [0x87] = {OTHER, 0},  [0x88] = {OTHER, 0},  [0x89] = {OTHER, 0},
    [0x8f] = {OTHER, 0},  [0x90] = {OTHER, 0},  [0x91] = {OTHER, 0},
    [0x92] = {OTHER, 0},  [0x93] = {OTHER, 0},
};

static bool take(struct mlt_pickle *pickle, uint64_t len, struct mlt_str *out) {
  if (len > pickle->rest.len)
    return false;
  *out = (struct mlt_str){pickle->rest.at, (size_t)len};
  pickle->rest = mlt_str_from(pickle->rest, out->len);
  return true;
}

/* Python numbers its memo from 0 without gaps; a pickle that does not, or has
 * more entries than we keep, merely has some strings unresolved. */
static bool memoise(struct mlt_pickle *pickle, uint64_t index) {
  if (!pickle->arena || index != pickle->memo.len || index == MAX_MEMO)
    return true;
  pickle->lacks_memory = MLT_APPEND(pickle->arena, pickle->memo) < 0;
  if (pickle->lacks_memory)
    return false;
  MLT_LAST(pickle->memo) = pickle->token.text;
  return true;
}

/* Little-endian, of up to eight bytes. */
static uint64_t unsigned_number(struct mlt_str bytes) {
  uint64_t number = 0;
  for (size_t i = bytes.len; i-- > 0;)
    number = number << 8 | (uint8_t)bytes.at[i];
  return number;
}

/* Likewise two's complement, of one byte or more. */
static int64_t signed_number(struct mlt_str bytes) {
  uint64_t sign = UINT64_C(1) << (8 * bytes.len - 1);
  return (int64_t)((unsigned_number(bytes) ^ sign) - sign);
}

bool mlt_pickle_next(struct mlt_pickle *pickle) {
  struct mlt_pickle_token token = {0};
  struct mlt_str bytes;
  uint8_t action, width;
  uint64_t number;
  do {
    if (!take(pickle, 1, &bytes))
      return false;
    token.opcode = (uint8_t)bytes.at[0];
    pickle->has_ended = token.opcode == '.';
    action = opcodes[token.opcode].action;
    width = opcodes[token.opcode].width;
    if (action == UNKNOWN || !take(pickle, width, &bytes))
      return false;
    number = unsigned_number(bytes);
    if (action == PUT && !memoise(pickle, width ? number : pickle->memo.len))
      return false;
  } while (action == IGNORE || action == PUT);

  if (action == STRING && !take(pickle, number, &token.text))
    return false;
  if (action == BLOB && !take(pickle, number, &bytes))
    return false;
  if (action == GET && number < pickle->memo.len)
    token.text = pickle->memo.at[number];
  if (token.text.at)
    token.type = MLT_PICKLE_STRING;
  if (action == INTEGER) {
    token.type = MLT_PICKLE_INTEGER;
    token.integer = width == 4 ? (int32_t)number : (int64_t)number;
  }
  if (token.opcode == LONG1 && bytes.len > 0 && bytes.len <= 8) {
    token.type = MLT_PICKLE_INTEGER;
    token.integer = signed_number(bytes);
  }
  if (action == GLOBAL) {
    mlt_str_line(&pickle->rest);
    mlt_str_line(&pickle->rest);
  }
  pickle->previous = pickle->token;
  pickle->token = token;
  return true;
}
