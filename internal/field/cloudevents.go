package field

import (
	"bytes"
	"errors"

	"example.com/kafka-dedup/stream"
)

const (
	errNotCloudEvent Unusable = "the record is not a CloudEvent: it has no ce_id header, and is not JSON with a specversion"
	errEventFormat   Unusable = "the CloudEvent is a batch, or structured in another format than JSON"
)

// CloudEvents identifies an event by its source and id, alike in the binary
// and the structured mode of the Kafka protocol binding.
type CloudEvents struct{}

func (CloudEvents) String() string { return "preset:cloudevents" }

// Identify implements Identifier.
func (CloudEvents) Identify(record *stream.Record, id *ID) error {
	source, event, err := readCloudEvent(record)
	if err == nil && (len(source) == 0 || len(event) == 0) {
		err = ErrAbsent
	}
	id.Reset()
	id.Bytes = appendParts(id.Bytes, source, event)
	return err
}

// Typed implements Identifier.
func (CloudEvents) Typed(parts []string) ([]byte, error) {
	if len(parts) != 2 {
		return nil, errors.New("the id of a CloudEvent has two parts: its source, then its id")
	}
	return appendParts(nil, []byte(parts[0]), []byte(parts[1])), nil
}

// readCloudEvent lets the content type choose the mode, as the binding says. A
// structured event that was sent without one is known by its specversion.
func readCloudEvent(record *stream.Record) (source, event []byte, err error) {
	format, structured := bytes.CutPrefix(mediaType(record), []byte("application/cloudevents"))
	if event := record.Header("ce_id"); !structured && event != nil {
		return record.Header("ce_source"), event, nil
	}
	if len(format) > 0 && structured && string(format) != "+json" {
		return nil, nil, errEventFormat
	}
	if err := checkSize(record.Value); err != nil {
		return nil, nil, err
	}
	var found [3][]byte
	err = pickMembers(unwrap(record.Value), []string{"source", "id", "specversion"}, found[:])
	if !structured && found[2] == nil {
		return nil, nil, errNotCloudEvent
	}
	if err == nil {
		source, err = jsonText(found[0])
	}
	if err == nil {
		event, err = jsonText(found[1])
	}
	return source, event, err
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
