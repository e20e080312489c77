package field

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
)

// envelopeMembers are those of Debezium's envelope, of which each release and connector writes only some.
var envelopeMembers = []string{"before", "source", "transaction", "op", "ts_ms", "ts_us", "ts_ns"}

// IgnoredPaths finds out which paths of a content-except field occur in no value.
type IgnoredPaths struct {
	unseen, seen []path
	// example is the first value that was JSON.
	example []byte
}

// IgnoredPaths returns nil for a field that ignores none.
func (f Field) IgnoredPaths() *IgnoredPaths {
	list, ignores := strings.CutPrefix(f.name, "content-except:")
	if !ignores {
		return nil
	}
	p := new(IgnoredPaths)
	for _, quoted := range splitPaths(list) {
		text, _ := strconv.Unquote(quoted) // contentField has quoted it.
		if target, err := parsePath(text); err == nil {
			p.unseen = append(p.unseen, target)
		}
	}
	return p
}

// Note looks for the paths in one more value.
func (p *IgnoredPaths) Note(value []byte) {
	if len(p.unseen) == 0 || checkSize(value) != nil {
		return
	}
	text := unwrap(value)
	whole, err := canonicalJSON(text, nil)
	if err != nil {
		return
	}
	if p.example == nil {
		p.example = bytes.Clone(bytes.TrimSpace(text))
	}
	if !leavesOut(text, whole.bytes, p.unseen...) {
		return
	}
	p.unseen = slices.DeleteFunc(p.unseen, func(target path) bool {
		found := leavesOut(text, whole.bytes, target)
		if found {
			p.seen = append(p.seen, target)
		}
		return found
	})
}

// leavesOut reports whether ignoring the paths changes a text, whose canonical form is whole.
func leavesOut(text, whole []byte, targets ...path) bool {
	except := ignored{}
	for _, target := range targets {
		except.add(target)
	}
	rest, err := canonicalJSON(text, except)
	return err == nil && !bytes.Equal(rest.bytes, whole)
}

// Missing returns the paths that no value had. It excuses a member of Debezium's envelope if another was found beside it.
func (p *IgnoredPaths) Missing() (texts []string) {
	isMember := func(target path) bool { return slices.Contains(envelopeMembers, target[len(target)-1].name) }
	for _, target := range p.unseen {
		excused := isMember(target) && slices.ContainsFunc(p.seen, func(other path) bool {
			return isMember(other) && slices.Equal(other[:len(other)-1], target[:len(target)-1])
		})
		if p.example != nil && !excused {
			texts = append(texts, showPath(target))
		}
	}
	return texts
}

// LacksPayload reports whether a missing path would be found with "payload." before it.
func (p *IgnoredPaths) LacksPayload() bool {
	whole, _ := canonicalJSON(p.example, nil) // Note has checked it.
	return slices.ContainsFunc(p.unseen, func(target path) bool {
		return leavesOut(p.example, whole.bytes, append(path{{"payload", -1}}, target...))
	})
}

// Fields is Explanation.Fields for one of the values.
func (p *IgnoredPaths) Fields() (fields []string) {
	for _, l := range (way{kind: "json", expression: "value"}).appendLeaves(nil, p.example, 0) {
		fields = append(fields, l.field)
	}
	return fields
}
