package field

import (
	"errors"

	"google.golang.org/protobuf/encoding/protowire"
)

// avroCompared finds a value to compare, of any type.
type avroCompared struct{ *avroPlan }

func avroComparedPlan(root *avroType, target path) (plan, error) {
	if p := planAvro(root, []avroWant{{rest: target}}, 0); p != nil {
		return avroCompared{p}, nil
	}
	return nil, errNotInSchema
}

func (p avroCompared) find(body []byte) ([]byte, error) {
	var found [1]avroValue
	if err := p.read(body, found[:]); err != nil {
		return nil, err
	}
	value := found[0]
	if value.avroType == nil {
		return []byte{comparedAbsent}, nil
	}
	w := avroWriter{avroReader: avroReader{body: value.encoded}, nameBranches: true}
	if w.branch(value.avroType, 0); w.fault != "" {
		return nil, w.fault
	}
	return appendComparedAt(nil, w.out, nil)
}

// protoScalar finds a scalar to compare, and reads only the messages on its path.
type protoScalar struct{ protoPlan }

// protoContainer finds a message, a list or a map to compare.
type protoContainer struct {
	*protoLayout
	target path
}

func protoComparedPlan(types protoTypes, message string, target path) (plan, error) {
	steps, err := types.plan(message, target)
	if errors.Is(err, errContainer) {
		return protoContainer{types.layout(message, map[string]*protoLayout{}), target}, nil
	}
	return protoScalar{steps}, err
}

func (p protoScalar) find(body []byte) (_ []byte, err error) {
	steps := p.protoPlan
	for i := range steps {
		if body, err = steps[i].take(body); err != nil {
			return nil, err
		}
		if body == nil {
			// The depth tells a wrapper that holds its default from one that is not set.
			return append([]byte{comparedAbsent}, make([]byte, i)...), nil
		}
	}
	kind := steps[len(steps)-1].kind
	if wireTypeOf(kind) == protowire.BytesType {
		return append([]byte{comparedString}, body...), nil
	}
	return protoText(kind, body), nil
}

func (p protoContainer) find(body []byte) ([]byte, error) {
	text, err := p.protoLayout.find(body)
	if err != nil {
		return nil, err
	}
	return appendComparedAt(nil, text, p.target)
}
