package field

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bufbuild/protocompile/parser"
	"github.com/bufbuild/protocompile/reporter"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"example.com/kafka-dedup/internal/field/registry"
)

const errNoMessage Unusable = "the record's message indexes do not name one message of its schema"

// protoBuilder makes the plan for a message, which is given by its full name.
type protoBuilder func(types protoTypes, message string, target path) (plan, error)

// protoFormat parses schemas, and leaves the plan to build.
func protoFormat(build protoBuilder) format {
	return format{schemaType: registry.Protobuf, compile: build.compile, compileFile: build.compileFile}
}

func protoIDPlan(types protoTypes, message string, target path) (plan, error) {
	return types.plan(message, target)
}

type (
	protoFile    = descriptorpb.FileDescriptorProto
	protoMessage = descriptorpb.DescriptorProto
	protoField   = descriptorpb.FieldDescriptorProto
)

// protoTypes holds messages by their full names, and nil for an enum. Files are
// parsed but not linked: only the types on the id's path need to be available,
// not those of every option and import.
type protoTypes map[string]*protoMessage

func newProtoTypes() protoTypes {
	types := protoTypes{}
	for _, wellKnown := range []protoreflect.FileDescriptor{
		wrapperspb.File_google_protobuf_wrappers_proto, timestamppb.File_google_protobuf_timestamp_proto, durationpb.File_google_protobuf_duration_proto,
	} {
		file := protodesc.ToFileDescriptorProto(wellKnown)
		types.add(file.GetPackage(), file.MessageType, nil)
	}
	return types
}

func (t protoTypes) add(scope string, messages []*protoMessage, enums []*descriptorpb.EnumDescriptorProto) {
	for _, enum := range enums {
		t[fullName(enum.GetName(), scope)] = nil
	}
	for _, message := range messages {
		name := fullName(message.GetName(), scope)
		t[name] = message
		t.add(name, message.NestedType, message.EnumType)
	}
}

func (t protoTypes) parse(name, text string) (*protoFile, error) {
	handler := reporter.NewHandler(nil)
	tree, err := parser.Parse(name, strings.NewReader(text), handler)
	if err != nil {
		return nil, err
	}
	result, err := parser.ResultFromAST(tree, false, handler)
	if err != nil {
		return nil, err
	}
	file := result.FileDescriptorProto()
	t.add(file.GetPackage(), file.MessageType, file.EnumType)
	return file, nil
}

// resolve finds a type's full name, from the innermost scope outwards.
func (t protoTypes) resolve(name, scope string) (string, error) {
	if absolute, ok := strings.CutPrefix(name, "."); ok {
		name, scope = absolute, ""
	}
	for {
		full := strings.TrimPrefix(scope+"."+name, ".")
		if _, ok := t[full]; ok {
			return full, nil
		}
		if scope == "" {
			return "", fmt.Errorf("the type %s is not defined; is an imported file missing?", name)
		}
		scope = scope[:max(strings.LastIndexByte(scope, '.'), 0)]
	}
}

func (build protoBuilder) compile(texts []string, indexes []int, target path) (_ plan, err error) {
	types := newProtoTypes()
	var file *protoFile
	for _, text := range texts {
		if file, err = types.parse("schema", text); err != nil {
			return nil, err
		}
	}
	// Confluent's Go serializer counts the hidden message of each map field, and
	// the Java one does not. To guess between the two could read the wrong field.
	counted, skipped := messageAt(file, indexes, true), messageAt(file, indexes, false)
	name := cmp.Or(counted, skipped)
	if name == "" || skipped != "" && skipped != name {
		return nil, errNoMessage
	}
	return build(types, name, target)
}

// messageAt returns the full name of the message that indexes lead to, or "".
func messageAt(file *protoFile, indexes []int, countMaps bool) string {
	name, messages := file.GetPackage(), file.MessageType
	for _, index := range indexes {
		if !countMaps {
			messages = slices.DeleteFunc(slices.Clone(messages), isMapEntry)
		}
		if index >= len(messages) || isMapEntry(messages[index]) {
			return ""
		}
		name, messages = fullName(messages[index].GetName(), name), messages[index].NestedType
	}
	return name
}

func isMapEntry(message *protoMessage) bool { return message.GetOptions().GetMapEntry() }

// compileFile takes FILE, or FILE#MESSAGE if it has several.
func (build protoBuilder) compileFile(argument string, target path) (plan, error) {
	name, message, _ := strings.Cut(argument, "#")
	types := newProtoTypes()
	file, err := types.load(name, map[string]bool{})
	if err != nil {
		return nil, err
	}
	if message == "" && len(file.MessageType) != 1 {
		return nil, errors.New("say which of its messages the records hold, as in orders.proto#Order")
	} else if message == "" {
		message = file.MessageType[0].GetName()
	}
	if message, err = types.resolve(message, file.GetPackage()); err != nil {
		return nil, err
	}
	return build(types, message, target)
}

// load reads a file, and those of its imports that can be found.
func (t protoTypes) load(name string, loaded map[string]bool) (*protoFile, error) {
	loaded[name] = true
	text, err := os.ReadFile(name)
	if err != nil {
		return nil, err
	}
	file, err := t.parse(name, string(text))
	for _, dependency := range file.GetDependency() {
		if found := findImport(name, dependency); found != "" && !loaded[found] && err == nil {
			_, err = t.load(found, loaded)
		}
	}
	return file, err
}

// findImport looks in the importer's directory and in each above it.
func findImport(importer, name string) string {
	dir, err := filepath.Abs(importer)
	for err == nil && dir != filepath.Dir(dir) {
		dir = filepath.Dir(dir)
		if _, err := os.Stat(filepath.Join(dir, name)); err == nil {
			return filepath.Join(dir, name)
		}
	}
	return ""
}
