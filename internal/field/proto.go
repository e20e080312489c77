package field

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
)

const errNotProto Unusable = "the payload is not Protobuf of its schema"

// protoPlan leads from a message to one scalar.
type protoPlan []protoStep

// protoStep selects one value of a message.
type protoStep struct {
	number protowire.Number
	kind   protoreflect.Kind
	// index selects from a list, unless it is negative, and key from a map.
	index int
	keyed bool
	key   string
	// siblings are the other members of the field's oneof, which clear it.
	siblings []protowire.Number
}

var mapKey = protoStep{number: 1, kind: protoreflect.StringKind, index: -1}

// find treats a field that is not on the wire as absent, although in proto3 it may be a
// zero. Otherwise all records that leave it unset would share one id.
func (p protoPlan) find(body []byte) (_ []byte, err error) {
	for i := range p {
		if body, err = p[i].take(body); err != nil {
			return nil, err
		}
		if len(body) == 0 {
			return nil, ErrAbsent
		}
	}
	return protoText(p[len(p)-1].kind, body), nil
}

func (p protoPlan) writeLayout(w io.Writer) {
	for _, next := range p {
		fmt.Fprintf(w, "%d:%d ", next.number, next.kind)
	}
}

// take returns the encoded value, without any length, or nil. As Protobuf specifies, the
// last of several scalars counts and several messages are merged.
func (s *protoStep) take(message []byte) (found []byte, err error) {
	for count := 0; len(message) > 0; {
		number, wireType, value, size := nextProtoField(message)
		if size < 0 {
			return nil, errNotProto
		}
		message = message[size:]
		switch {
		case number != s.number:
			if slices.Contains(s.siblings, number) {
				found = nil
			}
		case s.index >= 0 && wireType == protowire.BytesType && wireTypeOf(s.kind) != wireType:
			found, err = s.unpack(value, &count, found)
		case wireType != wireTypeOf(s.kind):
			err = errNotProto
		case s.keyed:
			var key []byte
			if key, err = mapKey.take(value); string(key) == s.key {
				found = value
			}
		case s.index >= 0:
			if count++; count-1 == s.index {
				found = value
			}
		case s.kind == protoreflect.MessageKind && found != nil:
			found = append(found, value...)
		default:
			found = slices.Clip(value) // So that a merge copies it.
		}
		if err != nil {
			return nil, err
		}
	}
	return found, nil
}

// nextProtoField gives a negative size for a malformed field.
func nextProtoField(message []byte) (number protowire.Number, wireType protowire.Type, value []byte, size int) {
	number, wireType, tagSize := protowire.ConsumeTag(message)
	if tagSize < 0 {
		return 0, 0, nil, tagSize
	}
	if wireType == protowire.BytesType {
		value, size = protowire.ConsumeBytes(message[tagSize:])
	} else if size = protowire.ConsumeFieldValue(number, wireType, message[tagSize:]); size >= 0 {
		value = message[tagSize : tagSize+size]
	}
	if size < 0 {
		return 0, 0, nil, size
	}
	return number, wireType, value, tagSize + size
}

// unpack goes on counting through a packed list.
func (s *protoStep) unpack(packed []byte, count *int, found []byte) ([]byte, error) {
	for ; len(packed) > 0; *count++ {
		size := protowire.ConsumeFieldValue(s.number, wireTypeOf(s.kind), packed)
		if size < 0 {
			return nil, errNotProto
		}
		if *count == s.index {
			found = packed[:size]
		}
		packed = packed[size:]
	}
	return found, nil
}

func wireTypeOf(kind protoreflect.Kind) protowire.Type {
	switch kind {
	case protoreflect.StringKind, protoreflect.BytesKind, protoreflect.MessageKind:
		return protowire.BytesType
	case protoreflect.Fixed32Kind, protoreflect.Sfixed32Kind, protoreflect.FloatKind:
		return protowire.Fixed32Type
	case protoreflect.Fixed64Kind, protoreflect.Sfixed64Kind, protoreflect.DoubleKind:
		return protowire.Fixed64Type
	}
	return protowire.VarintType
}

// protoText writes a well-formed scalar as avroValue.text does. An enum is its
// number, since its names may change.
func protoText(kind protoreflect.Kind, encoded []byte) []byte {
	var bits uint64
	switch wireTypeOf(kind) {
	case protowire.BytesType:
		return encoded
	case protowire.Fixed32Type:
		narrow, _ := protowire.ConsumeFixed32(encoded)
		bits = uint64(narrow)
	case protowire.Fixed64Type:
		bits, _ = protowire.ConsumeFixed64(encoded)
	default:
		bits, _ = protowire.ConsumeVarint(encoded)
	}
	switch kind {
	case protoreflect.BoolKind:
		return strconv.AppendBool(nil, bits != 0)
	case protoreflect.FloatKind:
		return floatText(float64(math.Float32frombits(uint32(bits))), 32)
	case protoreflect.DoubleKind:
		return floatText(math.Float64frombits(bits), 64)
	case protoreflect.Int32Kind, protoreflect.Sfixed32Kind, protoreflect.EnumKind:
		return strconv.AppendInt(nil, int64(int32(bits)), 10)
	case protoreflect.Int64Kind, protoreflect.Sfixed64Kind:
		return strconv.AppendInt(nil, int64(bits), 10)
	case protoreflect.Sint32Kind, protoreflect.Sint64Kind:
		return strconv.AppendInt(nil, protowire.DecodeZigZag(bits), 10)
	}
	return strconv.AppendUint(nil, bits, 10)
}
