// librdkafka sends a produce request for each partition. A broker answers the requests
// of a connection one after another, and checks each with the transaction's coordinator.
// So a transaction of 200 partitions would take 200 such checks in a row.
//
// So the linker routes the calls by which librdkafka writes and reads a connection through
// this file (--wrap). They lie above TLS.
//
// - Small produce requests of a transaction count as written, but are held back while more
//   follow at once. They then go out as one request.
// - The response is split again, so librdkafka gets the answer to each of its own requests.
//
// To librdkafka this looks like a socket's buffer. The order of requests is kept, and if the
// connection ends, what was held is lost with it and is retried. The signatures are those
// of librdkafka 2.15; join_test.go fails if a call no longer comes through here.

#ifdef DEDUP_WRAP

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>

#include "produce.h"

enum {
  // A larger request is worth its own check, and is not worth a copy.
  MAX_PART_BYTES = 64 << 10,
  // A response begins with its size and its correlation id, which librdkafka reads first.
  HEADER_BYTES = 8,
  MAX_RESPONSE_BYTES = 64 << 20,
};

// opaque has room for librdkafka's buffer or slice, which take under 100 bytes.
typedef struct {
  _Alignas(16) char room[256];
} opaque;

void rd_buf_init(void *buffer, size_t segments, size_t size);
void rd_buf_write_ensure(void *buffer, size_t least, size_t most);
size_t rd_buf_write(void *buffer, const void *data, size_t size);
void rd_buf_destroy(void *buffer);
int rd_slice_init(void *slice, const void *buffer, size_t offset, size_t size);
size_t rd_slice_read(void *slice, void *to, size_t size);
void rd_kafka_transport_shutdown(void *transport);
size_t __real_rd_slice_peek(const void *slice, size_t offset, void *to, size_t size);
ssize_t __real_rd_kafka_transport_send(void *transport, void *slice, char *fault, size_t fault_size);
ssize_t __real_rd_kafka_transport_recv(void *transport, void *buffer, char *fault, size_t fault_size);
int __real_rd_kafka_transport_io_serve(void *transport, void *queue, int timeout_ms);
void __real_rd_kafka_transport_close(void *transport);

// awaited is a joint request that has had no response yet.
typedef struct awaited {
  struct awaited *next;
  dedup_bytes parts;
} awaited;

// connection is what is held for one, from its first small produce request on.
typedef struct {
  void *transport;
  // fault is why writing has failed, or empty.
  char fault[256];

  dedup_joint joint;
  // grown says that a request has been joined since the thread last began to wait.
  int grown;
  // unwritten is how much of a joint request the socket has yet to take.
  size_t unwritten;
  opaque out, out_slice;

  awaited *oldest;
  // response is the start of a frame that is being read here.
  dedup_bytes response;
  // ready is what librdkafka has yet to read. It takes a header, and then the body.
  dedup_bytes ready;
  size_t taken, body;
} connection;

// librdkafka has a thread for each connection.
static _Thread_local connection *current;

static connection *of(const void *transport) { return current && current->transport == transport ? current : NULL; }

static int is_empty(const void *buffer) {
  opaque slice;
  return rd_slice_init(&slice, buffer, 0, 1) != 0;
}

// seal turns the requests that are held into the one that is being written.
static void seal(connection *c) {
  dedup_bytes request = {0};
  dedup_write_joint(&c->joint, &request);
  c->unwritten = request.size;
  rd_buf_init(&c->out, 0, 0);
  rd_buf_write(&c->out, request.data, c->unwritten);
  dedup_bytes_free(&request);
  rd_slice_init(&c->out_slice, &c->out, 0, c->unwritten);
  if (c->joint.parts.size == sizeof(dedup_part)) {
    c->joint.parts.size = 0;  // Its response needs no splitting.
    return;
  }
  awaited **last = &c->oldest;
  while (*last) last = &(*last)->next;
  if (!(*last = malloc(sizeof **last))) abort();  // As librdkafka does.
  **last = (awaited){NULL, c->joint.parts};
  c->joint.parts = (dedup_bytes){0};
}

// flush writes what the socket takes, and reports whether nothing is held any more.
static int flush(connection *c) {
  while (!c->fault[0] && (c->unwritten || c->joint.parts.size)) {
    if (!c->unwritten) seal(c);
    char fault[200] = "";
    ssize_t written = __real_rd_kafka_transport_send(c->transport, &c->out_slice, fault, sizeof fault);
    if (written < 0) {
      snprintf(c->fault, sizeof c->fault, "%s", fault[0] ? fault : "Disconnected");
      rd_kafka_transport_shutdown(c->transport);  // The next wait then finds the connection ended.
    }
    if (written <= 0) return 0;
    if (!(c->unwritten -= written)) rd_buf_destroy(&c->out);
  }
  return !c->fault[0];
}

// blocked is the result of a write that has to wait for flush.
static ssize_t blocked(const connection *c, char *fault, size_t fault_size) {
  if (!c->fault[0]) return 0;
  snprintf(fault, fault_size, "%s", c->fault);
  return -1;
}

// This writes the rest of one request, and returns how many bytes were taken.
ssize_t __wrap_rd_kafka_transport_send(void *transport, void *slice, char *fault, size_t fault_size) {
  connection *c = of(transport);
  uint8_t start[6];
  // A request is held whole or not at all, so one that may be held is always at its start.
  size_t size = __real_rd_slice_peek(slice, 0, start, sizeof start) ? (uint32_t)dedup_int32(start) + (size_t)4 : 0;
  if (size > 0 && size <= MAX_PART_BYTES && !start[4] && !start[5] && (c || !current)) {
    uint8_t frame[size];
    dedup_joint first = {0};
    int joined = __real_rd_slice_peek(slice, 0, frame, size) ? dedup_join(c ? &c->joint : &first, frame, size) : DEDUP_NEVER;
    if (joined == DEDUP_NO_FIT) {
      if (!flush(c)) return blocked(c, fault, fault_size);
      joined = dedup_join(&c->joint, frame, size);
    }
    if (joined == DEDUP_JOINED && !c) {
      if (!(c = current = calloc(1, sizeof *c))) abort();
      c->transport = transport;
      c->joint = first;
    }
    if (joined == DEDUP_JOINED) {
      c->grown = 1;
      return rd_slice_read(slice, NULL, size);
    }
  }
  if (c && !flush(c)) return blocked(c, fault, fault_size);
  return __real_rd_kafka_transport_send(transport, slice, fault, fault_size);
}

// This waits for the socket, and then writes and reads. librdkafka makes one produce request
// before each call, so a call that brings none ends a joint request. After a result of 0 the
// thread would sleep out the rest of its time, and not look at the socket.
int __wrap_rd_kafka_transport_io_serve(void *transport, void *queue, int timeout_ms) {
  connection *c = of(transport);
  if (c && (c->joint.parts.size || c->unwritten) && !c->fault[0]) {
    c->grown = 0;
    __real_rd_kafka_transport_io_serve(transport, queue, c->unwritten ? 1 : 0);
    if ((c = of(transport)) && !c->grown) flush(c);  // The connection may have ended.
    return 1;
  }
  return __real_rd_kafka_transport_io_serve(transport, queue, timeout_ms);
}

// fill reads until the response has size bytes. It returns 1 then, or else 0 or -1.
static int fill(connection *c, size_t size, char *fault, size_t fault_size) {
  while (c->response.size < size) {
    opaque buffer, slice;
    rd_buf_init(&buffer, 0, 0);
    rd_buf_write_ensure(&buffer, size - c->response.size, size - c->response.size);
    ssize_t got = __real_rd_kafka_transport_recv(c->transport, &buffer, fault, fault_size);
    if (got > 0) {
      rd_slice_init(&slice, &buffer, 0, got);
      rd_slice_read(&slice, dedup_bytes_grow(&c->response, got), got);
    }
    rd_buf_destroy(&buffer);
    if (got <= 0) return got;
  }
  return 1;
}

// receive makes the next response ready, split if it is a joint one. Its result is as fill's.
static int receive(connection *c, char *fault, size_t fault_size) {
  int result = fill(c, HEADER_BYTES, fault, fault_size);
  if (result <= 0) return result;
  size_t size = (uint32_t)dedup_int32(c->response.data) + (size_t)4;
  int sound = size > HEADER_BYTES && size <= MAX_RESPONSE_BYTES;
  if (sound && (result = fill(c, size, fault, fault_size)) <= 0) return result;
  awaited *oldest = c->oldest;
  c->ready.size = c->taken = 0;
  if (sound && dedup_int32(c->response.data + 4) == ((dedup_part *)oldest->parts.data)->correlation) {
    sound = dedup_split(&oldest->parts, c->response.data, size, &c->ready);
    c->oldest = oldest->next;
    dedup_bytes_free(&oldest->parts);
    free(oldest);
  } else if (sound) {
    memcpy(dedup_bytes_grow(&c->ready, size), c->response.data, size);
  }
  c->response.size = 0;
  if (sound) return 1;
  c->ready.size = 0;
  snprintf(fault, fault_size, "the response to a produce request for several partitions is malformed");
  return -1;
}

// This adds to the response that buffer holds. librdkafka calls it until it returns 0.
ssize_t __wrap_rd_kafka_transport_recv(void *transport, void *buffer, char *fault, size_t fault_size) {
  connection *c = of(transport);
  if (c && c->taken == c->ready.size && c->oldest && is_empty(buffer)) {
    int result = receive(c, fault, fault_size);
    if (result <= 0) return result;
  }
  if (!c || c->taken == c->ready.size) return __real_rd_kafka_transport_recv(transport, buffer, fault, fault_size);
  const uint8_t *next = c->ready.data + c->taken;
  size_t size = c->body ? c->body : HEADER_BYTES;
  c->body = c->body ? 0 : dedup_int32(next) + 4 - HEADER_BYTES;
  c->taken += size;
  rd_buf_write(buffer, next, size);
  return size;
}

void __wrap_rd_kafka_transport_close(void *transport) {
  connection *c = of(transport);
  if (c) {
    if (c->unwritten) rd_buf_destroy(&c->out);
    for (awaited *a; (a = c->oldest); free(a)) {
      c->oldest = a->next;
      dedup_bytes_free(&a->parts);
    }
    dedup_bytes *all[] = {&c->joint.head, &c->joint.partitions, &c->joint.parts, &c->response, &c->ready};
    for (size_t i = 0; i < sizeof all / sizeof *all; i++) dedup_bytes_free(all[i]);
    free(c);
    current = NULL;
  }
  __real_rd_kafka_transport_close(transport);
}

#endif
