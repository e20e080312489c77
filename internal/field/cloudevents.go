package field

import (
	"bytes"
	"errors"

	"example.com/kafka-dedup/stream"
)

const (
	errNotCloudEvent Unusable = "the record is not a CloudEvent: it has no ce_id header, and is not JSON with a specversion"
	errEventFormat   Unusable = "the CloudEvent is a batch, or structured in another format than JSON"
	errEventPosition Unusable = "Debezium's converter gives many events this id, and the event has no position that tells them apart"
)

// CloudEvents identifies an event by its source and id, alike in the binary
// and the structured mode of the Kafka protocol binding.
type CloudEvents struct{}

func (CloudEvents) String() string { return "preset:cloudevents" }

// Identify implements Identifier.
func (CloudEvents) Identify(record *stream.Record, id *ID) error {
	id.Reset()
	event, err := readCloudEvent(record)
	switch {
	case err != nil:
		return err
	case len(event.source) == 0 || len(event.id) == 0:
		return ErrAbsent
	case !event.fromDebezium():
		id.Bytes, id.Widened = appendParts(id.Bytes, event.source, event.id), event.nonFinite
		return nil
	}
	err = event.identifyChange(record, id)
	if id.Widened = event.nonFinite; !id.Widened {
		id.Former = appendParts(id.Former[:0], event.source, event.id)
	}
	return err
}

// identifyChange identifies an event from Debezium's converter by the change in it.
func (e *cloudEvent) identifyChange(record *stream.Record, id *ID) error {
	var c change
	if err := c.readCloudEvent(record, e); err != nil {
		return err
	}
	log := logOf(&c)
	if err := c.check(log, len(record.Key) > 0); errors.Is(err, errFlatPosition) {
		return errEventPosition
	} else if err != nil {
		return err
	}
	id.Bytes = appendParts(id.Bytes, e.source)
	c.writeID(log, record.Key, id)
	return nil
}

// Typed implements Identifier. An event of Debezium's is typed as its key and its JSON.
func (c CloudEvents) Typed(parts []string) ([]byte, error) {
	if len(parts) != 2 {
		return nil, errors.New("the id of a CloudEvent has two parts: its source, then its id")
	}
	if event, err := readCloudEvent(&stream.Record{Value: []byte(parts[1])}); err == nil && event.fromDebezium() {
		return identifyTyped(c, parts[0], parts[1])
	}
	event := cloudEvent{source: []byte(parts[0]), id: []byte(parts[1])}
	if event.fromDebezium() {
		return nil, errors.New("many of Debezium's events share that id: give the record's key, then the whole event in JSON")
	}
	return appendParts(nil, event.source, event.id), nil
}

// cloudEvent holds the attributes that an event's id depends on.
type cloudEvent struct {
	source, id, kind, time []byte
	// structured is the event's JSON, or nil in binary mode.
	structured []byte
	nonFinite  bool
}

// readCloudEvent lets the content type choose the mode, as the binding says. A
// structured event that was sent without one is known by its specversion.
func readCloudEvent(record *stream.Record) (event cloudEvent, err error) {
	format, structured := bytes.CutPrefix(mediaType(record), []byte("application/cloudevents"))
	if id := record.Header("ce_id"); !structured && id != nil {
		return cloudEvent{source: record.Header("ce_source"), id: id, kind: record.Header("ce_type"), time: record.Header("ce_time")}, nil
	}
	if len(format) > 0 && structured && string(format) != "+json" {
		return event, errEventFormat
	}
	if err := checkSize(record.Value); err != nil {
		return event, err
	}
	var source, id, version []byte
	event.structured = unwrap(record.Value)
	event.nonFinite, err = visitMembers(event.structured, func(name, value []byte) error {
		switch string(name) {
		case "source":
			return setOnce(&source, value)
		case "id":
			return setOnce(&id, value)
		case "specversion":
			return setOnce(&version, value)
		case "type":
			event.kind, _ = jsonText(value) // What is not a scalar counts as absent.
		case "time":
			event.time, _ = jsonText(value)
		}
		return nil
	})
	if !structured && version == nil {
		return event, errNotCloudEvent
	}
	if err == nil {
		event.source, err = jsonText(source)
	}
	if err == nil {
		event.id, err = jsonText(id)
	}
	return event, err
}

// mediaType returns the content type in lower case, without its parameters.
func mediaType(record *stream.Record) (media []byte) {
	for _, header := range record.Headers {
		if bytes.EqualFold(header.Name, []byte("content-type")) {
			media, _, _ = bytes.Cut(header.Value, []byte(";"))
		}
	}
	return bytes.ToLower(bytes.TrimSpace(media))
}
