package field

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"strconv"
	"strings"
	"time"

	"example.com/kafka-dedup/stream"
)

const (
	maxVersionDigits = 1 << 16

	errNoVersion   Unusable = "the record has no version"
	errNotVersion  Unusable = "the record's version is neither a number nor an RFC 3339 time, as in 2030-01-31T12:00:00Z"
	errLongVersion Unusable = "the record's version has more than 65,536 digits"
)

// A version is stored as one of these, and then a varint and some bytes. For a number 0.DIGITS × 10^E
// those are E, and the digits in pairs without the zeros at their end. For a time they are the seconds
// since 1970, and the nanoseconds in four bytes.
const (
	negativeVersion = iota + 1
	zeroVersion
	positiveVersion
	timeVersion
)

// Version is a field that holds a number of any size, or an RFC 3339 time. It is safe for concurrent use.
type Version struct{ Field Field }

// Version parses a version field.
func (p *Parser) Version(text string) (*Version, error) {
	field, err := p.Field(text)
	if err != nil {
		return nil, err
	}
	return &Version{field}, nil
}

// String is stored as Rule.String is.
func (v *Version) String() string { return Rule{v.Field}.String() }

// Append appends the record's version in the form that CompareVersions takes. It fails as Identify does.
func (v *Version) Append(dst []byte, record *stream.Record) ([]byte, error) {
	text, err := v.Field.Take(record)
	switch {
	case errors.Is(err, ErrAbsent):
		return dst, errNoVersion
	case errors.Is(err, errContainer) || errors.Is(err, errNonFinite):
		return dst, errNotVersion
	case err != nil:
		return dst, err
	}
	return appendVersion(dst, bytes.TrimSpace(text))
}

func appendVersion(dst, text []byte) ([]byte, error) {
	if !looksLikeDate(text) {
		return appendDecimal(dst, text)
	}
	at, err := parseRFC3339(string(text))
	if err != nil {
		return dst, errNotVersion
	}
	return binary.BigEndian.AppendUint32(binary.AppendVarint(append(dst, timeVersion), at.Unix()), uint32(at.Nanosecond())), nil
}

// appendDecimal does not use math/big, whose time grows with the exponent and with the square of the digits.
func appendDecimal(dst, text []byte) ([]byte, error) {
	s, kind := scanner{text: text}, byte(positiveVersion)
	if !s.next('+') && s.next('-') {
		kind = negativeVersion
	}
	digits := func() []byte {
		start := s.at
		s.digits()
		return text[start:s.at]
	}
	whole, fraction, exponent := digits(), []byte(nil), int64(0)
	if s.next('.') {
		fraction = digits()
	}
	var err error
	if s.next('e') || s.next('E') {
		exponent, err = strconv.ParseInt(string(text[s.at:]), 10, 32)
		s.at = len(text)
	}
	switch count := len(whole) + len(fraction); {
	case err != nil || count == 0 || s.at < len(text):
		return dst, errNotVersion
	case count > maxVersionDigits:
		return dst, errLongVersion
	}
	all := whole
	if len(fraction) > 0 {
		all = append(whole[:len(whole):len(whole)], fraction...)
	}
	significant := bytes.TrimLeft(all, "0")
	if len(significant) == 0 {
		return append(dst, zeroVersion, 0), nil
	}
	dst = binary.AppendVarint(append(dst, kind), exponent+int64(len(significant)-len(fraction)))
	for i, digit := range bytes.TrimRight(significant, "0") {
		if i%2 == 0 {
			dst = append(dst, (digit-'0')<<4)
		} else {
			dst[len(dst)-1] |= digit - '0'
		}
	}
	return dst, nil
}

func splitVersion(version string) (kind byte, number int64, rest string) {
	if version == "" {
		return 0, 0, ""
	}
	var head [binary.MaxVarintLen64]byte
	number, size := binary.Varint(head[:copy(head[:], version[1:])])
	return version[0], number, version[1+max(size, 0):]
}

// CompareVersions orders two results of Version.Append as cmp.Compare does. A number cannot be
// compared with a time, nor either with "".
func CompareVersions(a, b string) (order int, ok bool) {
	aKind, aNumber, aRest := splitVersion(a)
	bKind, bNumber, bRest := splitVersion(b)
	if aKind != bKind || aKind == 0 {
		return cmp.Compare(aKind, bKind), min(aKind, bKind) > 0 && max(aKind, bKind) < timeVersion
	}
	if order = cmp.Or(cmp.Compare(aNumber, bNumber), strings.Compare(aRest, bRest)); aKind == negativeVersion {
		order = -order
	}
	return order, true
}

// FormatVersion returns a result of Version.Append as a person would write it.
func FormatVersion(version string) string {
	// maxZeros are written out before an exponent takes their place.
	const maxZeros = 40
	kind, number, rest := splitVersion(version)
	switch {
	case kind == zeroVersion:
		return "0"
	case kind == timeVersion && len(rest) == 4:
		return time.Unix(number, int64(binary.BigEndian.Uint32([]byte(rest)))).UTC().Format(time.RFC3339Nano)
	case kind != positiveVersion && kind != negativeVersion:
		return ""
	}
	sign, digits := map[byte]string{negativeVersion: "-"}[kind], strings.TrimSuffix(hex.EncodeToString([]byte(rest)), "0")
	switch point := int(number); {
	case point < -maxZeros || point > len(digits)+maxZeros:
		return sign + digits + "e" + strconv.Itoa(point-len(digits))
	case point <= 0:
		return sign + "0." + strings.Repeat("0", -point) + digits
	case point < len(digits):
		return sign + digits[:point] + "." + digits[point:]
	default:
		return sign + digits + strings.Repeat("0", point-len(digits))
	}
}
