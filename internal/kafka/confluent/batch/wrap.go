//go:build linux && !dynamic

package batch

// The linker routes these internal calls of librdkafka through unpack.c, pace.c,
// inflight.c, join.c and spin.c. A shared librdkafka has no calls that it could reach.

// #cgo CFLAGS: -DDEDUP_WRAP
// #cgo LDFLAGS: -Wl,--wrap=rd_kafka_msgset_parse -Wl,--wrap=rd_kafka_op_new_fetch_msg
// #cgo LDFLAGS: -Wl,--wrap=rd_slice_peek -Wl,--wrap=rd_slice_ensure_contig
// #cgo LDFLAGS: -Wl,--wrap=rd_kafka_broker_consumer_toppar_serve -Wl,--wrap=rd_kafka_broker_fetch_toppars
// #cgo LDFLAGS: -Wl,--wrap=rd_kafka_conf_finalize -Wl,--wrap=rd_kafka_msgq_allow_wakeup_at
// #cgo LDFLAGS: -Wl,--wrap=rd_kafka_transport_send -Wl,--wrap=rd_kafka_transport_recv
// #cgo LDFLAGS: -Wl,--wrap=rd_kafka_transport_io_serve -Wl,--wrap=rd_kafka_transport_close
import "C"
