package field

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common"
	"cel.dev/cel-go/common/functions"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/ext"
)

const maxExpressionBytes = 4096

// expression is a compiled cel: field. It is safe for concurrent use.
type expression struct {
	program cel.Program
	survey
	givesContainer bool
	documents      documents
}

// language is CEL as expressions know it, with cel-go's own code for each function.
type language struct {
	*cel.Env
	bindings map[string]*functions.Overload
}

// celLanguage is made on first use, so that a pipeline with no expression does not pay for
// it. The libraries' versions are fixed, so that no function arrives without a price in
// cel_calls.go. Functions that are declared here with no binding have theirs there.
var celLanguage = sync.OnceValues(func() (language, error) {
	same, text := cel.TypeParamType("T"), cel.NullableType(cel.StringType)
	declare := func(name string, result *cel.Type, arguments ...*cel.Type) cel.EnvOption {
		return cel.Function(name, cel.Overload(fmt.Sprint(name, arguments), arguments, result))
	}
	env, err := cel.NewEnv(
		cel.Variable("key", text),
		cel.Variable("value", cel.DynType),
		cel.Variable("headers", cel.MapType(cel.StringType, text)),
		cel.Variable(parsedValue, cel.DynType),
		cel.OptionalTypes(cel.OptionalTypesVersion(4)),
		cel.EnableIdentifierEscapeSyntax(),
		cel.CrossTypeNumericComparisons(true),
		ext.Strings(ext.StringsVersion(4), ext.StringsMaxPrecision(100)),
		// Later versions read and write JSON through floating point.
		ext.Encoders(ext.EncodersVersion(0)),
		declare("json", cel.DynType, cel.StringType),
		declare("json", cel.DynType, cel.BytesType),
		declare("json.encode", cel.StringType, cel.DynType),
		declare("base64.decodeUrl", cel.BytesType, cel.StringType),
		declare("base64.encodeUrl", cel.StringType, cel.BytesType),
		declare(rangeFunction, cel.DynType, cel.DynType, cel.IntType),
		declare(weighFunction, same, same),
	)
	if err != nil {
		return language{}, err
	}
	l := language{env, map[string]*functions.Overload{}}
	for name, function := range env.Functions() {
		overloads, err := function.Bindings()
		if err != nil {
			return language{}, err
		}
		for _, overload := range overloads {
			if overload.Operator == name { // This one chooses among the others.
				l.bindings[name] = overload
			}
		}
	}
	return l, nil
})

func compileExpression(source string) (*expression, error) {
	switch {
	case source == "":
		return nil, errors.New("the expression is missing: write one such as cel:value.email.lowerAscii()")
	case len(source) > maxExpressionBytes:
		return nil, fmt.Errorf("the expression is longer than %d bytes", maxExpressionBytes)
	case !utf8.ValidString(source):
		return nil, errors.New(`the expression is not UTF-8: write other bytes as in b'\xff'`)
	}
	l, err := celLanguage()
	if err != nil {
		return nil, err
	}
	tree, issues := l.Parse(source)
	if issues.Err() != nil {
		return nil, explainIssue(source, issues.Errors()[0])
	}
	e := new(expression)
	if e.survey, err = prepare(source, tree.NativeRep()); err != nil {
		return nil, err
	}
	if tree, issues = l.Check(tree); issues.Err() != nil {
		return nil, explainIssue(source, issues.Errors()[0])
	}
	kind := tree.OutputType().Kind()
	e.givesContainer = kind == types.ListKind || kind == types.MapKind
	e.program, err = l.Program(tree, cel.CustomDecoratorV2(l.guardCalls(&e.survey)))
	return e, err
}

// issueHints add the next step to cel-go's messages, by a part of their text.
var issueHints = [][2]string{
	{"undeclared reference", "an expression sees key, value and headers, and a text needs quotes that the shell does not remove"},
	{"does not support field selection", "to read JSON in a text, write json(...) around it, as in json(key).id"},
	{"'_+_' applied to '(optional", "give an optional part its default, as in value.?a.orValue('')"},
	{"'_+_'", "to join a number to a text, write string(...) around it"},
	{"mismatched input ','", "for several fields, write each in full, as in cel:value.a,cel:value.b"},
}

func explainIssue(source string, issue *cel.Error) error {
	message := strings.NewReplacer(" (in container '')", "", parsedValue, "value", "wrapper(string)", "string").Replace(issue.Message)
	if strings.Contains(message, "'<EOF>' expecting") {
		message = "the expression ends too soon"
	}
	message, _, _ = strings.Cut(message, " expecting {") // A list of all that the grammar allows.
	message = printable(message)
	if hint := hintFor(source, message); hint != "" {
		message += "; " + hint
	}
	return errorAt(source, issue.Location, message)
}

const fallbackHint = "|| is only for true and false, and there is no ??; for a fallback, write value.?a.orValue(value.b)"

var (
	undeclared = regexp.MustCompile(`undeclared reference to '(\w+)'`)
	dashedName = regexp.MustCompile(`([\w.?]*\w)\.\??(\w+(?:-\w+)+)`)
	// foreignFunctions are the names that other languages have, and what to write here.
	foreignFunctions = []struct {
		name *regexp.Regexp
		hint string
	}{
		{regexp.MustCompile(`(?i)^(to_?)?(lower|down)`), "for lower case, write lowerAscii(), as in value.email.lowerAscii()"},
		{regexp.MustCompile(`(?i)^(to_?)?up(per|case)`), "for upper case, write upperAscii(), as in value.code.upperAscii()"},
		{regexp.MustCompile(`(?i)^(now|today|date|time|current_?(time|date).*)$`), "an expression has no clock, since a record must give the same result at any time"},
		{regexp.MustCompile(`(?i)^len(gth)?$`), "for a length, write size(...)"},
		{regexp.MustCompile(`(?i)^(to_?string|str)$`), "for a text, write string(...)"},
		{regexp.MustCompile(`(?i)^(coalesce|ifnull|nvl|default|orElse)$`), "for a fallback, write value.?a.orValue(value.b)"},
	}
)

// hintFor returns the next step after one of cel-go's messages, or "".
func hintFor(source, message string) string {
	if match := undeclared.FindStringSubmatch(message); match != nil {
		if hint := hintForName(source, match[1]); hint != "" {
			return hint
		}
	}
	if strings.Contains(source, "??") && strings.Contains(message, "'?'") || strings.Contains(source, "||") && strings.Contains(message, "'bool'") {
		return fallbackHint
	}
	for _, hint := range issueHints {
		if strings.Contains(message, hint[0]) {
			return hint[1]
		}
	}
	return ""
}

// hintForName returns "" for an unknown name that may be a text which has lost its quotes.
func hintForName(source, name string) string {
	for _, match := range dashedName.FindAllStringSubmatch(source, -1) {
		if slices.Contains(strings.Split(match[2], "-")[1:], name) {
			return fmt.Sprintf("a dash subtracts, so for a name that has one, write %.100s['%.100s']", match[1], match[2])
		}
	}
	isCalled := strings.Contains(source, name+"(")
	for _, f := range foreignFunctions {
		if f.name.MatchString(name) && (isCalled || strings.EqualFold(name, "now") || name == "Date") {
			return f.hint
		}
	}
	if isCalled {
		return "there is no such function; docs/expressions.md lists them"
	}
	return ""
}

// errorAt points at a place in one line of text, which suits a log as well as a terminal.
func errorAt(source string, at common.Location, message string) error {
	lines := strings.Split(source, "\n")
	if at.Line() < 1 || at.Line() > len(lines) {
		return errors.New(message)
	}
	line := []rune(lines[at.Line()-1])
	column := min(max(at.Column(), 0), len(line))
	place := fmt.Sprintf("column %d", column+1)
	if len(lines) > 1 {
		place = fmt.Sprintf("line %d, %s", at.Line(), place)
	}
	if column < len(line) {
		place += fmt.Sprintf(" (%.20q)", string(line[column:]))
	}
	return fmt.Errorf("at %s: %s", place, message)
}

// printable shortens a message that repeats a part of the source, and keeps it in one line.
func printable(message string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return '?'
		}
		return r
	}, fmt.Sprintf("%.200s", message))
}
