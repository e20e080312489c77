package field

import (
	"io"
	"os"
	"slices"

	"example.com/kafka-dedup/internal/field/registry"
)

// avroPlan says which parts to take from a value of one type.
type avroPlan struct {
	*avroType
	// slot is the value's index among the results, or negative if it is not wanted.
	slot int
	// inner has a plan or nil for each child of the type.
	inner []*avroPlan
	// pick selects an array's item or a map's value.
	pick step
}

// avroWant is a path that is still to be followed, and its slot.
type avroWant struct {
	rest path
	slot int
}

// planAvro returns nil if the type holds nothing that is wanted. Wants that
// lead into one array or map must agree on the item.
func planAvro(t *avroType, wants []avroWant, depth int) *avroPlan {
	if len(wants) == 0 || depth > maxDepth {
		return nil
	}
	p := &avroPlan{avroType: t, slot: -1, inner: make([]*avroPlan, len(t.children))}
	if len(wants[0].rest) == 0 && t.kind != avroUnion {
		p.slot = wants[0].slot
		return p
	}
	for i, child := range t.children {
		p.inner[i] = planAvro(child, p.follow(wants, i), depth+1)
	}
	if !slices.ContainsFunc(p.inner, func(inner *avroPlan) bool { return inner != nil }) {
		return nil
	}
	return p
}

// follow returns what is left of the wants that lead to a child.
func (p *avroPlan) follow(wants []avroWant, child int) (inner []avroWant) {
	if p.kind == avroUnion {
		return wants
	}
	for _, want := range wants {
		next := want.rest[0]
		if byName := next.index < 0; p.kind == avroArray && !byName || p.kind == avroMap && byName ||
			p.kind == avroRecord && byName && p.fieldNamed(next.name) == child {
			p.pick, inner = next, append(inner, avroWant{want.rest[1:], want.slot})
		}
	}
	return inner
}

// fieldNamed falls back on aliases, so that an id stays the same when its field is renamed.
func (t *avroType) fieldNamed(name string) int {
	if i := slices.IndexFunc(t.names, func(names []string) bool { return names[0] == name }); i >= 0 {
		return i
	}
	return slices.IndexFunc(t.names, func(names []string) bool { return slices.Contains(names, name) })
}

// avroFormat parses schemas, and leaves the plan to build.
func avroFormat(build func(root *avroType, target path) (plan, error)) format {
	compile := func(texts []string, _ []int, target path) (plan, error) {
		root, err := parseAvro(texts)
		if err != nil {
			return nil, err
		}
		return build(root, target)
	}
	return format{schemaType: registry.Avro, compile: compile, compileFile: func(file string, target path) (plan, error) {
		text, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		return compile([]string{string(text)}, nil, target)
	}}
}

func avroIDPlan(root *avroType, target path) (plan, error) {
	if p := planAvro(root, []avroWant{{rest: target}}, 0); p != nil {
		return p, nil
	}
	return nil, errNotInSchema
}

func (p *avroPlan) find(body []byte) ([]byte, error) {
	var found [1]avroValue
	if err := p.read(body, found[:]); err != nil {
		return nil, err
	}
	return found[0].text()
}

func (p *avroPlan) writeLayout(w io.Writer) { p.describe(w, map[*avroType]int{}) }
