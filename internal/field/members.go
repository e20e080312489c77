package field

// eachMember consumes the object at the scanner, and calls visit, which must consume the
// member's value.
func (s *scanner) eachMember(visit func(name []byte) error) error {
	s.at++
	for more := s.peek() != '}'; more; more = s.accept(',') {
		name, ok := s.name()
		if !ok {
			return errNotJSON
		}
		if err := visit(name); err != nil {
			return err
		}
	}
	return s.close('}')
}

// visitMembers checks that a text is one JSON object, and gives visit the name
// and the text of each member. It reports whether the text had a NaN or an Infinity.
func visitMembers(text []byte, visit func(name, value []byte) error) (nonFinite bool, err error) {
	s := scanner{text: text}
	if s.peek() != '{' {
		return false, errNotObject
	}
	err = s.eachMember(func(name []byte) error {
		s.peek()
		start := s.at
		if err := s.value(1, false); err != nil {
			return err
		}
		return visit(name, text[start:s.at])
	})
	if err != nil {
		return false, err
	}
	return s.nonFinite, s.end()
}

// pickMembers is visitMembers that sets found[i] to the text of the member
// names[i]. All of found must be nil beforehand.
func pickMembers(text []byte, names []string, found [][]byte) (nonFinite bool, err error) {
	return visitMembers(text, func(name, value []byte) error {
		for i := range names {
			if string(name) == names[i] {
				return setOnce(&found[i], value)
			}
		}
		return nil
	})
}

func setOnce(member *[]byte, value []byte) error {
	if *member != nil {
		return errRepeated
	}
	*member = value
	return nil
}

// connectPayload returns what is inside Kafka Connect's envelope, an object of
// just a schema and a payload. Any other text comes back as it is.
func connectPayload(text []byte) []byte {
	var payload []byte
	members := 0
	_, err := visitMembers(text, func(name, value []byte) error {
		switch members++; string(name) {
		case "payload":
			payload = value
		case "schema":
		default:
			return errNotObject
		}
		return nil
	})
	if err != nil || members != 2 || payload == nil {
		return text
	}
	return payload
}
