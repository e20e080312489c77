// The records of one call lie packed in one buffer, in the same form both
// ways: a dedup_row, the key, the value, and for each header a dedup_header,
// its name and its value. Nothing is aligned. A length of -1 is null.

#include <stddef.h>
#include <stdint.h>

#include "pace.h"
#include "unpack.h"

typedef struct {
  int64_t offset, timestamp;
  int32_t key_size, value_size, headers, unused;
} dedup_row;

typedef struct {
  int32_t name_size, value_size;
} dedup_header;

#define DEDUP_MAX_ROWS 1024

typedef struct {
  void *client, *queue;
  char *topic;
  int32_t partition;
  dedup_meter *meter;
  // pacer may be NULL.
  dedup_pacer *pacer;
  // Messages from first up to count are taken from the queue but not packed.
  void *messages[DEDUP_MAX_ROWS];
  int first, count;
  // packed is the offset of the last record that was packed, or -1.
  int64_t packed;
} dedup_source;

typedef struct {
  int rows;
  // needed is the size of a first record that did not fit.
  size_t needed;
  // end is the offset of an end-of-partition event, or -1.
  int64_t end;
  // high is the high watermark when it was last heard of, or negative.
  int64_t high;
  // error is about the message at error_offset, or just about its headers.
  int error, bad_headers;
  int64_t error_offset;
  char message[256];
} dedup_read_result;

typedef struct {
  size_t bytes;
  int error;
} dedup_write_result;

int dedup_check_layout(void);
const char *dedup_client_name(void *client);

dedup_source *dedup_source_new(void *client, const char *topic, int32_t partition, size_t unpack_bytes, dedup_pace pace);
// dedup_source_watch has librdkafka write number to a pipe when the queue stops being empty.
void dedup_source_watch(dedup_source *source, int pipe, uint64_t number);
void dedup_source_free(dedup_source *source);
// dedup_read does not wait. If it gives no rows, no need and no error, it has seen the queue empty.
void dedup_read(dedup_source *source, char *buffer, size_t size, int limit, dedup_read_result *result);

void *dedup_topic_new(void *client, const char *topic);
void dedup_topic_free(void *topic);
dedup_write_result dedup_write(void *client, void *topic, int32_t partition, const char *buffer, size_t size);
int dedup_flush(void *client, int wait_ms);
