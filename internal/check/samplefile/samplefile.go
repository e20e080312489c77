// Package samplefile reads records from a file: values, one on each line, or the output of kcat -J.
package samplefile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"example.com/kafka-dedup/stream"
)

// The limits of a file, which is held in memory.
const (
	maxBytes   = 256 << 20
	maxRecords = 1_000_000
)

var errTooMany = errors.New("it has more than the limit of 1,000,000 records; take fewer, as with head or kcat -c")

// Format says how a file holds its records. The zero value has that detected.
type Format string

// The formats.
const (
	// Lines has a value on each line, exactly as it stands.
	Lines Format = "lines"
	// Array is one JSON array of values, or of what kcat -J writes.
	Array Format = "array"
	// Kcat has JSON objects like those of kcat -J.
	Kcat Format = "kcat"
)

// File is a sample's records, in order. There is at least one.
type File struct {
	Records []Record
	// Kcat says that the records came with keys, headers, timestamps and places, and not as bare values.
	Kcat bool
	// Array says that they were the elements of an array.
	Array bool
	// MayBeArray says that the only record is an array, which may have been meant as a list of records.
	MayBeArray bool
	// Decoded says that kcat has turned Avro into JSON, so the records differ from those of the topic.
	Decoded bool
}

// Record is a record and where it lies. Outside kcat's output it has only a value.
type Record struct {
	stream.Record
	Topic     string
	Partition int32
	// Line is where it begins. Item counts the records from 1, and is 0 unless some share a line.
	Line, Item int
}

// Read reads a whole file. Its errors are written to follow the file's name.
func Read(from io.Reader, format Format) (*File, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(from, unicode.BOMOverride(transform.Nop)), maxBytes+1))
	switch {
	case err != nil:
		return nil, err
	case len(text) > maxBytes:
		return nil, errors.New("it is larger than the limit of 256 MiB; take fewer records, as with head or kcat -c")
	case bytes.HasPrefix(text, []byte{0x1f, 0x8b}):
		return nil, errors.New("it is compressed with gzip; pipe it through gunzip, or if the records themselves are compressed, dump them with kcat -J")
	case bytes.IndexByte(text, 0) >= 0:
		return nil, errors.New("it is not text; save it as UTF-8, or if the records are binary, as Avro and Protobuf are, dump them with kcat -J")
	}
	f := &File{}
	if err := f.split(plainLines(text), format); err != nil {
		return nil, err
	}
	if len(f.Records) > 0 && (format == Kcat || format != Lines && f.looksLikeKcat()) {
		if err := f.openEnvelopes(); err != nil {
			return nil, err
		}
	}
	if len(f.Records) == 0 {
		return nil, errors.New("it holds no records; give it a JSON value on each line, or the output of kcat -C -J -e")
	}
	f.number()
	return f, nil
}

// plainLines ends each line with a line feed alone. It also drops the byte order marks of files that were joined.
func plainLines(text []byte) []byte {
	for _, end := range []string{"\r\n", "\r", "\n\uFEFF"} {
		if bytes.Contains(text, []byte(end)) {
			text = bytes.ReplaceAll(text, []byte(end), []byte("\n"))
		}
	}
	return text
}

// split cuts the text into values. It takes the text for JSON documents, however they are
// laid out, if it can. Otherwise each line is a value, and one that is no JSON is the rule's to judge.
func (f *File) split(text []byte, format Format) error {
	first := bytes.TrimSpace(text)
	if format == Array && !bytes.HasPrefix(first, []byte("[")) {
		return errors.New("it is not a JSON array; leave the format out to have it detected")
	}
	if format == Lines || !opensJSON(first) {
		return f.splitLines(text)
	}
	err := f.splitDocuments(text, false)
	opening, _, spansLines := bytes.Cut(first, []byte("\n"))
	indented := len(bytes.Trim(opening, "{[ \t")) == 0 && spansLines
	switch oneArray := len(f.Records) == 1 && first[0] == '['; {
	case err != nil && (indented || format == Array || errors.Is(err, errTooMany)):
		return err
	case err != nil:
		return f.splitLines(text)
	case format == Array && !oneArray:
		return fmt.Errorf("line %d: more follows the array; leave the format out to take each array for one record", f.Records[1].Line)
	case !oneArray:
		return nil
	}
	elements := File{Array: true}
	err = elements.splitDocuments(text, true)
	if format == "" && !spansLines && !elements.looksLikeKcat() {
		f.MayBeArray = true
		return nil
	}
	*f = elements
	return err
}

func opensJSON(text []byte) bool { return len(text) > 0 && (text[0] == '{' || text[0] == '[') }

func (f *File) splitLines(text []byte) error {
	f.Records = nil
	number := 0
	for line := range bytes.SplitSeq(text, []byte("\n")) {
		if number++; len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		if err := f.add(line, number); err != nil {
			return err
		}
	}
	return nil
}

// splitDocuments takes the objects and arrays that follow each other, or else the elements of the one array.
func (f *File) splitDocuments(text []byte, elements bool) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	if elements {
		_, _ = decoder.Token() // The caller has seen the bracket.
	}
	line, counted := 1, 0
	lineAt := func(offset int) int {
		line, counted = line+bytes.Count(text[counted:offset], []byte("\n")), offset
		return line
	}
	var raw json.RawMessage
	for !elements || decoder.More() {
		next := len(text) - len(bytes.TrimLeft(text[decoder.InputOffset():], " \t\n"))
		err := decoder.Decode(&raw)
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return fmt.Errorf("line %d: the JSON is broken: %w; mend it, or put each value on one line", lineAt(next+breakIn(text[next:])), err)
		case !elements && !opensJSON(raw):
			return fmt.Errorf("line %d is neither an object nor an array; remove it, or put each value on one line", lineAt(next))
		}
		end := int(decoder.InputOffset())
		if err := f.add(onOneLine(text[end-len(raw):end]), lineAt(end-len(raw))); err != nil {
			return err
		}
	}
	return nil
}

// breakIn returns the index of the byte at which a text stops being JSON.
func breakIn(text []byte) int {
	if broken, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(text, new(json.RawMessage))); ok {
		return max(int(broken.Offset)-1, 0)
	}
	return 0
}

// onOneLine undoes the pretty-printing of valid JSON.
func onOneLine(value []byte) []byte {
	if bytes.IndexByte(value, '\n') < 0 {
		return value
	}
	var compact bytes.Buffer
	_ = json.Compact(&compact, value) // It is valid.
	return compact.Bytes()
}

func (f *File) add(value []byte, line int) error {
	if len(f.Records) == maxRecords {
		return errTooMany
	}
	f.Records = append(f.Records, Record{Record: stream.Record{Value: value, TimestampMs: stream.NoTimestamp}, Line: line})
	return nil
}

// number sets Item if the lines do not tell the records apart.
func (f *File) number() {
	shared := false
	for i := 1; i < len(f.Records) && !shared; i++ {
		shared = f.Records[i].Line == f.Records[i-1].Line
	}
	for i := 0; shared && i < len(f.Records); i++ {
		f.Records[i].Item = i + 1
	}
}
