package field

import (
	"bytes"
	"math"
	"strconv"
)

// Avro and Protobuf are written as JSON to compare them, and for expressions to read. A
// few bytes can stand for much text, so the text has a limit of its own.
const (
	maxWrittenBytes = 2 * maxPayloadBytes

	errExpands Unusable = "the payload is larger than 64 MiB when it is decoded"
)

// appendJSONString quotes any bytes so that unquote gives them back.
func appendJSONString[Text string | []byte](dst []byte, text Text) []byte {
	const digits = "0123456789abcdef"
	dst = append(dst, '"')
	for i := range len(text) {
		switch c := text[i]; {
		case c == '"' || c == '\\':
			dst = append(dst, '\\', c)
		case c < ' ':
			dst = append(dst, '\\', 'u', '0', '0', digits[c>>4], digits[c&15])
		default:
			dst = append(dst, c)
		}
	}
	return append(dst, '"')
}

// appendJSONFloat always writes a point, so that the number is not read as an integer.
func appendJSONFloat(dst []byte, number float64, bits int) []byte {
	switch {
	case math.IsNaN(number):
		return append(dst, "NaN"...)
	case math.IsInf(number, 1):
		return append(dst, "Infinity"...)
	case math.IsInf(number, -1):
		return append(dst, "-Infinity"...)
	}
	start := len(dst)
	if dst = strconv.AppendFloat(dst, number, 'f', -1, bits); bytes.IndexByte(dst[start:], '.') < 0 {
		return append(dst, ".0"...)
	}
	return dst
}

// closeJSON ends an object or an array, each of whose members was written with a comma after it.
func closeJSON(dst []byte, bracket byte) []byte {
	return append(bytes.TrimSuffix(dst, []byte(",")), bracket)
}
