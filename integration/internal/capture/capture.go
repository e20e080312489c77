// Package capture holds what a real Debezium connector wrote about one table,
// and judges what dedup made of it. It shares no code with dedup.
//
// The captures in testdata are recorded by `make captures`.
package capture

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
)

// Capture is the topic of one table, and what is known of it from the database.
type Capture struct {
	Facts
	// Records are in order within each partition.
	Records []Record
}

// Facts come from the database and the connector's settings, not from the topic.
type Facts struct {
	Format Format `json:"format"`
	// Ordinary says that the table has a key, and nothing was done to it that
	// excuses passing a replay.
	Ordinary bool `json:"ordinary"`
	// Unordered says that truncates were spread over several partitions, so
	// that no sink can tell which rows came before them.
	Unordered bool `json:"unordered"`
	// Changes counts the row changes and truncates after the snapshot.
	Changes int `json:"changes"`
	// Rows is the table at the end.
	Rows Table `json:"rows"`
}

// Format is the shape of a topic's values.
type Format string

// The formats.
const (
	// Envelope is Debezium's own, with or without Connect's schema around it.
	Envelope Format = "envelope"
	// Flat is what ExtractNewRecordState leaves, with the position in fields or headers.
	Flat Format = "flat"
	// CloudEvent is what Debezium's CloudEventsConverter writes.
	CloudEvent Format = "cloudevent"
)

// Record is a Kafka record, all of whose parts are text or null.
type Record struct {
	// Run counts the starts of the connector before the one that wrote the record.
	Run int `json:"run"`
	Address
	TimestampMs int64    `json:"timestamp"`
	Key         *string  `json:"key"`
	Value       *string  `json:"value"`
	Headers     []Header `json:"headers"`
}

// Address is a record's place in its topic.
type Address struct {
	Partition int32 `json:"partition"`
	Offset    int64 `json:"offset"`
}

// Header is one of a record's headers.
type Header struct {
	Name  string  `json:"name"`
	Value *string `json:"value"`
}

// Text converts a part of a record, keeping null apart from empty.
func Text(part []byte) *string {
	if part == nil {
		return nil
	}
	return new(string(part))
}

// Bytes undoes Text.
func Bytes(text *string) []byte {
	if text == nil {
		return nil
	}
	return []byte(*text)
}

// Save writes the facts, and then each record, as a line of JSON.
func (c *Capture) Save(path string) error {
	var text bytes.Buffer
	lines := json.NewEncoder(&text)
	if err := lines.Encode(c.Facts); err != nil {
		return err
	}
	for _, record := range c.Records {
		if err := lines.Encode(record); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, text.Bytes(), 0o644)
}

// Load reads what Save wrote.
func Load(path string) (*Capture, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	c, lines := &Capture{}, json.NewDecoder(bytes.NewReader(text))
	for err = lines.Decode(&c.Facts); err == nil && lines.More(); {
		var record Record
		err = lines.Decode(&record)
		c.Records = append(c.Records, record)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return c, nil
}
