// These join produce requests for single partitions into one request, and split its
// response again. They know Kafka's wire format, versions 9 to 12, and nothing else.
// Record batches are copied as they are.

#include <stddef.h>
#include <stdint.h>

// dedup_bytes is a buffer that grows. Its zero value is empty.
typedef struct {
  uint8_t *data;
  size_t size, capacity;
} dedup_bytes;

// dedup_bytes_grow adds size bytes, and returns the first of them.
uint8_t *dedup_bytes_grow(dedup_bytes *bytes, size_t size);
void dedup_bytes_free(dedup_bytes *bytes);

// dedup_part is one of the requests in a joint one.
typedef struct {
  int32_t correlation, partition;
} dedup_part;

// dedup_joint gathers requests. Its zero value has none.
typedef struct {
  // head is the first request up to its partitions, and parts holds a dedup_part for each.
  dedup_bytes head, partitions, parts;
} dedup_joint;

enum { DEDUP_JOINED, DEDUP_NO_FIT, DEDUP_NEVER };

// dedup_join adds a whole frame to a joint request. It returns DEDUP_NEVER unless the frame
// is a transaction's request for one partition. It returns DEDUP_NO_FIT if the joint request
// has that partition already, is about another topic, or is full.
int dedup_join(dedup_joint *joint, const uint8_t *frame, size_t size);

// dedup_write_joint appends the frame of a joint request. It has its first part's correlation id.
void dedup_write_joint(const dedup_joint *joint, dedup_bytes *to);

// dedup_split appends one frame for each part, given the frame of the joint response.
// It returns 0 if that is malformed or lacks a part. What it has appended is then of no use.
int dedup_split(const dedup_bytes *parts, const uint8_t *frame, size_t size, dedup_bytes *to);

int32_t dedup_int32(const uint8_t *from);
