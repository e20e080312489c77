#include "batch.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "rdkafka.h"

// name_size is the one thing read from a private structure. The interface
// gives a header's name as a C string, which would cut it at a NUL byte; its
// true size lies two words before it. dedup_check_layout proves that.
static size_t name_size(const char *name) { return ((const size_t *)name)[-2]; }

int dedup_check_layout(void) {
  const char *name;
  const void *value;
  size_t size;
  void *headers = rd_kafka_headers_new(1);
  rd_kafka_header_add(headers, "a\0cdefg", 7, "xyz", 3);
  int ok = rd_kafka_header_get_all(headers, 0, &name, &value, &size) == 0 && name_size(name) == 7;
  rd_kafka_headers_destroy(headers);
  return ok;
}

const char *dedup_client_name(void *client) { return rd_kafka_name(client); }

dedup_source *dedup_source_new(void *client, const char *topic, int32_t partition, size_t unpack_bytes, dedup_pace pace) {
  void *queue = rd_kafka_queue_get_partition(client, topic, partition);
  dedup_source *source = queue ? calloc(1, sizeof *source) : NULL;
  if (source) {
    rd_kafka_queue_forward(queue, NULL);
    source->client = client;
    source->queue = queue;
    if (!(source->topic = strdup(topic))) abort();  // As librdkafka does.
    source->partition = partition;
    source->packed = -1;
    source->meter = dedup_meter_new(client, topic, partition, unpack_bytes);
    source->pacer = pace.backlog_bytes ? dedup_pacer_join(client, pace) : NULL;
  }
  return source;
}

void dedup_source_watch(dedup_source *source, int pipe, uint64_t number) {
  rd_kafka_queue_io_event_enable(source->queue, pipe, &number, sizeof number);
}

void dedup_source_free(dedup_source *source) {
  rd_kafka_queue_io_event_enable(source->queue, -1, NULL, 0);
  while (source->first < source->count) rd_kafka_message_destroy(source->messages[source->first++]);
  if (source->pacer) dedup_pacer_leave(source->pacer);
  dedup_meter_free(source->meter);
  rd_kafka_queue_destroy(source->queue);
  free(source->topic);
  free(source);
}

// put copies data to *at if it fits, and counts it either way.
static inline void put(char *buffer, size_t size, size_t *at, const void *data, size_t length) {
  if (data && *at + length <= size) memcpy(buffer + *at, data, length);
  *at += length;
}

// pack returns where the record ends, which is past size if it does not fit.
static size_t pack(const message *m, const void *headers, char *buffer, size_t size, size_t start) {
  dedup_row row = {m->offset, rd_kafka_message_timestamp(m, NULL), m->key ? (int32_t)m->key_len : -1,
                   m->payload ? (int32_t)m->len : -1, 0, 0};
  size_t at = start + sizeof row, value_size;
  const char *name;
  const void *value;
  put(buffer, size, &at, m->key, m->key ? m->key_len : 0);
  put(buffer, size, &at, m->payload, m->payload ? m->len : 0);
  for (; headers && !rd_kafka_header_get_all(headers, row.headers, &name, &value, &value_size); row.headers++) {
    dedup_header header = {(int32_t)name_size(name), value ? (int32_t)value_size : -1};
    put(buffer, size, &at, &header, sizeof header);
    put(buffer, size, &at, name, header.name_size);
    put(buffer, size, &at, value, value ? value_size : 0);
  }
  put(buffer, size, &start, &row, sizeof row);
  return at;
}

// refill takes what is queued, and reports whether there was anything. What is
// taken makes room in the queue, so of large messages it takes only about as
// many as fill a few buffers.
static int refill(dedup_source *source, size_t size, int limit) {
  ssize_t count = rd_kafka_consume_batch_queue(source->queue, 0, source->messages, 1);
  if (count != 1) {
    dedup_meter_drained(source->meter);
  } else {
    const message *first = source->messages[0];
    size_t fitting = 8 * size / (first->len + first->key_len + 1);
    limit = fitting < (size_t)limit ? (int)fitting : limit;
  }
  if (count == 1 && limit > 1) {
    ssize_t more = rd_kafka_consume_batch_queue(source->queue, 0, source->messages + 1, limit - 1);
    count += more > 0 ? more : 0;
  }
  source->first = 0;
  source->count = count > 0 ? (int)count : 0;
  return source->count > 0;
}

// pack_taken packs the messages that were taken from the queue, as far as it can.
static void pack_taken(dedup_source *source, char *buffer, size_t size, int limit, dedup_read_result *result) {
  size_t at = 0;
  for (; source->first < source->count && result->rows < limit; source->first++) {
    message *m = source->messages[source->first];
    void *headers = NULL;
    int error = m->err ? m->err : rd_kafka_message_headers(m, &headers);
    if (m->err == ERR_PARTITION_EOF) {
      result->end = m->offset;
    } else if (m->err || (error && error != ERR_NOENT)) {
      // The records before an error are good; it is met again by the next call.
      if (result->rows > 0) return;
      result->error = error;
      result->bad_headers = !m->err;
      result->error_offset = m->offset;
      snprintf(result->message, sizeof result->message, "%s", m->err ? rd_kafka_message_errstr(m) : "");
      return;
    } else {
      size_t end = pack(m, error ? NULL : headers, buffer, size, at);
      if (end > size) {
        result->needed = result->rows == 0 ? end : 0;
        return;
      }
      at = end;
      result->rows++;
      source->packed = m->offset;
    }
    rd_kafka_message_destroy(m);
  }
}

void dedup_read(dedup_source *source, char *buffer, size_t size, int limit, dedup_read_result *result) {
  result->rows = result->error = 0;
  result->needed = 0;
  result->end = -1;
  // The caller is done with its copies of the last records only now.
  dedup_meter_passed(source->meter, source->packed);
  while (!result->rows && !result->needed && !result->error && (source->first < source->count || refill(source, size, limit))) {
    pack_taken(source, buffer, size, limit, result);
  }
  int64_t low;
  if (rd_kafka_get_watermark_offsets(source->client, source->topic, source->partition, &low, &result->high)) result->high = -1;
}

void *dedup_topic_new(void *client, const char *topic) { return rd_kafka_topic_new(client, topic, NULL); }

void dedup_topic_free(void *topic) { rd_kafka_topic_destroy(topic); }

// take returns the next length bytes, or NULL for a length of -1.
static inline const char *take(const char **at, int32_t length) {
  if (length < 0) return NULL;
  *at += length;
  return *at - length;
}

dedup_write_result dedup_write(void *client, void *topic, int32_t partition, const char *buffer, size_t size) {
  dedup_write_result result = {0, 0};
  while (result.bytes < size) {
    const char *at = buffer + result.bytes;
    dedup_row row;
    memcpy(&row, take(&at, sizeof row), sizeof row);
    const char *key = take(&at, row.key_size);
    const char *value = take(&at, row.value_size);
    void *headers = rd_kafka_headers_new(row.headers);
    for (int i = 0; i < row.headers; i++) {
      dedup_header header;
      memcpy(&header, take(&at, sizeof header), sizeof header);
      const char *name = take(&at, header.name_size);
      const char *content = take(&at, header.value_size);
      rd_kafka_header_add(headers, name, header.name_size, content, content ? header.value_size : 0);
    }
    // librdkafka would replace a timestamp of 0 with the present; 1 is nearest.
    int64_t timestamp = row.timestamp ? row.timestamp : 1;
    result.error = rd_kafka_producev(client, V_RKT, topic, V_PARTITION, partition, V_MSGFLAGS, MSG_F_COPY,
                                     V_KEY, key, (size_t)(key ? row.key_size : 0),
                                     V_VALUE, value, (size_t)(value ? row.value_size : 0),
                                     V_TIMESTAMP, timestamp, V_HEADERS, headers, V_END);
    if (result.error) {
      rd_kafka_headers_destroy(headers);
      break;
    }
    result.bytes = at - buffer;
  }
  return result;
}

int dedup_flush(void *client, int wait_ms) { return rd_kafka_flush(client, wait_ms); }
