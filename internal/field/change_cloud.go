package field

import (
	"bytes"
	"strings"

	"example.com/kafka-dedup/stream"
)

// These are the names that Debezium's CloudEvents converter gives to the fields
// of a change: as extension attributes, and within the ids that it makes.
var cloudAttributes, cloudIDNames = nameCloudFields()

func nameCloudFields() (attributes, inID map[string]int) {
	attributes, inID = map[string]int{"iodebeziumop": changeOp}, map[string]int{"ts": sourceTime}
	for i, name := range sourceNames {
		attribute := "iodebezium" + strings.ReplaceAll(name, "_", "")
		attributes[attribute], attributes[strings.ToLower(attribute)] = sourceName+i, sourceName+i
		inID[name] = sourceName + i
	}
	// In lower case this is the id of the transaction's metadata, and not the source's.
	delete(attributes, "iodebeziumtxid")
	return attributes, inID
}

// IsConvertedChange reports whether a record is a change from Debezium's CloudEvents
// converter. It does not parse a record that cannot be one.
func IsConvertedChange(record *stream.Record) bool {
	if !bytes.HasPrefix(record.Header("ce_id"), []byte("name:")) && !bytes.Contains(record.Value, []byte(`"name:`)) {
		return false
	}
	event, err := readCloudEvent(record)
	return err == nil && event.fromDebezium()
}

// fromDebezium reports whether Debezium's converter made the event's id, which is
// then a position in the log: "name:shop;lsn:24023128;txId:555". An outbox brings
// its own ids and types.
func (e *cloudEvent) fromDebezium() bool {
	positional := bytes.HasPrefix(e.id, []byte("name:")) && bytes.IndexByte(e.id, ';') >= 0
	return positional && (bytes.HasPrefix(e.source, []byte("/debezium/")) || bytes.HasPrefix(e.kind, []byte("io.debezium.")))
}

// readCloudEvent takes the position from the id as well as from the extension
// attributes, since the converter can be told to leave those out.
func (c *change) readCloudEvent(record *stream.Record, event *cloudEvent) error {
	*c = change{partial: true}
	c.field[sourceTime] = event.time
	for pair := range bytes.SplitSeq(event.id, []byte(";")) {
		name, text, _ := bytes.Cut(pair, []byte(":"))
		if slot, known := cloudIDNames[string(name)]; known && string(text) != "null" {
			c.field[slot] = text
		}
	}
	set := func(name, text []byte) {
		if slot, known := cloudAttributes[string(name)]; known && len(text) > 0 {
			c.field[slot] = text
		}
	}
	if event.structured == nil {
		for _, header := range record.Headers {
			if name, isAttribute := bytes.CutPrefix(header.Name, []byte("ce_")); isAttribute {
				set(name, header.Value)
			}
		}
		return c.readCloudData(record.Value)
	}
	var data []byte
	_, err := visitMembers(event.structured, func(name, value []byte) error {
		if string(name) == "data" || string(name) == "data_base64" {
			data = value
		} else {
			scalar, _ := jsonText(value) // What is not a scalar counts as absent.
			set(name, scalar)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return c.readCloudData(data)
}

// readCloudData takes the images from JSON, and any other data as it is.
func (c *change) readCloudData(data []byte) error {
	if len(data) > maxPayloadBytes {
		return errTooLarge
	}
	var images [changeOp][]byte
	_, err := pickMembers(connectPayload(unwrap(data)), envelopeNames[:changeOp], images[:])
	if err == nil && (images[changeBefore] != nil || images[changeAfter] != nil) {
		return c.readImages(images[:])
	}
	c.field[changeAfter] = data
	return nil
}
