package samplefile

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"unicode/utf8"

	"example.com/kafka-dedup/stream"
)

// envelope is what kcat -J writes for one record.
type envelope struct {
	Topic     string          `json:"topic"`
	Partition *int32          `json:"partition"`
	Offset    *int64          `json:"offset"`
	TSType    string          `json:"tstype"`
	TS        *int64          `json:"ts"`
	Broker    int32           `json:"broker"`
	Headers   json.RawMessage `json:"headers"`
	Key       json.RawMessage `json:"key"`
	Payload   json.RawMessage `json:"payload"`

	// kcat adds these when it decodes Avro.
	KeySchema    *int64 `json:"key_schema_id"`
	ValueSchema  *int64 `json:"value_schema_id"`
	KeyError     string `json:"key_error"`
	PayloadError string `json:"payload_error"`
}

// isRemark finds what kcat writes to standard error, which may have gone into the same file.
func isRemark(r Record) bool { return len(r.Value) > 0 && r.Value[0] == '%' }

// looksLikeKcat goes by the first few records, so that a stray line is reported as one.
func (f *File) looksLikeKcat() bool {
	left := 10
	for i := 0; i < len(f.Records) && left > 0; i++ {
		if isEnvelope(f.Records[i].Value) {
			return true
		} else if !isRemark(f.Records[i]) {
			left--
		}
	}
	return false
}

// isEnvelope asks for more than a payload and a place, which a value may well have: for
// tstype, or else for no field that kcat does not write.
func isEnvelope(value []byte) bool {
	var fields map[string]json.RawMessage
	if json.Unmarshal(value, &fields) != nil || fields["payload"] == nil || fields["partition"] == nil || fields["offset"] == nil {
		return false
	}
	strict := json.NewDecoder(bytes.NewReader(value))
	strict.DisallowUnknownFields()
	return fields["tstype"] != nil || strict.Decode(new(envelope)) == nil
}

// openEnvelopes replaces each value with the record that it describes.
func (f *File) openEnvelopes() error {
	f.Kcat, f.Records = true, slices.DeleteFunc(f.Records, isRemark)
	for i := range f.Records {
		if err := f.open(&f.Records[i]); err != nil {
			return fmt.Errorf("line %d is not a record as kcat -J writes it: %w; remove it, or dump the topic again", f.Records[i].Line, err)
		}
	}
	return nil
}

func (f *File) open(r *Record) (err error) {
	var e envelope
	err = json.Unmarshal(r.Value, &e)
	switch wrong, isWrong := errors.AsType[*json.UnmarshalTypeError](err); {
	case isWrong:
		return fmt.Errorf("%s cannot be a JSON %.40s", cmp.Or(wrong.Field, "a record"), wrong.Value)
	case err != nil:
		return err
	case e.KeyError != "" || e.PayloadError != "":
		return errors.New("kcat could not decode it, so leave out kcat's -s")
	case e.Payload == nil:
		return errors.New("it has no payload")
	case valueOr(e.Partition, 0) < 0:
		return errors.New("its partition is negative")
	}
	f.Decoded = f.Decoded || e.KeySchema != nil || e.ValueSchema != nil
	r.Topic, r.Partition, r.Offset = e.Topic, valueOr(e.Partition, 0), valueOr(e.Offset, 0)
	r.Key, r.Value, r.TimestampMs = bytesOf(e.Key), bytesOf(e.Payload), max(valueOr(e.TS, stream.NoTimestamp), stream.NoTimestamp)
	r.Headers, err = headersOf(e.Headers)
	return err
}

func valueOr[Number int32 | int64](given *Number, fallback Number) Number {
	if given == nil {
		return fallback
	}
	return *given
}

// headersOf reads a list of names and values in turn, or an object that has a value or a list of values for each name.
func headersOf(raw json.RawMessage) (headers []stream.Header, _ error) {
	var list []json.RawMessage
	if raw == nil || json.Unmarshal(raw, &list) == nil {
		for pair := range slices.Chunk(list, 2) {
			if len(pair) < 2 || pair[0][0] != '"' {
				return nil, errors.New("its headers are not names and values in turn")
			}
			headers = append(headers, stream.Header{Name: bytesOf(pair[0]), Value: bytesOf(pair[1])})
		}
		return headers, nil
	}
	var byName map[string]json.RawMessage
	if json.Unmarshal(raw, &byName) != nil {
		return nil, errors.New("its headers are neither a list nor an object")
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		var values []json.RawMessage
		if json.Unmarshal(byName[name], &values) != nil || values == nil {
			values = []json.RawMessage{byName[name]}
		}
		for _, value := range values {
			headers = append(headers, stream.Header{Name: []byte(name), Value: bytesOf(value)})
		}
	}
	return headers, nil
}

// bytesOf returns what valid JSON stands for: nil for null, the bytes of a string, or else the JSON itself.
func bytesOf(raw json.RawMessage) []byte {
	switch {
	case raw == nil || string(raw) == "null":
		return nil
	case raw[0] != '"':
		return raw
	}
	// kcat escapes the control characters and copies all other bytes. Those that are
	// not UTF-8 go around the decoder, which would replace them.
	out := []byte{}
	for rest := raw[1 : len(raw)-1]; len(rest) > 0; {
		valid := validPrefix(rest)
		var text string
		_ = json.Unmarshal(slices.Concat(raw[:1], rest[:valid], raw[:1]), &text) // An escape is ASCII, so none is cut.
		next := min(valid+1, len(rest))
		out, rest = append(append(out, text...), rest[valid:next]...), rest[next:]
	}
	return out
}

// validPrefix counts the bytes before the first that is not UTF-8.
func validPrefix(text []byte) (length int) {
	for length < len(text) {
		r, size := utf8.DecodeRune(text[length:])
		if r == utf8.RuneError && size == 1 {
			break
		}
		length += size
	}
	return length
}
