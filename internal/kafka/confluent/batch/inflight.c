// A broker remembers a producer's last five batches for each partition, so no
// more may be in flight to one partition. librdkafka sees to that by itself, in
// rd_kafka_toppar_producer_serve. Yet it also allows only five requests on the
// whole connection, and each partition needs a request of its own. A transaction
// would take one round trip for every five of its partitions.
//
// So a transactional producer keeps the max.in.flight that it had before
// librdkafka lowered it: the user's, or else the default of a million.
// inflight_test.go checks both limits.

#include "rdkafka.h"

#ifdef DEDUP_WRAP

const char *__real_rd_kafka_conf_finalize(int type, void *conf);

// This checks and completes a new client's settings. It returns what is wrong.
const char *__wrap_rd_kafka_conf_finalize(int type, void *conf) {
  static const char name[] = "max.in.flight.requests.per.connection";
  char limit[16];
  size_t limit_size = sizeof limit, id_size = 0;
  int keep = type == PRODUCER && rd_kafka_conf_get(conf, "transactional.id", NULL, &id_size) == CONF_OK && id_size > 1 &&
             rd_kafka_conf_get(conf, name, limit, &limit_size) == CONF_OK;
  const char *fault = __real_rd_kafka_conf_finalize(type, conf);
  if (keep && !fault) rd_kafka_conf_set(conf, name, limit, NULL, 0);
  return fault;
}

#endif
