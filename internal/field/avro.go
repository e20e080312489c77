package field

import (
	"encoding/binary"
	"math"
	"strconv"
)

const errNotAvro Unusable = "the payload is not Avro of its schema"

// avroValue is a value as it is encoded. The zero value is an absent one.
type avroValue struct {
	*avroType
	encoded []byte
}

// text writes numbers as JSON would, so that an id stays the same when its field changes
// from int to long or string.
func (v avroValue) text() ([]byte, error) {
	if v.avroType == nil || v.kind == avroNull {
		return nil, ErrAbsent
	}
	number, size := binary.Varint(v.encoded)
	switch v.kind {
	case avroBoolean:
		return strconv.AppendBool(nil, v.encoded[0] != 0), nil
	case avroLong:
		return strconv.AppendInt(nil, number, 10), nil
	case avroFloat:
		return floatText(float64(math.Float32frombits(binary.LittleEndian.Uint32(v.encoded))), 32), nil
	case avroDouble:
		return floatText(math.Float64frombits(binary.LittleEndian.Uint64(v.encoded)), 64), nil
	case avroBytes:
		return v.encoded[size:], nil
	case avroFixed:
		return v.encoded, nil
	case avroEnum:
		return []byte(v.names[number][0]), nil
	}
	return nil, errContainer
}

func floatText(number float64, bits int) []byte {
	return strconv.AppendFloat(nil, number, 'f', -1, bits)
}

// read fills in found. It checks the whole body: if a truncated record had an id, its
// complete retry would be dropped as a duplicate.
func (p *avroPlan) read(body []byte, found []avroValue) error {
	r := avroReader{body: body}
	r.value(p.avroType, p, found, 0)
	switch {
	case r.fault != "":
		return r.fault
	case r.at < len(body):
		return errNotAvro
	}
	return nil
}

// avroReader keeps its first fault, after which it reads only zeros.
type avroReader struct {
	body  []byte
	at    int
	fault Unusable
}

func (r *avroReader) fail(fault Unusable) {
	if r.at = len(r.body); r.fault == "" {
		r.fault = fault
	}
}

func (r *avroReader) long() int64 {
	number, size := binary.Varint(r.body[r.at:])
	if size <= 0 {
		r.fail(errNotAvro)
		return 0
	}
	r.at += size
	return number
}

func (r *avroReader) skip(size int64) {
	if size < 0 || size > int64(len(r.body)-r.at) {
		r.fail(errNotAvro)
		return
	}
	r.at += int(size)
}

// choice reads the number of a symbol or a branch.
func (r *avroReader) choice(count int) (int, bool) {
	number := r.long()
	if number < 0 || number >= int64(count) {
		r.fail(errNotAvro)
	}
	return int(number), r.fault == ""
}

// value consumes one value. If p is nil, it only skips it.
func (r *avroReader) value(t *avroType, p *avroPlan, found []avroValue, depth int) {
	start := r.at
	switch {
	case t.size != variable && (p == nil || p.slot >= 0):
		r.skip(int64(t.size))
	case t.kind == avroLong:
		r.long()
	case t.kind == avroBytes:
		r.skip(r.long())
	case t.kind == avroEnum:
		r.choice(len(t.names))
	case depth >= maxDepth:
		r.fail(errTooDeep)
	case t.kind == avroUnion:
		if branch, ok := r.choice(len(t.children)); ok {
			r.value(t.children[branch], p.child(branch), found, depth)
		}
	case t.kind == avroRecord:
		for i := 0; i < len(t.children) && r.fault == ""; i++ {
			r.value(t.children[i], p.child(i), found, depth+1)
		}
	default:
		r.blocks(t, p, found, depth+1)
	}
	if p != nil && p.slot >= 0 {
		found[p.slot] = avroValue{t, r.body[start:r.at]}
	}
}

func (p *avroPlan) child(i int) *avroPlan {
	if p == nil {
		return nil
	}
	return p.inner[i]
}

// clear empties the slots that the plan fills.
func (p *avroPlan) clear(found []avroValue) {
	if p == nil {
		return
	}
	if p.slot >= 0 {
		found[p.slot] = avroValue{}
	}
	for _, inner := range p.inner {
		inner.clear(found)
	}
}

// blocks consumes an array or a map.
func (r *avroReader) blocks(t *avroType, p *avroPlan, found []avroValue, depth int) {
	item, index := t.children[0], 0
	for count := r.long(); count != 0; count = r.long() {
		if count < 0 { // The block's size in bytes follows.
			count = -count
			r.long()
		}
		if t.kind == avroArray && item.size == 0 {
			continue // However many there are, they take no bytes and hold no id.
		}
		for ; count != 0 && r.fault == ""; count, index = count-1, index+1 {
			picked := p != nil && p.pick.index == index
			if t.kind == avroMap {
				size := r.long()
				start := r.at
				r.skip(size)
				picked = p != nil && p.pick.name == string(r.body[start:r.at])
			}
			var inner *avroPlan
			if picked {
				inner = p.inner[0]
				inner.clear(found) // If a map repeats a key, only its last value counts.
			}
			r.value(item, inner, found, depth)
		}
	}
}
