// Package idfile reads lists of ids as people save them. An id that is misread can
// cost a record, so a line that has two plausible meanings is an error.
package idfile

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"example.com/kafka-dedup/internal/config/setting"
)

// MaxLineBytes is the length of the longest line.
const MaxLineBytes = 1 << 20

// Format says how a line is read.
type Format int

// The formats. Only Detect refuses text that is probably not an id.
const (
	// Detect finds the separator and the header row.
	Detect Format = iota
	// Lines takes each line that is not empty as it stands, with its spaces and quotes.
	Lines
	// CSV and TSV fix the separator. They take a row for the header only if it names every field.
	CSV
	TSV
)

// Summary is what a reader should tell its user of a file.
type Summary struct {
	// IDs counts the lines that held an id, and First is the first of those.
	IDs   int64
	First []string
	// Notes are sentences about choices that were made in reading it.
	Notes []string
}

// Read calls visit with each id, as one value for each of fields, which are written as in
// an id rule. visit may keep the slice. Read ends at the first error, and names its line.
func Read(from io.Reader, fields []string, format Format, visit func(id []string) error) (Summary, error) {
	if format == Lines && len(fields) != 1 {
		return Summary{}, setting.IDsFormat.Errorf("the id has %d fields, so a whole line cannot be one", len(fields))
	}
	t := newTable(fields, format)
	lines := bufio.NewScanner(transform.NewReader(from, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(make([]byte, 64<<10), MaxLineBytes+len("\r\n"))
	lines.Split(splitLines)
	var summary Summary
	for lines.Scan() {
		if lines.Err() != nil {
			break // The scanner hands out what it has of a line that it could not finish.
		}
		t.line++
		id, err := t.read(lines.Text())
		if id != nil {
			if summary.IDs++; summary.First == nil {
				summary.First = id
			}
			err = visit(id)
		}
		if err != nil {
			return Summary{}, fmt.Errorf("line %d: %w", t.line, err)
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return Summary{}, fmt.Errorf("line %d: it is longer than the limit of 1 MiB; put one id on each line", t.line+1)
	}
	summary.Notes = t.notes()
	return summary, lines.Err()
}

// splitLines is a bufio.SplitFunc for lines that end in LF, CRLF or CR.
func splitLines(data []byte, atEOF bool) (advance int, line []byte, _ error) {
	end := bytes.IndexAny(data, "\r\n")
	switch {
	case end < 0 && atEOF && len(data) > 0:
		return len(data), data, nil
	case end < 0, data[end] == '\r' && end+1 == len(data) && !atEOF:
		return 0, nil, nil
	case bytes.HasPrefix(data[end:], []byte("\r\n")):
		return end + 2, data[:end], nil
	}
	return end + 1, data[:end], nil
}

// checkText relies on the decoder, which turns what it cannot read into utf8.RuneError.
func checkText(line string) error {
	if strings.ContainsRune(line, utf8.RuneError) || strings.ContainsRune(line, 0) {
		return errors.New("it is not text in UTF-8; save the file as plain text in that encoding")
	}
	return nil
}
