package field

import (
	"fmt"
	"io"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
)

// protoLayout is as much of a message's schema as it takes to write the message as JSON.
type protoLayout struct {
	members  []protoMember
	byNumber map[protowire.Number]int
}

type protoMember struct {
	name   string
	number protowire.Number
	// kind is protoOpaque for a group, and for a type whose file is not available.
	kind          protoreflect.Kind
	message       *protoLayout
	isList, isMap bool
	siblings      []protowire.Number
}

const protoOpaque = protoreflect.GroupKind

func protoDocumentPlan(types protoTypes, message string, _ path) (plan, error) {
	return types.layout(message, map[string]*protoLayout{}), nil
}

func (t protoTypes) layout(message string, made map[string]*protoLayout) *protoLayout {
	if made[message] != nil {
		return made[message]
	}
	layout := &protoLayout{byNumber: map[protowire.Number]int{}}
	made[message] = layout
	fields := t[message].GetField()
	for i, field := range fields {
		kind, typeName, err := t.typeOf(field, message)
		member := protoMember{name: field.GetName(), number: protowire.Number(field.GetNumber()), kind: kind, siblings: siblingsOf(field, fields)}
		member.isList = field.GetLabel() == descriptorpb.FieldDescriptorProto_LABEL_REPEATED
		if err != nil {
			member.kind = protoOpaque
		} else if kind == protoreflect.MessageKind {
			member.message = t.layout(typeName, made)
			member.isMap = member.isList && isMapEntry(t[typeName]) && len(t[typeName].Field) == 2
		}
		layout.members, layout.byNumber[member.number] = append(layout.members, member), i
	}
	return layout
}

func (l *protoLayout) writeLayout(w io.Writer) { l.describe(w, map[*protoLayout]int{}) }

// describe writes the layout, with a number for a message that it has met before.
func (l *protoLayout) describe(w io.Writer, met map[*protoLayout]int) {
	if number, again := met[l]; again {
		fmt.Fprintf(w, "#%d", number)
		return
	}
	met[l] = len(met)
	for _, m := range l.members {
		fmt.Fprintf(w, "(%+q %d %d %t %t %d", m.name, m.number, m.kind, m.isList, m.isMap, m.siblings)
		if m.message != nil {
			m.message.describe(w, met)
		}
		fmt.Fprint(w, ")")
	}
}
