// The part of librdkafka's public interface that is used here. The Go binding
// links the library but does not put its header on our include path.

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

typedef struct {
  int err;
  void *topic;
  int32_t partition;
  void *payload;
  size_t len;
  void *key;
  size_t key_len;
  int64_t offset;
  void *opaque;
} message;

enum { ERR_PARTITION_EOF = -191, ERR_NOENT = -156, ERR_RETRY = -153, MSG_F_COPY = 2 };
enum { PRODUCER = 0, CONF_OK = 0 };
enum { V_END = 0, V_RKT = 2, V_PARTITION = 3, V_VALUE = 4, V_KEY = 5, V_MSGFLAGS = 7, V_TIMESTAMP = 8, V_HEADERS = 10 };

const char *rd_kafka_name(const void *client);
const void *rd_kafka_conf(void *client);
int rd_kafka_conf_get(const void *conf, const char *name, char *value, size_t *size);
int rd_kafka_conf_set(void *conf, const char *name, const char *value, char *fault, size_t fault_size);
int rd_kafka_get_watermark_offsets(void *client, const char *topic, int32_t partition, int64_t *low, int64_t *high);
void *rd_kafka_queue_get_partition(void *client, const char *topic, int32_t partition);
void *rd_kafka_topic_partition_list_new(int size);
void *rd_kafka_topic_partition_list_add(void *list, const char *topic, int32_t partition);
void rd_kafka_topic_partition_list_destroy(void *list);
void rd_kafka_queue_forward(void *from, void *to);
void rd_kafka_queue_io_event_enable(void *queue, int fd, const void *payload, size_t size);
void rd_kafka_queue_destroy(void *queue);
ssize_t rd_kafka_consume_batch_queue(void *queue, int timeout_ms, void **messages, size_t count);
void rd_kafka_message_destroy(void *message);
const char *rd_kafka_message_errstr(const void *message);
int64_t rd_kafka_message_timestamp(const void *message, int *type);
int rd_kafka_message_headers(const void *message, void **headers);
void *rd_kafka_headers_new(size_t count);
void rd_kafka_headers_destroy(void *headers);
int rd_kafka_header_add(void *headers, const char *name, ssize_t name_size, const void *value, ssize_t value_size);
int rd_kafka_header_get_all(const void *headers, size_t index, const char **name, const void **value, size_t *size);
void *rd_kafka_topic_new(void *client, const char *topic, void *conf);
void rd_kafka_topic_destroy(void *topic);
int rd_kafka_producev(void *client, ...);
int rd_kafka_flush(void *client, int timeout_ms);
