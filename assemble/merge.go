package assemble

import (
	"bytes"
	"encoding/json"
	"fmt"

	"example.com/kafka-dedup/stream"
)

// Message is the parts that have come, at least one, in the order of their
// numbers. It has fewer than Total if it has timed out.
type Message struct {
	Parts []Part
	Total int
}

// Part is one record of a message, with its part number.
type Part struct {
	Number int
	stream.Record
}

// Merge makes a message's value, which may alias its parts. After an error or a
// panic the message goes out with the status "failed", and its values are
// concatenated. A panic's stack is in the header dedup-error and in the log.
//
// It is called from several goroutines, and again for a message whose
// transaction has failed. It must not keep or change the message.
type Merge func(Message) ([]byte, error)

// Concat joins the values end to end. The result is null only if all are.
func Concat(message Message) ([]byte, error) { return concat(message), nil }

func concat(message Message) (value []byte) {
	for _, part := range message.Parts {
		if value == nil && part.Value != nil {
			value = make([]byte, 0, message.bytes())
		}
		value = append(value, part.Value...)
	}
	return value
}

// JSONArray makes an array of the values, each of which must be JSON. An empty
// value becomes null.
func JSONArray(message Message) ([]byte, error) {
	array := append(make([]byte, 0, message.bytes()+len(message.Parts)+1), '[')
	for i, part := range message.Parts {
		value := withoutPreamble(part.Value)
		if len(value) == 0 {
			value = []byte("null")
		}
		if !json.Valid(value) {
			return nil, fmt.Errorf("part %d is not JSON", part.Number)
		}
		if i > 0 {
			array = append(array, ',')
		}
		array = append(array, value...)
	}
	return append(array, ']'), nil
}

// withoutPreamble removes Schema Registry's framing, a byte order mark and
// white space, as a "json:" field does.
func withoutPreamble(value []byte) []byte {
	const framingBytes = 5
	if len(value) > framingBytes && value[0] == 0 {
		value = value[framingBytes:]
	}
	return bytes.TrimSpace(bytes.TrimPrefix(value, []byte("\uFEFF")))
}

func (m Message) bytes() (size int) {
	for i := range m.Parts {
		size += len(m.Parts[i].Value)
	}
	return size
}
