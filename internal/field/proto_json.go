package field

import (
	"bytes"
	"encoding/binary"
	"maps"
	"math"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// maxProtoDepth is the limit of Protobuf's own libraries. It also bounds how often merging
// copies a byte.
const (
	maxProtoDepth = 100

	errProtoTooDeep Unusable = "the payload's messages are nested more than 100 deep"
)

// find writes a whole payload as JSON. As for a path, a field that is not on the wire is
// absent and an enum is its number. A list or a map is always there. Fields that the schema
// lacks are kept in the member "@unknown", since they may be all that has changed.
func (l *protoLayout) find(body []byte) ([]byte, error) {
	return l.appendJSON(make([]byte, 0, 256+2*len(body)), body, 0)
}

func (l *protoLayout) appendJSON(dst, message []byte, depth int) ([]byte, error) {
	if depth >= maxProtoDepth {
		return nil, errProtoTooDeep
	}
	values, unknown, err := l.gather(message)
	dst = append(dst, '{')
	for i := 0; i < len(l.members) && err == nil; i++ {
		if m := &l.members[i]; m.isList || values[i] != nil {
			dst, err = m.appendAll(append(appendJSONString(dst, m.name), ':'), values[i], depth)
			dst = append(dst, ',')
		}
	}
	if len(unknown) > 0 {
		dst = appendJSONString(append(dst, `"@unknown":`...), unknown)
	}
	return closeJSON(dst, '}'), err
}

// gather sorts a message's encoded values by member.
func (l *protoLayout) gather(message []byte) (values [][][]byte, unknown []byte, err error) {
	values = make([][][]byte, len(l.members))
	for len(message) > 0 {
		number, wireType, value, size := nextProtoField(message)
		if size < 0 {
			return nil, nil, errNotProto
		}
		switch i, known := l.byNumber[number]; {
		case !known:
			unknown = append(unknown, message[:size]...)
		case !l.members[i].accepts(wireType):
			return nil, nil, errNotProto
		default:
			values[i] = append(values[i], value)
			for _, sibling := range l.members[i].siblings {
				values[l.byNumber[sibling]] = nil
			}
		}
		message = message[size:]
	}
	return values, unknown, nil
}

func (m *protoMember) accepts(wireType protowire.Type) bool {
	packed := m.isList && wireType == protowire.BytesType
	return packed || m.kind == protoOpaque || wireType == wireTypeOf(m.kind)
}

func (m *protoMember) appendAll(dst []byte, values [][]byte, depth int) (_ []byte, err error) {
	switch {
	case m.isMap:
		return m.message.appendMap(dst, values, depth)
	case !m.isList:
		return m.appendOne(dst, m.merge(values), depth)
	}
	dst = append(dst, '[')
	for _, value := range values {
		if m.kind == protoOpaque || wireTypeOf(m.kind) == protowire.BytesType {
			dst, err = m.appendOne(dst, value, depth)
			dst = append(dst, ',')
		} else {
			dst, err = m.appendPacked(dst, value)
		}
		if err != nil {
			return nil, err
		}
	}
	return closeJSON(dst, ']'), nil
}

// merge applies Protobuf's rule: several messages are merged, and the last of several scalars counts.
func (m *protoMember) merge(values [][]byte) []byte {
	switch {
	case len(values) == 0 && m.kind != protoOpaque && wireTypeOf(m.kind) != protowire.BytesType:
		return make([]byte, 8) // A zero of any width.
	case len(values) != 1 && (len(values) == 0 || m.message != nil || m.kind == protoOpaque):
		return bytes.Join(values, nil)
	}
	return values[len(values)-1]
}

func (m *protoMember) appendPacked(dst, packed []byte) (_ []byte, err error) {
	for len(packed) > 0 {
		size := protowire.ConsumeFieldValue(m.number, wireTypeOf(m.kind), packed)
		if size < 0 {
			return nil, errNotProto
		}
		if dst, err = m.appendOne(dst, packed[:size], 0); err != nil {
			return nil, err
		}
		dst, packed = append(dst, ','), packed[size:]
	}
	return dst, nil
}

func (m *protoMember) appendOne(dst, value []byte, depth int) ([]byte, error) {
	switch {
	case len(dst) > maxWrittenBytes:
		return nil, errExpands
	case m.message != nil:
		return m.message.appendJSON(dst, value, depth+1)
	case m.kind == protoOpaque || wireTypeOf(m.kind) == protowire.BytesType:
		return appendJSONString(dst, value), nil
	case m.kind == protoreflect.FloatKind:
		return appendJSONFloat(dst, float64(math.Float32frombits(binary.LittleEndian.Uint32(value))), 32), nil
	case m.kind == protoreflect.DoubleKind:
		return appendJSONFloat(dst, math.Float64frombits(binary.LittleEndian.Uint64(value)), 64), nil
	}
	return append(dst, protoText(m.kind, value)...), nil
}

// appendMap is called on the layout of a map's entry. The last entry of a key counts.
func (l *protoLayout) appendMap(dst []byte, entries [][]byte, depth int) (_ []byte, err error) {
	key, value := &l.members[0], &l.members[1]
	byKey := map[string][]byte{}
	for _, entry := range entries {
		parts, _, err := l.gather(entry)
		if err != nil {
			return nil, err
		}
		byKey[string(protoText(key.kind, key.merge(parts[0])))] = value.merge(parts[1])
	}
	dst = append(dst, '{')
	for _, name := range slices.Sorted(maps.Keys(byKey)) {
		if dst, err = value.appendOne(append(appendJSONString(dst, name), ':'), byKey[name], depth); err != nil {
			return nil, err
		}
		dst = append(dst, ',')
	}
	return closeJSON(dst, '}'), nil
}
