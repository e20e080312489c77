package api

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"regexp"
	"slices"
	"strings"
	"testing"

	"example.com/kafka-dedup/internal/testkit/expect"
)

// listing has a line for each thing that a user's program can depend on, and
// one in leaks for each that shows a type which the program cannot name.
type listing struct {
	lines, leaks []string
	pkg          *types.Package
}

func isInternal(path string) bool { return slices.Contains(strings.Split(path, "/"), "internal") }

func (l *listing) addPackage(pkg *types.Package) {
	l.pkg = pkg
	for _, name := range pkg.Scope().Names() {
		if !token.IsExported(name) {
			continue
		}
		switch object := pkg.Scope().Lookup(name).(type) {
		case *types.Const:
			l.add("%s const %s = %s", name, l.format(object.Type()), object.Val().ExactString())
		case *types.Var:
			l.add("%s var %s", name, l.format(object.Type()))
		case *types.Func:
			l.add("%s %s", name, l.format(object.Type()))
		case *types.TypeName:
			l.addType(object)
		}
	}
}

func (l *listing) addType(object *types.TypeName) {
	name, typ := object.Name(), object.Type()
	if object.IsAlias() {
		l.add("%s type = %s", name, l.format(types.Unalias(typ)))
		return
	}
	declared := name + l.formatTypeParameters(typ.(*types.Named).TypeParams())
	if fields, ok := typ.Underlying().(*types.Struct); ok {
		l.add("%s type struct", declared)
		l.addFields(name, fields)
	} else {
		l.add("%s type %s", declared, l.format(typ.Underlying()))
	}
	for method := range types.NewMethodSet(types.NewPointer(typ)).Methods() {
		receiver := "pointer"
		if types.NewMethodSet(typ).Lookup(l.pkg, method.Obj().Name()) != nil {
			receiver = "value"
		}
		if method.Obj().Exported() {
			l.add("%s.%s %s method %s", name, method.Obj().Name(), receiver, l.format(method.Type()))
		}
	}
}

func (l *listing) addFields(owner string, fields *types.Struct) {
	for i := range fields.NumFields() {
		field, typ := fields.Field(i), fields.Field(i).Type()
		if pointer, ok := typ.(*types.Pointer); ok {
			typ = pointer.Elem()
		}
		switch promoted, isStruct := typ.Underlying().(*types.Struct); {
		case field.Exported() && field.Embedded():
			l.add("%s.%s embedded %s %s", owner, field.Name(), l.format(field.Type()), fields.Tag(i))
		case field.Exported():
			l.add("%s.%s field %s %s", owner, field.Name(), l.format(field.Type()), fields.Tag(i))
		case field.Embedded() && isStruct:
			l.addFields(owner, promoted)
		}
	}
}

// format leaves out the names of parameters, which may change.
func (l *listing) format(typ types.Type) string {
	signature, ok := typ.(*types.Signature)
	if !ok {
		return types.TypeString(typ, shortPath)
	}
	parameters, results := l.formatTuple(signature.Params()), l.formatTuple(signature.Results())
	if last := len(parameters) - 1; signature.Variadic() {
		parameters[last] = "..." + strings.TrimPrefix(parameters[last], "[]")
	}
	text := fmt.Sprintf("func%s(%s)", l.formatTypeParameters(signature.TypeParams()), strings.Join(parameters, ", "))
	if len(results) > 0 {
		text += " (" + strings.Join(results, ", ") + ")"
	}
	return text
}

func (l *listing) formatTuple(tuple *types.Tuple) (texts []string) {
	for variable := range tuple.Variables() {
		texts = append(texts, l.format(variable.Type()))
	}
	return texts
}

func (l *listing) formatTypeParameters(list *types.TypeParamList) (text string) {
	for parameter := range list.TypeParams() {
		text += fmt.Sprintf("[%s %s]", parameter, l.format(parameter.Constraint()))
	}
	return text
}

func shortPath(pkg *types.Package) string { return strings.TrimPrefix(pkg.Path(), module) }

// qualified matches a type's name, with its package's path.
var qualified = regexp.MustCompile(`(\w[\w./-]*)\.(\w+)`)

func (l *listing) add(format string, arguments ...any) {
	line := shortPath(l.pkg) + "." + strings.TrimSpace(fmt.Sprintf(format, arguments...))
	l.lines = append(l.lines, line)
	code, _, _ := strings.Cut(line, `"`) // Tags and values name no types.
	for _, name := range qualified.FindAllStringSubmatch(code, -1) {
		if isInternal(name[1]) || !token.IsExported(name[2]) {
			l.leaks = append(l.leaks, fmt.Sprintf("%s is not public, but shows in %s", name[0], line))
		}
	}
}

type onePackage struct{ *types.Package }

func (o onePackage) Import(string) (*types.Package, error) { return o.Package, nil }

func compile(t *testing.T, path, source string, imported *types.Package) *types.Package {
	t.Helper()
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, "", source, 0)
	expect.NoError(t, err)
	pkg, err := (&types.Config{Importer: onePackage{imported}}).Check(module+path, files, []*ast.File{file}, nil)
	expect.NoError(t, err)
	return pkg
}

func TestALeakIsFoundWhereverItShows(t *testing.T) {
	inner := compile(t, "internal/inner", "package inner; type T struct{ Next *T }; type Box struct{ content *T }", nil)
	for declaration, leaks := range map[string]bool{
		"func F(int) map[string][]inner.T { return nil }": true,
		"var V func(...*inner.T)":                         true,
		"type A = inner.T":                                true,
		"type D inner.T":                                  true,
		"type I interface{ M() inner.T }":                 true,
		"type S struct{ *s }; type s struct{ F inner.T }": true,
		"type S struct{}; func (*S) M(inner.T) {}":        true,
		"type s inner.Box; func F(s) {}":                  true,
		"type S struct{ f inner.T }":                      false,
		"type S inner.Box":                                false,
	} {
		var l listing
		l.addPackage(compile(t, "outer", `package outer; import "inner"; `+declaration, inner))
		if len(l.leaks) > 0 != leaks {
			t.Errorf("%s gives the lines %q and the leaks %q", declaration, l.lines, l.leaks)
		}
	}
}
