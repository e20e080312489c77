package field

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"cel.dev/cel-go/common/functions"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/interpreter"
)

// guardedCall stands in for each call of an expression. It pays for the call, lets the
// function's rule in cel_calls.go act on it, and words its failure.
type guardedCall struct {
	id        int64
	name      string
	arguments []interpreter.InterpretableV2
	// wholeValue is the index of the argument that is the whole value, or negative.
	wholeValue int
	rule       callRule
	// binding is cel-go's own code for the function, if it has any.
	binding *functions.Overload
}

func (l language) guardCalls(s *survey) interpreter.InterpretableDecoratorV2 {
	return func(node interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
		call, ok := node.(interpreter.InterpretableCall)
		if !ok || call.Function() == operators.NotStrictlyFalse { // That one takes errors as arguments.
			return node, nil
		}
		name, arguments := call.Function(), call.Args()
		wholeValue := slices.IndexFunc(arguments, func(a interpreter.InterpretableV2) bool { return slices.Contains(s.wholeValues, a.ID()) })
		return &guardedCall{call.ID(), name, arguments, wholeValue, callRules[name], l.bindings[name]}, nil
	}
}

func (c *guardedCall) ID() int64 { return c.id }

func (c *guardedCall) Eval(variables interpreter.Activation) ref.Val {
	return interpreter.EvalActivation(variables, c.Exec)
}

func (c *guardedCall) Exec(frame *interpreter.ExecutionFrame) ref.Val {
	found, _ := frame.ResolveName(runName)
	run := found.(*evaluation)
	arguments := make([]ref.Val, len(c.arguments))
	for i, argument := range c.arguments {
		if arguments[i] = argument.Exec(frame); types.IsError(arguments[i]) {
			return arguments[i]
		}
	}
	result := c.apply(run, arguments)
	if !types.IsError(result) {
		return result
	}
	// A line of CSV may happen to be JSON, so what cannot take the parsed value gets its text.
	if at := c.wholeValue; at >= 0 && arguments[at] != types.NullValue && arguments[at].Type() != types.StringType {
		asText := slices.Clone(arguments)
		asText[at] = types.String(run.document.text)
		if result := c.apply(run, asText); !types.IsError(result) {
			return result
		}
	}
	run.spend(8 * itemCost)
	return c.failure(result.(*types.Err), arguments)
}

func (c *guardedCall) apply(run *evaluation, arguments []ref.Val) (result ref.Val) {
	for _, argument := range arguments {
		run.spend(lengthOf(argument))
	}
	if c.rule != nil {
		result = c.rule(run, c.name, arguments)
	}
	if result == nil {
		result = c.callBinding(arguments)
	}
	run.spend(lengthOf(result))
	if at, ok := result.(types.Timestamp); ok {
		return types.Timestamp{Time: at.UTC()} // Go gives a parsed time the machine's zone if the offsets agree.
	}
	return result
}

func (c *guardedCall) callBinding(arguments []ref.Val) ref.Val {
	switch b := c.binding; {
	case b == nil || b.OperandTrait != 0 && !arguments[0].Type().HasTrait(b.OperandTrait):
	case len(arguments) == 1 && b.Unary != nil:
		return b.Unary(arguments[0])
	case len(arguments) == 2 && b.Binary != nil:
		return b.Binary(arguments[0], arguments[1])
	case b.Function != nil:
		return b.Function(arguments...)
	}
	return types.NoSuchOverloadErr()
}

// failure names the function and the types of its arguments, but no data.
func (c *guardedCall) failure(cause *types.Err, arguments []ref.Val) ref.Val {
	if _, worded := errors.AsType[Unusable](cause); worded {
		return cause
	}
	name := c.name + "()"
	if symbol, ok := operators.FindReverse(c.name); ok {
		name = "the operator " + symbol
	} else if c.name == rangeFunction {
		name, arguments = "a loop", arguments[:1]
	}
	kinds := make([]string, len(arguments))
	for i, argument := range arguments {
		kinds[i] = strings.TrimSuffix(strings.TrimPrefix(argument.Type().TypeName(), "google.protobuf."), "_type")
	}
	return types.WrapErr(Unusable(fmt.Sprintf("in the expression, %s fails for this record's %s", name, strings.ToLower(strings.Join(kinds, " and ")))))
}

// lengthOf returns the number of bytes in a scalar that can have any number.
func lengthOf(value ref.Val) int {
	switch value := value.(type) {
	case types.String:
		return len(value)
	case types.Bytes:
		return len(value)
	case exactNumber:
		return len(value.text)
	}
	return 0
}
