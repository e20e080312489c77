// librdkafka has one fetch open with each broker, and starts the next as soon as
// it is answered. Each lists every partition, so under a trickle one record costs
// a request about all of them. And one setting gives the wait of every fetch,
// though idle partitions want a long one and a backlog wants a short one.
// So the linker routes two internal calls through this file (--wrap):
//
// - Fetches from one broker start some milliseconds apart, unless there is a
//   backlog or a partition has just come or gone.
// - A fetch waits long only if, besides, the one before it brought nothing. It
//   takes such an empty answer to move a reader past a marker at the end.
//
// Only the time of a fetch changes, never what it asks for. The thread does not
// sleep here, so other requests are not held up by a pause. Consumers without a
// pacer are left as they are. The signatures are those of librdkafka 2.15;
// pace_test.go fails if a call no longer comes through here.

#include "pace.h"

#ifndef DEDUP_WRAP

dedup_pacer *dedup_pacer_join(void *client, dedup_pace pace) { return NULL; }
void dedup_pacer_leave(dedup_pacer *pacer) {}

#else

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "rdkafka.h"
#include "unpack.h"

// Partitions come and go in groups, and a new one cannot join an open fetch.
// Times are microseconds on librdkafka's clock.
enum { HURRY_US = 1000 * 1000 };

int64_t __real_rd_kafka_broker_consumer_toppar_serve(void *broker, void *partition);
int __real_rd_kafka_broker_fetch_toppars(void *broker, int64_t now);

struct dedup_pacer {
  dedup_pacer *next;
  void *client;
  dedup_pace pace;
  int partitions;
  // changed says that a partition has come or gone since the last fetch.
  int changed;
  int64_t hurry_until;
};

// lock guards the pacers, and their clients' fetch.wait.max.ms.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static dedup_pacer *pacers;

// librdkafka has a thread for each broker of each client.
static _Thread_local struct {
  void *client;
  size_t backlog_bytes;
  int64_t next_fetch;
  // These say what has been seen since the last fetch began.
  int records, backlog;
} this_broker;

static dedup_pacer **link_of(const void *client) {
  dedup_pacer **link = &pacers;
  while (*link && (*link)->client != client) link = &(*link)->next;
  return link;
}

dedup_pacer *dedup_pacer_join(void *client, dedup_pace pace) {
  pthread_mutex_lock(&lock);
  dedup_pacer **link = link_of(client);
  if (!*link) {
    if (!(*link = malloc(sizeof **link))) abort();  // As librdkafka does.
    **link = (dedup_pacer){.client = client, .pace = pace};
  }
  dedup_pacer *pacer = *link;
  pacer->partitions++;
  pacer->changed = 1;
  pthread_mutex_unlock(&lock);
  return pacer;
}

void dedup_pacer_leave(dedup_pacer *pacer) {
  pthread_mutex_lock(&lock);
  pacer->changed = 1;
  if (--pacer->partitions == 0) {
    *link_of(pacer->client) = pacer->next;
    free(pacer);
  }
  pthread_mutex_unlock(&lock);
}

size_t dedup_pacer_backlog_bytes(void) { return this_broker.backlog_bytes; }

void dedup_pacer_fetched(int backlog) {
  this_broker.records = 1;
  this_broker.backlog |= backlog;
}

// The gap grows with the square root of the partitions, so that their number
// raises the delay and the cost of fetching alike.
static int64_t gap_us(const dedup_pacer *pacer) {
  int64_t root = 1;
  while (root * root < pacer->partitions) root++;
  int64_t ms = root * pacer->pace.gap_ms;
  return 1000 * (ms < pacer->pace.long_wait_ms ? ms : pacer->pace.long_wait_ms);
}

static void set_wait(void *client, int ms) {
  char text[16];
  snprintf(text, sizeof text, "%d", ms);
  rd_kafka_conf_set((void *)rd_kafka_conf(client), "fetch.wait.max.ms", text, NULL, 0);
}

// This says from when a partition can be fetched: 0 for now, INT64_MAX if it is
// not being read, or else the end of a back-off. The thread starts a fetch at the
// earliest of these times, and serves its other requests until then.
int64_t __wrap_rd_kafka_broker_consumer_toppar_serve(void *broker, void *partition) {
  int64_t from = __real_rd_kafka_broker_consumer_toppar_serve(broker, partition);
  if (from == INT64_MAX) return from;
  if (!this_broker.client) this_broker.client = dedup_meter_client(partition);
  // A partition that backs off, for a full queue or an error, is left out of the
  // next fetch. It must not wait long for the others.
  this_broker.backlog |= from != 0;
  return this_broker.backlog ? from : this_broker.next_fetch;
}

// This builds a fetch and queues it. It reads the wait from the settings, which
// the client's brokers share, so the lock is held throughout.
int __wrap_rd_kafka_broker_fetch_toppars(void *broker, int64_t now) {
  pthread_mutex_lock(&lock);
  dedup_pacer *pacer = *link_of(this_broker.client);
  if (!pacer) {
    pthread_mutex_unlock(&lock);
    return __real_rd_kafka_broker_fetch_toppars(broker, now);
  }
  if (pacer->changed) pacer->hurry_until = now + HURRY_US;
  pacer->changed = 0;
  int hurry = this_broker.backlog || now < pacer->hurry_until;
  set_wait(pacer->client, hurry || this_broker.records ? pacer->pace.short_wait_ms : pacer->pace.long_wait_ms);
  this_broker.next_fetch = hurry ? 0 : now + gap_us(pacer);
  this_broker.backlog_bytes = pacer->pace.backlog_bytes;
  this_broker.records = this_broker.backlog = 0;
  int partitions = __real_rd_kafka_broker_fetch_toppars(broker, now);
  pthread_mutex_unlock(&lock);
  return partitions;
}

#endif
