// A meter bounds the memory that one partition's fetches take once they are
// unpacked. See unpack.c.

#include <stddef.h>
#include <stdint.h>

typedef struct dedup_meter dedup_meter;

// dedup_meter_new lets one fetch of the partition unpack about so many bytes.
dedup_meter *dedup_meter_new(void *client, const char *topic, int32_t partition, size_t bytes);
// dedup_meter_client returns the client of librdkafka's object for a partition,
// or NULL if it has no meter.
void *dedup_meter_client(const void *partition);
// dedup_meter_passed says that the records up to and including offset are freed.
void dedup_meter_passed(dedup_meter *meter, int64_t offset);
// dedup_meter_drained says that the queue is empty, whatever became of its records.
void dedup_meter_drained(dedup_meter *meter);
void dedup_meter_free(dedup_meter *meter);
