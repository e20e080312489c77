package field

import (
	"regexp"
	"regexp/syntax"
	"slices"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/overloads"
	"cel.dev/cel-go/common/types"
)

// Names that prepare puts into an expression. Nobody can type them.
const (
	// parsedValue is value where a field of it is selected. Without it, a broken payload
	// would be a text that lacks every field, and all such records would get one fallback.
	parsedValue = "@value"
	// rangeFunction pays for a loop before it starts, and puts a map's keys in order.
	rangeFunction = "@range"
	// weighFunction pays for the hashing of a map's key.
	weighFunction = "@weigh"
)

// reads says which parts of a record an expression reads.
type reads struct {
	key, headers, value bool
	// wholeValue says that it uses the value other than by selecting a field of it.
	wholeValue bool
}

// survey is what an expression's source tells about it.
type survey struct {
	reads reads
	// isPath says that it only selects, as value.a[0] does.
	isPath bool
	// names are its field names and strings. A reason may quote these, and nothing else.
	names []string
	// wholeValues are the nodes that stand for the whole value.
	wholeValues []int64
	patterns    map[types.String]pattern
}

// pattern is a regular expression, and the most steps that it takes for one byte.
type pattern struct {
	*regexp.Regexp
	steps int
}

// preparer rewrites a parsed expression in place.
type preparer struct {
	survey
	source  string
	info    *ast.SourceInfo
	factory ast.ExprFactory
	nextID  int64
	err     error
}

func prepare(source string, tree *ast.AST) (survey, error) {
	p := preparer{source: source, info: tree.SourceInfo(), factory: ast.NewExprFactory(), nextID: ast.MaxID(tree)}
	p.isPath, p.patterns = isPath(tree.Expr()), map[types.String]pattern{}
	p.visit(tree.Expr(), nil)
	return p.survey, p.err
}

func isPath(e ast.Expr) bool {
	switch e.Kind() {
	case ast.SelectKind:
		return isPath(e.AsSelect().Operand())
	case ast.CallKind:
		call := e.AsCall()
		return call.FunctionName() == operators.Index && isPath(call.Args()[0]) && call.Args()[1].Kind() == ast.LiteralKind
	}
	return e.Kind() == ast.IdentKind
}

func (p *preparer) refuse(e ast.Expr, message string) {
	if p.err == nil {
		p.err = errorAt(p.source, p.info.GetStartLocation(e.ID()), message)
	}
}

// visit returns the number of nodes in e. The locals are the variables of the loops around it.
func (p *preparer) visit(e ast.Expr, locals []string) (nodes int) {
	switch e.Kind() {
	case ast.IdentKind:
		p.visitName(e, locals, false)
	case ast.LiteralKind:
		if text, ok := e.AsLiteral().(types.String); ok {
			p.names = append(p.names, string(text))
		}
	case ast.SelectKind:
		p.names = append(p.names, e.AsSelect().FieldName())
		nodes = p.visitOperand(e.AsSelect().Operand(), locals)
	case ast.CallKind:
		nodes = p.visitCall(e.AsCall(), locals)
	case ast.ListKind:
		for _, item := range e.AsList().Elements() {
			nodes += p.visit(item, locals)
		}
	case ast.MapKind:
		for _, entry := range e.AsMap().Entries() {
			nodes += p.visitKey(entry.AsMapEntry().Key(), locals) + p.visit(entry.AsMapEntry().Value(), locals)
		}
	case ast.ComprehensionKind:
		nodes = p.visitLoop(e.AsComprehension(), locals)
	default:
		p.refuse(e, "an expression cannot make a message; for a map, write {'name': value}")
	}
	return nodes + 1
}

func (p *preparer) visitName(e ast.Expr, locals []string, selected bool) {
	if slices.Contains(locals, e.AsIdent()) {
		return
	}
	switch e.AsIdent() {
	case "key", ".key":
		p.reads.key = true
	case "headers", ".headers":
		p.reads.headers = true
	case "value", ".value":
		p.reads.value = true
		if selected {
			e.SetKindCase(p.factory.NewIdent(e.ID(), parsedValue))
		} else {
			p.reads.wholeValue, p.wholeValues = true, append(p.wholeValues, e.ID())
		}
	}
}

// visitOperand visits what a field or an item is selected from.
func (p *preparer) visitOperand(e ast.Expr, locals []string) (nodes int) {
	if e.Kind() != ast.IdentKind {
		return p.visit(e, locals)
	}
	p.visitName(e, locals, true)
	return 1
}

func (p *preparer) visitKey(e ast.Expr, locals []string) (nodes int) {
	if nodes = p.visit(e, locals); e.Kind() != ast.LiteralKind || e.AsLiteral().Type() == types.BytesType {
		p.wrap(e, weighFunction)
	}
	return nodes
}

func (p *preparer) visitCall(call ast.CallExpr, locals []string) (nodes int) {
	name, arguments := call.FunctionName(), call.Args()
	if name == operators.Index || name == operators.OptIndex || name == operators.OptSelect {
		return p.visitOperand(arguments[0], locals) + p.visitKey(arguments[1], locals)
	}
	if len(arguments) > 0 {
		if last := arguments[len(arguments)-1]; name == overloads.Matches {
			p.addPattern(last)
		} else if zone, ok := last.AsLiteral().(types.String); takesZone(name) && (!ok || !fixedZone.MatchString(string(zone))) {
			p.refuse(last, "a time zone must be 'UTC' or an offset such as '+02:00', since the rules of a named zone differ between machines")
		}
	}
	if call.IsMemberFunction() {
		nodes = p.visit(call.Target(), locals)
	}
	for _, argument := range arguments {
		nodes += p.visit(argument, locals)
	}
	return nodes
}

var fixedZone = regexp.MustCompile(`^(UTC|[+-]?([01]\d|2[0-3]):[0-5]\d)$`)

func takesZone(function string) bool {
	return slices.Contains([]string{
		overloads.TimeGetFullYear, overloads.TimeGetMonth, overloads.TimeGetDayOfYear, overloads.TimeGetDate, overloads.TimeGetDayOfMonth,
		overloads.TimeGetDayOfWeek, overloads.TimeGetHours, overloads.TimeGetMinutes, overloads.TimeGetSeconds, overloads.TimeGetMilliseconds,
	}, function)
}

func (p *preparer) addPattern(e ast.Expr) {
	text, ok := e.AsLiteral().(types.String)
	if !ok {
		p.refuse(e, "the pattern of matches() must be written out, as in matches('^[0-9]+$')")
		return
	}
	compiled, err := regexp.Compile(string(text))
	if err != nil {
		p.refuse(e, printable(err.Error()))
		return
	}
	tree, _ := syntax.Parse(string(text), syntax.Perl) // regexp has just done both.
	program, _ := syntax.Compile(tree.Simplify())
	p.patterns[text] = pattern{compiled, len(program.Inst)}
}

// visitLoop also hides the type of the loop's variable. Otherwise each loop of a chain could
// double the size of a type, and checking would not end.
func (p *preparer) visitLoop(loop ast.ComprehensionExpr, locals []string) (nodes int) {
	nodes = p.visit(loop.IterRange(), locals) + p.visit(loop.AccuInit(), locals)
	locals = append(slices.Clip(locals), loop.IterVar(), loop.AccuVar())
	body := p.visit(loop.LoopCondition(), locals) + p.visit(loop.LoopStep(), locals)
	p.wrap(loop.IterRange(), rangeFunction, p.factory.NewLiteral(p.newID(), types.Int(body)))
	if loop.IterVar() == "#unused" { // optMap binds its variable with a loop over nothing.
		p.wrap(loop.AccuInit(), overloads.TypeConvertDyn)
	}
	return nodes + body + p.visit(loop.Result(), locals)
}

// wrap makes e a call, whose first argument is what e was.
func (p *preparer) wrap(e ast.Expr, function string, more ...ast.Expr) {
	inner := p.factory.NewUnspecifiedExpr(p.newID())
	inner.SetKindCase(e)
	if place, ok := p.info.GetOffsetRange(e.ID()); ok {
		p.info.SetOffsetRange(inner.ID(), place)
	}
	p.wholeValues = slices.DeleteFunc(p.wholeValues, func(id int64) bool { return id == e.ID() })
	e.SetKindCase(p.factory.NewCall(e.ID(), function, append([]ast.Expr{inner}, more...)...))
}

func (p *preparer) newID() int64 {
	p.nextID++
	return p.nextID
}
