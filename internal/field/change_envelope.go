package field

import "slices"

var (
	// jsonNames are the members of a change event, and of Connect's envelope.
	jsonNames     = slices.Concat(envelopeNames, []string{"source", "schema", "payload"})
	envelopeWants = wantEnvelope()
)

func wantEnvelope() (wants []avroWant) {
	for slot, name := range envelopeNames {
		wants = append(wants, avroWant{path{{name, -1}}, slot})
	}
	for i, name := range sourceNames {
		wants = append(wants, avroWant{path{{"source", -1}, {name, -1}}, sourceName + i})
	}
	return wants
}

// readEnvelopeJSON reads a whole change event, as the connector makes it.
func (c *change) readEnvelopeJSON(text []byte, mayBeWrapped bool) (null, nonFinite bool, err error) {
	const source, schema, payload = changeOp + 1, changeOp + 2, changeOp + 3
	var found [payload + 1][]byte
	if string(text) == "null" {
		return true, false, nil
	}
	if nonFinite, err = pickMembers(text, jsonNames, found[:]); err != nil {
		return false, false, err
	}
	if mayBeWrapped && found[schema] != nil && found[payload] != nil {
		// A flattened row may have columns of these names, and is no tombstone.
		if null, _, err = c.readEnvelopeJSON(found[payload], false); null && len(connectPayload(text)) == len(text) {
			return false, false, errNotChange
		}
		return null, nonFinite, err
	}
	if _, err := pickMembers(found[source], sourceNames, c.field[sourceName:]); err != nil {
		return false, false, errNotChange
	}
	c.field[changeOp] = found[changeOp]
	for i := changeOp; i < changeFields; i++ {
		if c.field[i] != nil {
			c.field[i], _ = jsonText(c.field[i]) // What is not a scalar counts as absent.
		}
	}
	if !c.has(changeOp) {
		return false, false, errNotChange
	}
	return false, nonFinite, c.readImages(found[:changeOp])
}

// readImages takes the JSON of before, after and updateDescription.
func (c *change) readImages(texts [][]byte) error {
	for image, text := range texts {
		if text == nil || text[0] == 'n' {
			continue
		}
		form, err := canonicalJSON(text, nil)
		if err != nil {
			return err
		}
		c.field[image] = form.bytes
	}
	return nil
}

func (c *change) readEnvelopeAvro(plan *avroPlan, body []byte) error {
	var found [changeFields]avroValue
	if err := plan.read(body, found[:]); err != nil {
		return err
	}
	for image := range changeOp {
		c.field[image] = found[image].encoded
	}
	for i := changeOp; i < changeFields; i++ {
		c.field[i], _ = found[i].text() // What is not a scalar counts as absent.
	}
	hasSource := slices.ContainsFunc(found[sourceName:], func(v avroValue) bool { return v.avroType != nil })
	if !c.has(changeOp) || !hasSource {
		return errNotChange
	}
	return nil
}
