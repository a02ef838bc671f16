/* The run file of Weights & Biases: seven bytes of signature, then LevelDB's
 * log format. A chunk is a u32 checksum, a u16 length, a type and the data.
 * Chunks never cross a block, so after damage the next block is a fresh start.
 */
#include "base/bytes.h"
#include "reader/wandb/record.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>

#define SIGNATURE ":W&B\xe1\xbe"
enum {
  BLOCK_BYTES = 32768,
  HEADER_BYTES = 7, /* of the file, and of a chunk */
  MAX_RECORD_BYTES = 16 << 20,
  KEPT_BYTES = 64 << 10,
};
enum { WHOLE = 1, FIRST, MIDDLE, LAST };

struct run_file {
  uint64_t chunk_at;  /* the offset of the next chunk */
  mlt_buffer chunk;   /* as much of it as has come */
  uint64_t record_at; /* 0 unless a record has been begun */
  mlt_buffer record;
  double last_time;
};

static enum mlt_match match(struct mlt_entry *entry) {
  return mlt_yes_if(mlt_entry_is_file(entry) &&
                    mlt_str_starts(entry->name, "run-") &&
                    mlt_str_ends(entry->name, ".wandb"));
}

static void forget(void *state) {
  struct run_file *file = state;
  free(file->chunk.at);
  free(file->record.at);
  free(file);
}

/* zlib's CRC-32, four bits at a time. */
static uint32_t crc32_of(struct mlt_str bytes) {
  static const uint32_t table[16] = {
      0x00000000, 0x1DB71064, 0x3B6E20C8, 0x26D930AC, 0x76DC4190, 0x6B6B51F4,
      0x4DB26158, 0x5005713C, 0xEDB88320, 0xF00F9344, 0xD6D6A3E8, 0xCB61B38C,
      0x9B64C2B0, 0x86D3D2D4, 0xA00AE278, 0xBDBDF21C};
  uint32_t crc = UINT32_MAX;
  for (size_t i = 0; i < bytes.len; i++) {
    crc ^= (uint8_t)bytes.at[i];
    crc = crc >> 4 ^ table[crc & 15];
    crc = crc >> 4 ^ table[crc & 15];
  }
  return ~crc;
}

static bool append(mlt_buffer *buffer, struct mlt_str bytes) {
  if (!MLT_RESERVE(*buffer, bytes.len + 1))
    return false;
  memcpy(buffer->at + buffer->len, bytes.at, bytes.len);
  buffer->len += bytes.len;
  return true;
}

static void end_record(struct run_file *file) {
  file->record_at = file->record.len = 0;
  if (file->record.capacity > KEPT_BYTES) {
    free(file->record.at);
    file->record = (mlt_buffer){0};
  }
}

static size_t left_in_block(uint64_t offset) {
  return BLOCK_BYTES - offset % BLOCK_BYTES;
}

static void skip_block(struct run_file *file) {
  file->chunk_at += left_in_block(file->chunk_at);
  file->chunk.len = 0;
  end_record(file);
}

/* The rest of a record whose beginning was lost is passed over. */
static int join_chunk(struct mlt_reading *reading, struct run_file *file,
                      int type, struct mlt_str data) {
  if (type == WHOLE || type == FIRST) {
    end_record(file);
    file->record_at = file->chunk_at;
  }
  if (!file->record_at)
    return 0;
  int status = 0;
  if (file->record.len + data.len > MAX_RECORD_BYTES)
    status = mlt_refuse(reading, "a record over %d bytes", MAX_RECORD_BYTES);
  else if (!append(&file->record, data))
    status = -ENOMEM;
  else if (type == FIRST || type == MIDDLE)
    return 0;
  else
    status = mlt_wandb_read_record(
        reading, (struct mlt_str){file->record.at, file->record.len},
        file->record_at, &file->last_time);
  end_record(file);
  return status;
}

/* The length that the chunk will have, as far as it shows yet. */
static size_t chunk_bytes(const struct run_file *file) {
  if (file->chunk_at == 0 || file->chunk.len < HEADER_BYTES)
    return HEADER_BYTES;
  return MLT_MIN((size_t)HEADER_BYTES + mlt_le16(file->chunk.at + 4),
                 left_in_block(file->chunk_at));
}

static int read_signature(struct mlt_reading *reading, struct mlt_str bytes) {
  if (!mlt_str_starts(bytes, SIGNATURE))
    return mlt_refuse(reading, "it does not begin as a W&B run file does");
  /* This may be all that there is for hours, and it shows that a run began. */
  reading->observer->record(reading->observer, 0, NAN);
  return 0;
}

static int read_chunk(struct mlt_reading *reading, struct run_file *file) {
  struct mlt_str chunk = {file->chunk.at, file->chunk.len};
  struct mlt_str checked = mlt_str_from(chunk, HEADER_BYTES - 1);
  int type = (uint8_t)checked.at[0], status;
  if (file->chunk_at == 0) {
    status = read_signature(reading, chunk);
  } else if (type < WHOLE || type > LAST ||
             crc32_of(checked) != mlt_le32(chunk.at)) {
    status =
        mlt_refuse(reading, "a bad checksum at byte %" PRIu64, file->chunk_at);
    skip_block(file);
    return status;
  } else {
    status = join_chunk(reading, file, type, mlt_str_from(checked, 1));
  }
  file->chunk_at += chunk.len;
  file->chunk.len = 0;
  if (left_in_block(file->chunk_at) < HEADER_BYTES) /* padding */
    file->chunk_at += left_in_block(file->chunk_at);
  return status;
}

static int read_bytes(struct mlt_reading *reading,
                      const struct mlt_record *piece) {
  if (!*reading->state)
    *reading->state = calloc(1, sizeof(struct run_file));
  struct run_file *file = *reading->state;
  if (!file)
    return -ENOMEM;
  if (piece->position > file->chunk_at + file->chunk.len) { /* a hole */
    file->chunk_at = piece->position - 1;
    skip_block(file);
  }
  int result = 0;
  for (;;) {
    uint64_t used = file->chunk_at + file->chunk.len - piece->position;
    if (used >= piece->data.len)
      return result;
    struct mlt_str more = mlt_str_from(piece->data, (size_t)used);
    more.len = MLT_MIN(more.len, chunk_bytes(file) - file->chunk.len);
    int status = 0;
    if (!append(&file->chunk, more)) {
      skip_block(file);
      status = -ENOMEM;
    } else if (file->chunk.len == chunk_bytes(file)) {
      status = read_chunk(reading, file);
    }
    if (status < 0 && result != -ENOMEM)
      result = status;
  }
}

const struct mlt_reader mlt_reader_wandb = {
    .name = "Weights & Biases run",
    .purpose = MLT_PURPOSE_METRICS,
    .framing = MLT_FRAMING_CHUNKS,
    .is_written_late = true,
    .match = match,
    .read = read_bytes,
    .forget = forget,
};
