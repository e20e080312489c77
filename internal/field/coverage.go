package field

import "strings"

// Coverage says which parts of a record an id is made of.
type Coverage struct {
	// Value says that the id takes in the whole value.
	Value bool
	// Position says that it has a part which is neither that nor from the key, and
	// so may tell one change of a key from another with the same value.
	Position bool
	// Place is the rule of those other parts, if it takes in the value too; or nil.
	Place Rule
	// Avro says that it reads the value as Avro.
	Avro bool
}

// CoverageOf returns what an id rule covers. Of one that is not made of fields,
// it assumes a position and no more.
func CoverageOf(ids Identifier) (c Coverage) {
	rule, isFields := ids.(Rule)
	c.Position = !isFields
	for _, field := range rule {
		kind, _, hasPath := strings.Cut(field.name, ":")
		c.Avro = c.Avro || kind == "avro"
		switch {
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
