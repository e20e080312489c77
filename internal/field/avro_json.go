package field

import (
	"encoding/binary"
	"math"
	"strconv"
)

// avroWriter writes an Avro value as JSON. Bytes become a string of the same bytes, an enum
// its symbol, and a union the value of its branch. A record that is one of several
// branches gets its name in the member "@type".
type avroWriter struct {
	avroReader
	out []byte
	// nameBranches writes every such branch with its type, so that no two give one text.
	nameBranches bool
}

// avroDocument is the plan that finds a whole payload as JSON.
type avroDocument struct{ *avroPlan }

func avroDocumentPlan(root *avroType, _ path) (plan, error) {
	return avroDocument{&avroPlan{avroType: root}}, nil
}

func (d avroDocument) find(body []byte) ([]byte, error) {
	w := avroWriter{avroReader: avroReader{body: body}, out: make([]byte, 0, 256+2*len(body))}
	w.write(d.avroType, 0)
	switch {
	case w.fault != "":
		return nil, w.fault
	case w.at < len(body):
		return nil, errNotAvro
	}
	return w.out, nil
}

func (w *avroWriter) write(t *avroType, depth int) {
	switch {
	case len(w.out) > maxWrittenBytes:
		w.fail(errExpands)
	case t.kind < avroRecord:
		start := w.at
		if w.value(t, nil, nil, depth); w.fault == "" {
			w.out = avroValue{t, w.body[start:w.at]}.appendJSON(w.out)
		}
	case depth >= maxDepth:
		w.fail(errTooDeep)
	case t.kind == avroUnion:
		w.union(t, depth)
	case t.kind == avroRecord:
		w.out = append(w.out, '{')
		w.fields(t, depth)
	default:
		w.items(t, depth)
	}
}

func (w *avroWriter) union(t *avroType, depth int) {
	chosen, ok := w.choice(len(t.children))
	if !ok {
		return
	}
	if len(t.children) == 1 || len(t.children) == 2 && t.children[1-chosen].kind == avroNull {
		w.write(t.children[chosen], depth)
	} else {
		w.branch(t.children[chosen], depth)
	}
}

// branch writes a value in whose place there could have been one of another type.
func (w *avroWriter) branch(t *avroType, depth int) {
	switch {
	case t.kind == avroRecord:
		w.out = append(appendJSONString(append(w.out, `{"@type":`...), t.name), ',')
		w.fields(t, depth)
	case w.nameBranches && t.kind != avroNull:
		w.out = append(strconv.AppendInt(append(w.out, '['), int64(t.kind), 10), ',')
		w.out = append(appendJSONString(w.out, t.name), ',')
		w.write(t, depth)
		w.out = append(w.out, ']')
	default:
		w.write(t, depth)
	}
}

// fields writes the rest of an object that is open.
func (w *avroWriter) fields(t *avroType, depth int) {
	for i := 0; i < len(t.children) && w.fault == ""; i++ {
		w.out = append(appendJSONString(w.out, t.names[i][0]), ':')
		w.write(t.children[i], depth+1)
		w.out = append(w.out, ',')
	}
	w.out = closeJSON(w.out, '}')
}

// items writes an array or a map.
func (w *avroWriter) items(t *avroType, depth int) {
	brackets := "[]"
	if t.kind == avroMap {
		brackets = "{}"
	}
	w.out = append(w.out, brackets[0])
	for count := w.long(); count != 0; count = w.long() {
		if count < 0 { // The block's size in bytes follows.
			count = -count
			w.long()
		}
		for ; count != 0 && w.fault == ""; count-- {
			if t.kind == avroMap {
				w.write(avroPrimitives["string"], depth)
				w.out = append(w.out, ':')
			}
			w.write(t.children[0], depth+1)
			w.out = append(w.out, ',')
		}
	}
	w.out = closeJSON(w.out, brackets[1])
}

// appendJSON writes a well-formed scalar.
func (v avroValue) appendJSON(dst []byte) []byte {
	switch v.kind {
	case avroNull:
		return append(dst, "null"...)
	case avroFloat:
		return appendJSONFloat(dst, float64(math.Float32frombits(binary.LittleEndian.Uint32(v.encoded))), 32)
	case avroDouble:
		return appendJSONFloat(dst, math.Float64frombits(binary.LittleEndian.Uint64(v.encoded)), 64)
	}
	text, _ := v.text() // It fails only for a null or a container.
	if v.kind == avroBoolean || v.kind == avroLong {
		return append(dst, text...)
	}
	return appendJSONString(dst, text)
}
