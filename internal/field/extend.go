package field

import (
	"bytes"
	"fmt"
	"slices"

	"example.com/kafka-dedup/stream"
)

// extended is a rule with more fields appended to its id.
type extended struct {
	base Identifier
	more Rule
}

// Extend returns a rule whose id is that of base and then the FIELDs.
func (p *Parser) Extend(base Identifier, texts []string) (Identifier, error) {
	more, err := p.Rule(texts)
	if err != nil {
		return nil, err
	}
	switch base := base.(type) {
	case Rule:
		return slices.Concat(base, more), nil
	case extended:
		return extended{base.base, slices.Concat(base.more, more)}, nil
	}
	return extended{base, more}, nil
}

func (e extended) String() string { return e.base.String() + " " + e.more.String() }

// Identify leaves a tombstone's id alone, since it has no value to take fields from.
func (e extended) Identify(record *stream.Record, id *ID) error {
	err := e.base.Identify(record, id)
	if err == nil && id.Role != Tombstone {
		err = e.more.extend(record, id)
	}
	id.Widened, id.Former = false, id.Former[:0] // The first release had no rule of this name.
	return err
}

func (e extended) Typed(parts []string) ([]byte, error) {
	own := max(0, len(parts)-len(e.more))
	id, err := e.base.Typed(parts[:own])
	if err != nil {
		return nil, fmt.Errorf("%w; then comes a value for each added field (%v)", err, e.more)
	}
	if _, isDebezium := e.base.(*debezium); isDebezium && bytes.Equal(id, appendTombstone(nil, []byte(parts[0]))) {
		return id, nil
	}
	more, err := e.more.Typed(parts[own:])
	return append(id, more...), err
}
