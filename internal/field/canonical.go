package field

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"slices"
)

// maxPlainObjectBytes is the size above which an object is replaced by its
// hash, so that sorting does not copy it again at every level above.
const maxPlainObjectBytes = 4096

// canonicalJSON gives the same bytes for two texts that differ only in
// spacing, escapes, the order of members and the members that are ignored.
// Their digests are stored, so the form must not change between releases.
func canonicalJSON(text []byte, except ignored) (taken, error) {
	c := canonical{scanner: scanner{text: text}, out: make([]byte, 0, len(text)), members: make([]member, 0, 16)}
	if err := c.write(except, 0); err != nil {
		return taken{}, err
	}
	return taken{c.out, c.nonFinite}, c.end()
}

type canonical struct {
	scanner
	out, sorted []byte
	// members is a stack of the members of the objects that are still open.
	members []member
}

// member locates `"name":value,` in the output.
type member struct{ start, colon, end int32 }

func (c *canonical) write(except ignored, depth int) error {
	first := c.peek()
	start := c.at
	switch {
	case first != '{' && first != '[':
		if !c.scalar(first) {
			return errNotJSON
		}
		if first == '"' {
			c.writeString(unquote(c.text[start:c.at]))
		} else {
			c.out = append(c.out, c.text[start:c.at]...)
		}
		return nil
	case depth == maxDepth:
		return errTooDeep
	case first == '{':
		return c.writeObject(except, depth)
	}
	return c.writeArray(except, depth)
}

func (c *canonical) writeString(text []byte) {
	c.out = append(c.out, '"')
	for _, b := range text {
		if b == '"' || b == '\\' {
			c.out = append(c.out, '\\')
		}
		c.out = append(c.out, b)
	}
	c.out = append(c.out, '"')
}

func (c *canonical) writeArray(except ignored, depth int) error {
	c.at++
	c.out = append(c.out, '[')
	for more := c.peek() != ']'; more; {
		if err := c.write(except, depth+1); err != nil {
			return err
		}
		if more = c.accept(','); more {
			c.out = append(c.out, ',')
		}
	}
	c.out = append(c.out, ']')
	return c.close(']')
}

func (c *canonical) writeObject(except ignored, depth int) error {
	start, first := len(c.out), len(c.members)
	err := c.eachMember(func(name []byte) error {
		inner, listed := except[string(name)]
		if listed && inner == nil {
			return c.value(depth+1, false)
		}
		m := member{start: int32(len(c.out))}
		c.writeString(name)
		m.colon, c.out = int32(len(c.out)), append(c.out, ':')
		err := c.write(inner, depth+1)
		m.end = int32(len(c.out))
		c.members = append(c.members, m)
		return err
	})
	if err != nil {
		return err
	}
	members := c.members[first:]
	c.members = c.members[:first]
	return c.rewriteSorted(start, members)
}

// rewriteSorted replaces the output from start on with the finished object.
func (c *canonical) rewriteSorted(start int, members []member) error {
	out := c.out
	byName := func(a, b member) int { return bytes.Compare(out[a.start:a.colon], out[b.start:b.colon]) }
	slices.SortFunc(members, byName)
	c.sorted = append(slices.Grow(c.sorted[:0], len(out)-start+len(members)+2), '{')
	for i, m := range members {
		if i > 0 {
			if byName(members[i-1], m) == 0 {
				return errRepeated
			}
			c.sorted = append(c.sorted, ',')
		}
		c.sorted = append(c.sorted, out[m.start:m.end]...)
	}
	if c.sorted = append(c.sorted, '}'); len(c.sorted) <= maxPlainObjectBytes {
		c.out = append(out[:start], c.sorted...)
		return nil
	}
	sum := sha256.Sum256(c.sorted)
	c.out = hex.AppendEncode(append(out[:start], '#'), sum[:])
	return nil
}
