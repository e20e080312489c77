package assemble

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"

	"example.com/kafka-dedup/internal/config/setting"
	"example.com/kafka-dedup/internal/field"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/stream"
)

// label says which part of which message a record is. Its index counts from 0, whatever
// the producer's numbers do.
type label struct {
	id           store.Digest
	index, total int64
}

// labelRule takes labels from records.
type labelRule struct {
	id          field.Rule
	part, total field.Field
	firstNumber int64
}

func newLabelRule(options Options) (rule labelRule, err error) {
	if len(options.ID) == 0 || options.Part == "" || options.Total == "" {
		return rule, setting.About(errors.New("three fields are required: the message's id, the part's number and the total, such as key, header:part and header:total"),
			setting.ID, setting.Part, setting.Total)
	}
	if !options.FromZero {
		rule.firstNumber = 1
	}
	parser, err := field.NewParser(field.Schemas(options.Schemas))
	if err != nil {
		return rule, err
	}
	var errs [3]error
	rule.id, errs[0] = parser.Rule(options.ID)
	rule.part, errs[1] = parser.Field(options.Part)
	rule.total, errs[2] = parser.Field(options.Total)
	return rule, errors.Join(errs[:]...)
}

func (r *labelRule) String() string {
	return fmt.Sprintf("%v part %v from %d of %v", r.id, field.Rule{r.part}, r.firstNumber, field.Rule{r.total})
}

// read fails with a field.Unusable if the record is no part. It uses scratch
// for the id.
func (r *labelRule) read(record *stream.Record, scratch *[]byte) (l label, err error) {
	if *scratch, err = r.id.AppendID((*scratch)[:0], record); err != nil {
		return l, err
	}
	number, err := count(r.part, record, "part number")
	if err != nil {
		return l, err
	}
	if l.total, err = count(r.total, record, "total"); err != nil {
		return l, err
	}
	switch l.id, l.index = store.Sum(*scratch), number-r.firstNumber; {
	case l.total < 1 || l.total > MaxParts:
		return l, unusable("the total is %d; a message has 1 to %d parts", l.total, MaxParts)
	case number < r.firstNumber || l.index >= l.total:
		return l, unusable("part %d is out of range: the parts count from %d to %d", number, r.firstNumber, r.firstNumber+l.total-1)
	}
	return l, nil
}

func count(from field.Field, record *stream.Record, what string) (int64, error) {
	text, err := from.Take(record)
	switch {
	case errors.Is(err, field.ErrAbsent):
		return 0, unusable("the %s is absent, null or empty", what)
	case err != nil:
		return 0, err
	}
	number, ok := parseCount(text)
	if !ok {
		return 0, unusable("the %s, %.20q, is not a whole number", what, text)
	}
	return number, nil
}

// parseCount reads decimal text, or the big-endian int or long of a Java
// producer, whose first byte is a zero and so no digit.
func parseCount(text []byte) (int64, bool) {
	switch {
	case len(text) == 4 && text[0] == 0:
		return int64(binary.BigEndian.Uint32(text)), true
	case len(text) == 8 && text[0] == 0:
		return int64(binary.BigEndian.Uint64(text)), true
	}
	number, err := strconv.ParseInt(string(bytes.TrimSpace(text)), 10, 64)
	return number, err == nil
}

func unusable(format string, arguments ...any) error {
	return field.Unusable(fmt.Sprintf(format, arguments...))
}

// checkTotal returns an error unless the label has this total.
func (l label) checkTotal(total int64) error {
	if l.total != total {
		return unusable("the totals disagree: this part says %d, and earlier ones with its id said %d", l.total, total)
	}
	return nil
}
