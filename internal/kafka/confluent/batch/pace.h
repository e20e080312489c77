// A pacer decides when a consumer's fetches start, and how long each may wait
// on the broker. See pace.c.

#include <stddef.h>

typedef struct {
  // The wait is long only while nothing comes.
  int short_wait_ms, long_wait_ms;
  // gap_ms is the least time between two fetches of one partition alone.
  int gap_ms;
  // A partition that brings this much in one fetch has a backlog.
  size_t backlog_bytes;
} dedup_pace;

typedef struct dedup_pacer dedup_pacer;

// dedup_pacer_join adds a partition to its client's pacer. The first sets the pace.
dedup_pacer *dedup_pacer_join(void *client, dedup_pace pace);
void dedup_pacer_leave(dedup_pacer *pacer);

// These are for the thread that unpacks a fetch. It calls dedup_pacer_fetched
// for each partition of which the fetch has brought anything.
size_t dedup_pacer_backlog_bytes(void);
void dedup_pacer_fetched(int backlog);
