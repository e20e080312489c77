package field

import "bytes"

const (
	errNotJSON   Unusable = "the payload is not valid JSON"
	errNotObject Unusable = "the payload is not a JSON object"
	errRepeated  Unusable = "a field of the id appears twice in one object"
	errNonFinite Unusable = "the id's field is NaN or infinite"
)

// findJSON returns the text of the string, number or boolean at a path. A
// number keeps its spelling, so none is rounded: 7 and "7" are one id, and
// 7.0 is another.
//
// The scanner is our own because an id needs what no library gives together:
// the whole payload checked in one pass with no allocation, a repeated field
// noticed, and broken Unicode kept distinct instead of replaced.
func findJSON(payload []byte, target path) (taken, error) {
	if err := checkSize(payload); err != nil {
		return taken{}, err
	}
	s := scanner{text: unwrap(payload), target: target}
	if err := s.value(0, true); err != nil {
		return taken{}, err
	}
	if err := s.end(); err != nil {
		return taken{}, err
	}
	text, err := jsonText(s.found)
	return taken{text, s.nonFinite}, err
}

// jsonText returns the id that a well-formed value stands for.
func jsonText(value []byte) ([]byte, error) {
	if value == nil {
		return nil, ErrAbsent
	}
	switch value[0] {
	case 'n':
		return nil, ErrAbsent
	case '{', '[':
		return nil, errContainer
	case '"':
		return unquote(value), nil
	}
	// Python writes NaN for a missing value, so different events would share it.
	if last := value[len(value)-1]; last == 'N' || last == 'y' {
		return nil, errNonFinite
	}
	return value, nil
}

// unwrap removes what may precede JSON: Schema Registry's framing (a zero,
// which starts no JSON text, and a four-byte schema id) and a byte order mark.
func unwrap(payload []byte) []byte {
	if isFramed(payload) {
		payload = payload[idFrameBytes:]
	}
	return bytes.TrimPrefix(payload, []byte("\uFEFF"))
}

func isFramed(payload []byte) bool { return len(payload) >= idFrameBytes && payload[0] == 0 }

type scanner struct {
	text   []byte
	at     int
	target path
	found  []byte
	// escaped says that the last string had an escape.
	escaped bool
	// nonFinite says that the text had a NaN or an Infinity.
	nonFinite bool
}

// peek skips white space and returns the next byte, or 0 at the end.
func (s *scanner) peek() byte {
	for text := s.text; s.at < len(text); s.at++ {
		if c := text[s.at]; c > ' ' || c != ' ' && c != '\n' && c != '\r' && c != '\t' {
			return c
		}
	}
	return 0
}

// accept consumes the next byte after white space if it is c.
func (s *scanner) accept(c byte) bool {
	if s.peek() != c {
		return false
	}
	s.at++
	return true
}

// value consumes one value. onPath says that the target's first depth steps
// lead to it.
func (s *scanner) value(depth int, onPath bool) error {
	first := s.peek()
	start := s.at
	var err error
	switch {
	case first != '{' && first != '[':
		if !s.scalar(first) {
			err = errNotJSON
		}
	case depth == maxDepth:
		err = errTooDeep
	case first == '{':
		err = s.object(depth, onPath && depth < len(s.target) && s.target[depth].index < 0)
	default:
		err = s.array(depth, onPath && depth < len(s.target))
	}
	if err == nil && onPath && depth == len(s.target) {
		s.found = s.text[start:s.at]
	}
	return err
}

func (s *scanner) object(depth int, search bool) error {
	s.at++
	if s.accept('}') {
		return nil
	}
	for seen := false; ; {
		name, ok := s.name()
		if !ok {
			return errNotJSON
		}
		match := search && string(name) == s.target[depth].name
		if match && seen {
			return errRepeated
		}
		seen = seen || match
		// Most members are strings off the path, and this saves two calls for each.
		if !match && s.peek() == '"' {
			if !s.string() {
				return errNotJSON
			}
		} else if err := s.value(depth+1, match); err != nil {
			return err
		}
		if !s.accept(',') {
			return s.close('}')
		}
	}
}

// name consumes a member's name, which it returns decoded, and the colon.
func (s *scanner) name() (name []byte, ok bool) {
	first := s.peek()
	start := s.at
	if first != '"' || !s.string() {
		return nil, false
	}
	if name = s.text[start+1 : s.at-1]; s.escaped {
		name = unquote(s.text[start:s.at])
	}
	return name, s.accept(':')
}

// end checks that nothing follows the value.
func (s *scanner) end() error {
	if s.peek(); s.at < len(s.text) {
		return errNotJSON
	}
	return nil
}

func (s *scanner) array(depth int, search bool) error {
	s.at++
	if s.accept(']') {
		return nil
	}
	for i := 0; ; i++ {
		if err := s.value(depth+1, search && i == s.target[depth].index); err != nil {
			return err
		}
		if !s.accept(',') {
			return s.close(']')
		}
	}
}

func (s *scanner) close(bracket byte) error {
	if !s.accept(bracket) {
		return errNotJSON
	}
	return nil
}
