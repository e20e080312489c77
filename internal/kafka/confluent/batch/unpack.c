// librdkafka limits a fetch by its compressed size, and unpacks all of it at
// once. No setting bounds the result, which can be thousands of times larger.
// So the linker routes four of its internal calls through this file (--wrap):
//
// - A fetch that has unpacked its share ends at the next batch, just as if the
//   broker had cut it there. librdkafka fetches the rest again later.
// - A batch can only be unpacked whole. What it takes beyond the share is a
//   loan, and while a client has too much on loan, its fetches are put off.
// - Keys and headers count towards queued.max.messages.kbytes, as values do.
//
// Consumers without a meter are left as they are. The signatures are those of
// librdkafka 2.15; unpack_test.go fails if a call no longer comes through here.

#include "unpack.h"

#ifndef DEDUP_WRAP

// A shared librdkafka has no calls that the linker could reach.
dedup_meter *dedup_meter_new(void *client, const char *topic, int32_t partition, size_t bytes) { return NULL; }
void dedup_meter_passed(dedup_meter *meter, int64_t offset) {}
void dedup_meter_drained(dedup_meter *meter) {}
void dedup_meter_free(dedup_meter *meter) {}

#else

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "pace.h"
#include "rdkafka.h"

enum {
  // What librdkafka allocates for each record that it queues.
  RECORD_BYTES = 500,
  // The budget has room for one batch of the usual size in each partition.
  USUAL_BATCH_BYTES = 1 << 20,
  // A larger record also outgrows the buffers on its way through the task.
  LARGE_COPIES = 4,
  // A client may lend as much as its shares add up to, and at least this.
  MIN_LENDABLE_BYTES = 24 << 20,
  // A prime, so that aligned addresses spread over all the buckets.
  BUCKETS = 509,
};

typedef struct {
  int64_t offset;
  int32_t leader_epoch;
  uint8_t validated;
} fetch_position;

void *rd_kafka_topic_partition_ensure_toppar(void *client, void *entry, uint8_t create);
size_t rd_slice_reader(void *slice, const void **data);
int __real_rd_kafka_msgset_parse(void *response, void *request, void *partition, void *aborted, const void *version);
size_t __real_rd_slice_peek(const void *slice, size_t offset, void *to, size_t size);
const void *__real_rd_slice_ensure_contig(void *slice, size_t size);
void *__real_rd_kafka_op_new_fetch_msg(message **made, void *partition, int32_t version, void *buffer, fetch_position at,
                                       size_t key_size, const void *key, size_t value_size, const void *value);

// A loan lasts until the record at its last offset is freed.
typedef struct {
  int64_t last;
  size_t bytes;
} loan;

struct dedup_meter {
  dedup_meter *next;
  // holder keeps librdkafka's object for the partition alive.
  void *client, *holder, *partition;
  size_t share;
  // The next fetch comes as the queue runs low, so two loans can overlap.
  loan older, newer;
  _Atomic int64_t passed;
};

// lock guards the meters, their loans and slice_at.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static dedup_meter *meters[BUCKETS];
// borrowers counts the meters that have had a loan since their queue was last empty.
static int borrowers;
// slice_at is where a response keeps its read position. It is known once any
// response has been unpacked, and so whenever there is a loan.
static ptrdiff_t slice_at;

// A fetch is one partition's part of a response, while a thread unpacks it.
typedef struct {
  size_t share, bytes, header_bytes;
  // large says that it has the size that shows a backlog.
  int large;
  int64_t last;
  void *slice;
} fetch;

static _Thread_local fetch *unpacking;

static dedup_meter **bucket_of(const void *partition) { return &meters[(uintptr_t)partition % BUCKETS]; }

dedup_meter *dedup_meter_new(void *client, const char *topic, int32_t partition, size_t bytes) {
  dedup_meter *meter = calloc(1, sizeof *meter);
  if (!meter) abort();  // As librdkafka does.
  meter->client = client;
  meter->share = bytes;
  meter->passed = -1;
  meter->holder = rd_kafka_topic_partition_list_new(1);
  meter->partition = rd_kafka_topic_partition_ensure_toppar(client, rd_kafka_topic_partition_list_add(meter->holder, topic, partition), 1);
  pthread_mutex_lock(&lock);
  meter->next = *bucket_of(meter->partition);
  *bucket_of(meter->partition) = meter;
  pthread_mutex_unlock(&lock);
  return meter;
}

void dedup_meter_passed(dedup_meter *meter, int64_t offset) {
  atomic_store_explicit(&meter->passed, offset, memory_order_relaxed);
}

void dedup_meter_drained(dedup_meter *meter) {
  pthread_mutex_lock(&lock);
  borrowers -= meter->newer.bytes > 0;
  meter->older = meter->newer = (loan){0, 0};
  pthread_mutex_unlock(&lock);
}

void dedup_meter_free(dedup_meter *meter) {
  pthread_mutex_lock(&lock);
  borrowers -= meter->newer.bytes > 0;
  dedup_meter **link = bucket_of(meter->partition);
  while (*link != meter) link = &(*link)->next;
  *link = meter->next;
  pthread_mutex_unlock(&lock);
  rd_kafka_topic_partition_list_destroy(meter->holder);
  free(meter);
}

static dedup_meter *meter_of(const void *partition) {
  dedup_meter *meter = *bucket_of(partition);
  while (meter && meter->partition != partition) meter = meter->next;
  return meter;
}

void *dedup_meter_client(const void *partition) {
  pthread_mutex_lock(&lock);
  const dedup_meter *meter = meter_of(partition);
  void *client = meter ? meter->client : NULL;
  pthread_mutex_unlock(&lock);
  return client;
}

static size_t owed(const dedup_meter *meter, loan of) { return meter->passed < of.last ? of.bytes : 0; }

static int overdrawn(const void *client) {
  size_t shares = 0, lent = 0;
  for (int bucket = 0; borrowers > 0 && bucket < BUCKETS; bucket++) {
    for (const dedup_meter *meter = meters[bucket]; meter; meter = meter->next) {
      if (meter->client == client) {
        shares += meter->share;
        lent += owed(meter, meter->older) + owed(meter, meter->newer);
      }
    }
  }
  return lent > shares && lent > MIN_LENDABLE_BYTES;
}

static void lend(const void *partition, loan taken) {
  dedup_meter *meter = meter_of(partition);  // Its reader may have closed meanwhile.
  if (meter) {
    borrowers += meter->newer.bytes == 0;
    meter->older = (loan){meter->newer.last, owed(meter, meter->older) + owed(meter, meter->newer)};
    meter->newer = taken;
  }
}

static void skip_rest(void *slice) {
  for (const void *data; rd_slice_reader(slice, &data);) continue;
}

// This unpacks one partition's part of a response. After an error librdkafka
// leaves the partition's position as it is, and waits fetch.error.backoff.ms.
int __wrap_rd_kafka_msgset_parse(void *response, void *request, void *partition, void *aborted, const void *version) {
  pthread_mutex_lock(&lock);
  const dedup_meter *meter = meter_of(partition);
  fetch f = {.share = meter ? meter->share : 0};
  void *put_off = meter && overdrawn(meter->client) ? (char *)response + slice_at : NULL;
  pthread_mutex_unlock(&lock);
  if (put_off) {
    skip_rest(put_off);
    return ERR_RETRY;
  }
  unpacking = meter ? &f : NULL;
  int error = __real_rd_kafka_msgset_parse(response, request, partition, aborted, version);
  unpacking = NULL;
  dedup_pacer_fetched(f.large || f.bytes > f.share);
  if (f.slice && f.bytes > f.share + USUAL_BATCH_BYTES) {
    pthread_mutex_lock(&lock);
    slice_at = (char *)f.slice - (char *)response;
    lend(partition, (loan){f.last, f.bytes - f.share - USUAL_BATCH_BYTES});
    pthread_mutex_unlock(&lock);
  }
  return error;
}

// This looks at the format of the next batch. The first call is about the
// response itself. Another slice is the inside of a batch in a format before
// Kafka 0.11, whose offsets count from its end, so it must not be cut.
size_t __wrap_rd_slice_peek(void *slice, size_t offset, void *to, size_t size) {
  fetch *f = unpacking;
  if (f && !f->slice) {
    f->slice = slice;
    char byte;
    f->large = __real_rd_slice_peek(slice, offset + dedup_pacer_backlog_bytes(), &byte, 1) == 1;
  }
  if (f && f->slice == slice && f->bytes > f->share) {
    skip_rest(slice);
    return 0;
  }
  return __real_rd_slice_peek(slice, offset, to, size);
}

// The last bytes that this takes before a record is made are its headers.
const void *__wrap_rd_slice_ensure_contig(void *slice, size_t size) {
  if (unpacking) unpacking->header_bytes = size;
  return __real_rd_slice_ensure_contig(slice, size);
}

// This makes a record. The queue is charged the value's size as it is given here.
void *__wrap_rd_kafka_op_new_fetch_msg(message **made, void *partition, int32_t version, void *buffer, fetch_position at,
                                       size_t key_size, const void *key, size_t value_size, const void *value) {
  size_t charged = value_size;
  fetch *f = unpacking;
  if (f) {
    charged += key_size + f->header_bytes;
    charged = charged < INT32_MAX ? charged : INT32_MAX;
    f->bytes += RECORD_BYTES + charged * (charged > USUAL_BATCH_BYTES ? LARGE_COPIES : 1);
    f->last = at.offset > f->last ? at.offset : f->last;
  }
  void *record = __real_rd_kafka_op_new_fetch_msg(made, partition, version, buffer, at, key_size, key, charged, value);
  (*made)->len = value_size;
  return record;
}

#endif
