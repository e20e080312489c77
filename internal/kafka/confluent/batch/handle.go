// Package batch moves records between Go and librdkafka with one cgo call for
// many. The binding makes four or more for each, which costs more than Kafka
// does. Everything else (settings, the group, transactions) uses the binding.
package batch

// #include "batch.h"
import "C"

import (
	"fmt"
	"reflect"
	"unsafe"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// handle returns the rd_kafka_t behind a client, which the binding does not
// export, after checking everything that this package assumes about both.
func handle[Client *kafka.Consumer | *kafka.Producer](client Client, name string) (unsafe.Pointer, error) {
	version, versionText := kafka.LibraryVersion()
	field := reflect.ValueOf(client).Elem().FieldByName("handle")
	if field.Kind() == reflect.Struct {
		field = field.FieldByName("rk")
	}
	if version>>24 != 2 || field.Kind() != reflect.Pointer || field.Type().Elem().Name() != "_Ctype_struct_rd_kafka_s" ||
		C.GoString(C.dedup_client_name(field.UnsafePointer())) != name || C.dedup_check_layout() == 0 {
		return nil, fmt.Errorf("the batch path does not fit this confluent-kafka-go (librdkafka %s); build with v2.15.1", versionText)
	}
	return field.UnsafePointer(), nil
}
