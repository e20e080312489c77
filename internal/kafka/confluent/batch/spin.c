// While a partition has a batch ready, librdkafka has the broker's thread wake
// again at once. If the batch has to wait for the answer to the one before it, the
// thread spins for the whole round trip, and takes a core.
//
// So the linker routes the call that sets that time through this file (--wrap).
// The thread still wakes as soon as it can write a request or read an answer,
// which is all that a ready batch waits for. inflight_test.go counts its wake-ups.

#include <stdint.h>

#ifdef DEDUP_WRAP

// This bounds the delay if a batch waits for something that wakes nobody.
enum { LOOK_AGAIN_US = 5000 };

uint8_t __real_rd_kafka_msgq_allow_wakeup_at(void *queue, const void *unsent, int64_t *wake_at, int64_t now, int64_t linger,
                                             int32_t batch_records, int64_t batch_bytes);

// This reports whether a batch is ready, and lowers *wake_at to when it is due.
uint8_t __wrap_rd_kafka_msgq_allow_wakeup_at(void *queue, const void *unsent, int64_t *wake_at, int64_t now, int64_t linger,
                                             int32_t batch_records, int64_t batch_bytes) {
  int64_t planned = wake_at ? *wake_at : 0;
  uint8_t ready = __real_rd_kafka_msgq_allow_wakeup_at(queue, unsent, wake_at, now, linger, batch_records, batch_bytes);
  if (ready && wake_at && *wake_at <= now) *wake_at = planned < now + LOOK_AGAIN_US ? planned : now + LOOK_AGAIN_US;
  return ready;
}

#endif
