package field

import (
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
)

const errMapKey Unusable = "a path cannot lead into a map whose keys are not strings: write it as a cel: field"

func (t protoTypes) plan(message string, target path) (steps protoPlan, err error) {
	for len(target) > 0 {
		fields := t[message].GetField()
		at := slices.IndexFunc(fields, func(f *protoField) bool { return f.GetName() == target[0].name })
		if at < 0 {
			return nil, errNotInSchema
		}
		field := fields[at]
		next := protoStep{number: protowire.Number(field.GetNumber()), index: -1, siblings: siblingsOf(field, fields)}
		if next.kind, message, err = t.typeOf(field, message); err != nil {
			return nil, err
		}
		if target = target[1:]; field.GetLabel() == descriptorpb.FieldDescriptorProto_LABEL_REPEATED {
			if len(target) == 0 {
				return nil, errContainer
			}
			if target, err = next.pick(t[message], target); err != nil {
				return nil, err
			}
		}
		steps = append(steps, next)
	}
	if kind := steps[len(steps)-1].kind; kind == protoreflect.MessageKind || kind == protoreflect.GroupKind {
		return nil, errContainer
	}
	return steps, nil
}

// typeOf returns a field's kind, and the full name of its type if it has one.
func (t protoTypes) typeOf(field *protoField, scope string) (protoreflect.Kind, string, error) {
	if field.GetTypeName() == "" || field.GetType() == descriptorpb.FieldDescriptorProto_TYPE_GROUP {
		return protoreflect.Kind(field.GetType()), "", nil
	}
	name, err := t.resolve(field.GetTypeName(), scope)
	if t[name] == nil {
		return protoreflect.EnumKind, name, err
	}
	return protoreflect.MessageKind, name, nil
}

// pick takes the next step as the index of a list or the key of a map, and
// returns the path that is left.
func (s *protoStep) pick(item *protoMessage, target path) (path, error) {
	switch next := target[0]; {
	case !isMapEntry(item) && next.index >= 0:
		s.index = next.index
		return target[1:], nil
	case isMapEntry(item) && next.index < 0 && item.Field[0].GetType() == descriptorpb.FieldDescriptorProto_TYPE_STRING:
		s.keyed, s.key = true, next.name
		return append(path{{"value", -1}}, target[1:]...), nil
	case isMapEntry(item) && item.Field[0].GetType() != descriptorpb.FieldDescriptorProto_TYPE_STRING:
		return nil, errMapKey
	}
	return nil, errNotInSchema
}

func siblingsOf(field *protoField, fields []*protoField) (siblings []protowire.Number) {
	for _, other := range fields {
		if other != field && field.OneofIndex != nil && other.OneofIndex != nil && *other.OneofIndex == *field.OneofIndex {
			siblings = append(siblings, protowire.Number(other.GetNumber()))
		}
	}
	return siblings
}
