package field

import "strings"

// Coverage says which parts of a record an id is made of.
type Coverage struct {
	// Value says that the id includes the whole value.
	Value bool
	// Position says that the id has a part that is neither the whole value nor from the key.
	// Such a part can tell apart two changes with the same key and value.
	Position bool
	// Place is the rule of those parts. It is nil unless Value is true.
	Place Rule
	// Avro says that it reads the value as Avro.
	Avro bool
}

// CoverageOf returns what an id rule covers. For a preset, it reports only Position.
func CoverageOf(ids Identifier) (c Coverage) {
	rule, isFields := ids.(Rule)
	c.Position = !isFields
	for _, field := range rule {
		kind, _, hasPath := strings.Cut(field.name, ":")
		c.Avro = c.Avro || kind == "avro" || kind == "cel" && field.registry
		switch {
		case field.reads != nil && (field.reads.wholeValue || !field.reads.value && !field.reads.headers):
			// What an expression keeps of the whole value is unknown, so it counts as neither.
		case kind == "value" || kind == "content" || kind == "content-except" || kind == "avro" && !hasPath:
			c.Value = true
		case kind != "key" && !strings.HasPrefix(kind, "key-"):
			c.Position, c.Place = true, append(c.Place, field)
		}
	}
	if !c.Value {
		c.Place = nil
	}
	return c
}
