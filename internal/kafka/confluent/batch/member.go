package batch

// char *rd_kafka_memberid(const void *client);
// void rd_kafka_mem_free(void *client, void *memory);
import "C"

import (
	"unsafe"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// MemberID returns the name by which the group's coordinator knows a consumer,
// or "". The binding has no call for it.
func MemberID(consumer *kafka.Consumer) (string, error) {
	client, err := handle(consumer, consumer.String())
	if err != nil {
		return "", err
	}
	id := C.rd_kafka_memberid(client)
	defer C.rd_kafka_mem_free(client, unsafe.Pointer(id))
	return C.GoString(id), nil
}
