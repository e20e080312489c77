package field

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
)

type avroKind uint8

// The values are part of a fingerprint, so new ones go last.
const (
	avroNull avroKind = iota
	avroBoolean
	avroLong
	avroFloat
	avroDouble
	avroBytes
	avroFixed
	avroEnum
	avroRecord
	avroUnion
	avroArray
	avroMap
)

// avroType is as much of a schema as says how values are laid out. It is
// parsed here because libraries also validate defaults and names, and so
// refuse schemas that registries hold and Connect writes.
type avroType struct {
	kind avroKind
	// name tells apart types that are laid out alike. It is no part of a fingerprint.
	name string
	// size is the encoded size if all values have the same one, or else variable.
	size int
	// children are a record's fields, a union's branches, or the one type of
	// an array's items or a map's values.
	children []*avroType
	// names has each field's name and then its aliases, or each symbol.
	names [][]string
}

const variable = -1

var avroPrimitives = map[string]*avroType{
	"null": {kind: avroNull}, "boolean": {kind: avroBoolean, size: 1},
	"int": {kind: avroLong, size: variable}, "long": {kind: avroLong, size: variable},
	"float": {kind: avroFloat, size: 4}, "double": {kind: avroDouble, size: 8},
	"bytes": {kind: avroBytes, size: variable, name: "bytes"}, "string": {kind: avroBytes, size: variable},
}

// parseAvro reads schemas that may name the types of earlier ones, and returns
// the last.
func parseAvro(texts []string) (last *avroType, err error) {
	types := avroNames{}
	for _, text := range texts {
		var tree any
		if err := json.Unmarshal([]byte(strings.TrimPrefix(text, "\uFEFF")), &tree); err != nil {
			return nil, fmt.Errorf("an Avro schema must be JSON: %w", err)
		}
		if last, err = types.parse(tree, ""); err != nil {
			return nil, err
		}
	}
	return last, nil
}

// avroNames holds the named types by their full names.
type avroNames map[string]*avroType

func (n avroNames) parse(node any, namespace string) (*avroType, error) {
	switch node := node.(type) {
	case string:
		for _, known := range []*avroType{avroPrimitives[node], n[fullName(node, namespace)], n[node]} {
			if known != nil {
				return known, nil
			}
		}
		return nil, fmt.Errorf("the type %q is not defined", node)
	case []any:
		return n.container(avroUnion, namespace, node...)
	case map[string]any:
		switch node["type"] {
		case "array":
			return n.container(avroArray, namespace, node["items"])
		case "map":
			return n.container(avroMap, namespace, node["values"])
		case "record", "error", "enum", "fixed":
			return n.define(node, namespace)
		}
		t, err := n.parse(node["type"], namespace)
		if logical, ok := node["logicalType"].(string); ok && err == nil && t.kind <= avroBytes {
			scale, _ := node["scale"].(float64)
			t = &avroType{kind: t.kind, size: t.size, name: fmt.Sprint(logical, " ", scale)}
		}
		return t, err
	}
	return nil, errors.New("a type is missing")
}

func (n avroNames) container(kind avroKind, namespace string, nodes ...any) (*avroType, error) {
	t := &avroType{kind: kind, size: variable}
	for _, node := range nodes {
		child, err := n.parse(node, namespace)
		if err != nil {
			return nil, err
		}
		if kind == avroUnion && child.kind == avroUnion {
			return nil, errors.New("a union holds a union")
		}
		t.children = append(t.children, child)
	}
	return t, nil
}

func (n avroNames) define(node map[string]any, namespace string) (*avroType, error) {
	if own, ok := node["namespace"].(string); ok {
		namespace = own
	}
	name, _ := node["name"].(string)
	name = fullName(name, namespace)
	t := &avroType{size: variable, name: name}
	n[name] = t
	switch node["type"] {
	case "enum":
		t.kind = avroEnum
		for _, symbol := range stringsOf(node["symbols"]) {
			t.names = append(t.names, []string{symbol})
		}
	case "fixed":
		size, ok := node["size"].(float64)
		if !ok || size < 0 {
			return nil, fmt.Errorf("the fixed type %q has no size", name)
		}
		t.kind, t.size = avroFixed, int(min(size, maxPayloadBytes+1))
	default:
		t.kind = avroRecord
		fields, _ := node["fields"].([]any)
		return t, n.addFields(t, fields, name[:max(strings.LastIndexByte(name, '.'), 0)])
	}
	return t, nil
}

func (n avroNames) addFields(record *avroType, fields []any, namespace string) error {
	size := 0
	for _, node := range fields {
		field, _ := node.(map[string]any)
		name, _ := field["name"].(string)
		child, err := n.parse(field["type"], namespace)
		if err != nil {
			return fmt.Errorf("field %q: %w", name, err)
		}
		record.children = append(record.children, child)
		record.names = append(record.names, append([]string{name}, stringsOf(field["aliases"])...))
		if size == variable || child.size == variable {
			size = variable
		} else {
			size = min(size+child.size, maxPayloadBytes+1)
		}
	}
	record.size = size
	return nil
}

func fullName(name, namespace string) string {
	if namespace == "" || strings.Contains(name, ".") {
		return name
	}
	return namespace + "." + name
}

func stringsOf(node any) (texts []string) {
	list, _ := node.([]any)
	for _, item := range list {
		text, _ := item.(string)
		texts = append(texts, text)
	}
	return texts
}

// describe writes the layout, with a number for a type that it has met before.
func (t *avroType) describe(w io.Writer, met map[*avroType]int) {
	if number, again := met[t]; again {
		fmt.Fprintf(w, "#%d", number)
		return
	}
	if t.kind > avroBytes {
		met[t] = len(met)
	}
	fmt.Fprintf(w, "(%d %d %+q", t.kind, t.size, t.names)
	for _, child := range t.children {
		child.describe(w, met)
	}
	fmt.Fprint(w, ")")
}
