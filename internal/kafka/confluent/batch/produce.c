#include "produce.h"

#include <stdlib.h>
#include <string.h>

enum {
  PRODUCE = 0,
  // Earlier versions have no compact fields, and later ones name a topic by its id.
  FIRST_VERSION = 9,
  LAST_VERSION = 12,
  // A request begins with its size, key, version and correlation id.
  KEY_AT = 4,
  CORRELATION_AT = 8,
  CLIENT_AT = 12,
  // Some hosted brokers take no request of over 1 MB.
  MAX_JOINT_BYTES = 512 << 10,
  MAX_PARTS = 1024,
};

uint8_t *dedup_bytes_grow(dedup_bytes *bytes, size_t size) {
  if (!bytes->data || bytes->size + size > bytes->capacity) {
    bytes->capacity = 2 * (bytes->size + size) + 64;
    if (!(bytes->data = realloc(bytes->data, bytes->capacity))) abort();  // As librdkafka does.
  }
  bytes->size += size;
  return bytes->data + bytes->size - size;
}

void dedup_bytes_free(dedup_bytes *bytes) {
  free(bytes->data);
  *bytes = (dedup_bytes){0};
}

static void put(dedup_bytes *to, const void *from, size_t size) { memcpy(dedup_bytes_grow(to, size), from, size); }

static void set_int32(uint8_t *to, uint32_t value) {
  for (int i = 0; i < 4; i++) to[i] = value >> (24 - 8 * i);
}

static void put_varint(dedup_bytes *to, size_t value) {
  for (; value > 0x7f; value >>= 7) *dedup_bytes_grow(to, 1) = value | 0x80;
  *dedup_bytes_grow(to, 1) = value;
}

int32_t dedup_int32(const uint8_t *from) { return (int32_t)((uint32_t)from[0] << 24 | from[1] << 16 | from[2] << 8 | from[3]); }

// A reader never leaves its frame. After a fault it is bad, and reads zeros.
typedef struct {
  const uint8_t *at, *end;
  int bad;
} reader;

static void skip(reader *r, size_t size) {
  r->bad |= size > (size_t)(r->end - r->at);
  r->at = r->bad ? r->end : r->at + size;
}

static uint32_t number(reader *r, size_t size) {
  const uint8_t *from = r->at;
  uint32_t value = 0;
  for (skip(r, size); !r->bad && from < r->at; from++) value = value << 8 | *from;
  return value;
}

static uint32_t varint(reader *r) {
  uint32_t value = 0;
  for (int shift = 0; shift < 35; shift += 7) {
    uint32_t byte = number(r, 1);
    value |= (byte & 0x7f) << shift;
    if (byte < 0x80) return value;
  }
  skip(r, SIZE_MAX);
  return 0;
}

// length reads that of a compact array, string or bytes. It is 0 for null.
static uint32_t length(reader *r) {
  uint32_t stored = varint(r);
  return stored ? stored - 1 : 0;
}

static void skip_compact(reader *r) { skip(r, length(r)); }

static void skip_tags(reader *r) {
  for (uint32_t left = varint(r); left > 0 && !r->bad; left--) {
    varint(r);
    skip(r, varint(r));
  }
}

static int has_partition(const dedup_bytes *parts, int32_t partition) {
  const dedup_part *all = (const dedup_part *)parts->data;
  for (size_t i = 0; i < parts->size / sizeof *all; i++) {
    if (all[i].partition == partition) return 1;
  }
  return 0;
}

static int fits(const dedup_joint *joint, const uint8_t *frame, size_t head, size_t size, int32_t partition) {
  const uint8_t *first = joint->head.data;
  return head == joint->head.size && !memcmp(frame + KEY_AT, first + KEY_AT, CORRELATION_AT - KEY_AT) &&
         !memcmp(frame + CLIENT_AT, first + CLIENT_AT, head - CLIENT_AT) && joint->partitions.size + size <= MAX_JOINT_BYTES &&
         joint->parts.size < MAX_PARTS * sizeof(dedup_part) && !has_partition(&joint->parts, partition);
}

int dedup_join(dedup_joint *joint, const uint8_t *frame, size_t size) {
  reader r = {frame, frame + size, 0};
  uint32_t stated = number(&r, 4), key = number(&r, 2), version = number(&r, 2);
  dedup_part part = {(int32_t)number(&r, 4), 0};
  if (r.bad || stated != size - 4 || key != PRODUCE || version < FIRST_VERSION || version > LAST_VERSION) return DEDUP_NEVER;
  int16_t client = (int16_t)number(&r, 2);
  skip(&r, client > 0 ? client : 0);
  skip_tags(&r);
  uint32_t transactional_id = length(&r);
  skip(&r, transactional_id);
  uint32_t acks = number(&r, 2);
  skip(&r, 4);  // The time-out.
  uint32_t topics = length(&r);
  skip_compact(&r);
  size_t head = r.at - frame;
  uint32_t partitions = length(&r);
  const uint8_t *partition = r.at;
  part.partition = (int32_t)number(&r, 4);
  skip_compact(&r);
  skip_tags(&r);
  size_t partition_size = r.at - partition;
  // Neither the topic nor the request may have tags.
  uint32_t tags = number(&r, 2);
  if (r.bad || r.at != r.end || !transactional_id || !acks || topics != 1 || partitions != 1 || tags) return DEDUP_NEVER;
  if (!joint->parts.size) {
    joint->head.size = joint->partitions.size = 0;
    put(&joint->head, frame, head);
  } else if (!fits(joint, frame, head, partition_size, part.partition)) {
    return DEDUP_NO_FIT;
  }
  put(&joint->partitions, partition, partition_size);
  put(&joint->parts, &part, sizeof part);
  return DEDUP_JOINED;
}

void dedup_write_joint(const dedup_joint *joint, dedup_bytes *to) {
  size_t start = to->size;
  put(to, joint->head.data, joint->head.size);
  put_varint(to, joint->parts.size / sizeof(dedup_part) + 1);
  put(to, joint->partitions.data, joint->partitions.size);
  put(to, "\0\0", 2);
  set_int32(to->data + start, to->size - start - 4);
}

// answer is a partition's entry in a response.
typedef struct {
  int32_t partition;
  const uint8_t *start;
  size_t size;
} answer;

static answer read_answer(reader *r) {
  answer a = {0, r->at, 0};
  a.partition = (int32_t)number(r, 4);
  skip(r, 2 + 8 + 8 + 8);  // The error, the first offset, the time and the log's start.
  for (uint32_t errors = length(r); errors > 0 && !r->bad; errors--) {
    skip(r, 4);
    skip_compact(r);
    skip_tags(r);
  }
  skip_compact(r);
  skip_tags(r);
  a.size = r->at - a.start;
  return a;
}

int dedup_split(const dedup_bytes *parts, const uint8_t *frame, size_t size, dedup_bytes *to) {
  reader r = {frame, frame + size, 0};
  skip(&r, 8);  // The size and the correlation id.
  const uint8_t *head = r.at;
  skip_tags(&r);
  uint32_t topics = length(&r);
  skip_compact(&r);
  size_t head_size = r.at - head, count = length(&r);
  if (r.bad || topics != 1 || count > MAX_PARTS) return 0;
  answer answers[MAX_PARTS];
  for (size_t i = 0; i < count; i++) answers[i] = read_answer(&r);
  if (r.bad) return 0;
  // The rest, with the throttle time and any new leaders, goes to every part.
  const dedup_part *all = (const dedup_part *)parts->data;
  for (size_t i = 0; i < parts->size / sizeof *all; i++) {
    const answer *a = answers;
    while (a < answers + count && a->partition != all[i].partition) a++;
    if (a == answers + count) return 0;
    size_t start = to->size;
    set_int32(dedup_bytes_grow(to, 8) + 4, all[i].correlation);
    put(to, head, head_size);
    put_varint(to, 2);
    put(to, a->start, a->size);
    put(to, r.at, r.end - r.at);
    set_int32(to->data + start, to->size - start - 4);
  }
  return 1;
}
