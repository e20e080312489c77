package field

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/interpreter"

	"example.com/kafka-dedup/stream"
)

// The cost of an evaluation is counted in bytes that it reads or makes. The limit decides
// which records have an id, so a later release may raise it but not lower it.
const (
	baseBudget    = 64 << 20
	budgetPerByte = 4
	// itemCost is the price of a step of a loop's body, and of an item of a list or a map.
	itemCost = 64

	errTooCostly Unusable = "the expression takes too many steps or too much memory for this record"
	errFails     Unusable = "the expression fails: a value is not of the type that it needs"
	errNoItem    Unusable = "the expression asks for an item beyond the end of a list"
	errNoKey     Unusable = "the expression asks for a field that is not there"
)

// runName is the name under which a call finds its evaluation.
const runName = "@run"

// evaluation is one run of an expression on one record. It reads each variable on first use.
type evaluation struct {
	*expression
	record *stream.Record
	spent  int

	key, value, headers ref.Val
	// document is the text of the value.
	document document
	// fault is why the run was abandoned.
	fault error
	// members holds the members of all its objects, and is reused by later runs.
	members []jsonMember
}

const maxPooledMembers = 256

var evaluations = sync.Pool{New: func() any { return new(evaluation) }}

func (e *expression) start(record *stream.Record) *evaluation {
	run := evaluations.Get().(*evaluation)
	run.expression, run.record = e, record
	return run
}

// release ends the life of the run's maps and lists.
func (run *evaluation) release() {
	if cap(run.members) <= maxPooledMembers {
		clear(run.members)
		*run = evaluation{members: run.members[:0]}
		evaluations.Put(run)
	}
}

// evaluate gives the result to use, which may still spend and abandon.
func (run *evaluation) evaluate(use func(ref.Val) error) (err error) {
	defer func() {
		if run.fault != nil {
			_ = recover() // cel-go has recovered already, unless use has abandoned the run.
			err = run.fault
		}
	}()
	result, _, err := run.program.Eval(run)
	if err != nil {
		return run.reasonFor(err)
	}
	return use(result)
}

// abandon ends the run. A mere error would not do, since a || b may ignore one.
func (run *evaluation) abandon(fault error) {
	run.fault = fault
	panic(interpreter.EvalCancelledError{Cause: interpreter.CostLimitExceeded})
}

// spend must be called before the work that it pays for, unless that is no more than what was paid before.
func (run *evaluation) spend(cost int) {
	if run.spent += cost; run.spent > baseBudget+budgetPerByte*(len(run.record.Key)+len(run.record.Value)) {
		run.abandon(errTooCostly)
	}
}

// reasonFor never repeats cel-go's message, which may hold the record's data.
func (run *evaluation) reasonFor(err error) error {
	if reason, ok := errors.AsType[Unusable](err); ok {
		return reason
	}
	name, noKey := strings.CutPrefix(err.Error(), "no such key: ")
	noItem := strings.HasPrefix(err.Error(), "index out of bounds")
	switch {
	case run.isPath && (noKey || noItem):
		return ErrAbsent
	case noKey && slices.Contains(run.names, name):
		return Unusable(fmt.Sprintf("the expression asks for the field %.50q, which is not there", name))
	case noKey:
		return errNoKey
	case noItem:
		return errNoItem
	}
	return errFails
}

// Parent implements interpreter.Activation.
func (*evaluation) Parent() interpreter.Activation { return nil }

// ResolveName implements interpreter.Activation.
func (run *evaluation) ResolveName(name string) (any, bool) {
	switch name {
	case runName:
		return run, true
	case "key":
		if run.key == nil {
			run.key = textOrNull(run.record.Key)
		}
		return run.key, true
	case "headers":
		if run.headers == nil {
			run.headers = headerMap(run.record.Headers)
		}
		return run.headers, true
	case "value", parsedValue:
		if run.value == nil {
			run.readValue()
		}
		if name == parsedValue && run.document.unparsed != nil {
			run.abandon(run.document.unparsed)
		}
		return run.value, true
	}
	return nil, false
}

// textOrNull keeps any bytes as they are, though CEL's strings are meant to be UTF-8.
func textOrNull(text []byte) ref.Val {
	if text == nil {
		return types.NullValue
	}
	return types.String(text)
}

func headerMap(headers []stream.Header) ref.Val {
	byName := make(map[ref.Val]ref.Val, len(headers))
	for _, header := range headers {
		byName[types.String(header.Name)] = textOrNull(header.Value)
	}
	return types.NewRefValMap(types.DefaultTypeAdapter, byName)
}

func (run *evaluation) readValue() {
	payload := run.record.Value
	if len(payload) == 0 {
		run.value = textOrNull(payload)
		return
	}
	var err error
	if run.document, err = run.documents.read(run.record); err != nil {
		run.abandon(err)
	}
	if run.value, err = run.parseJSON(run.document.text); err == nil {
		return
	}
	if run.document.fromSchema {
		run.abandon(err)
	}
	if isFramed(payload) {
		err = errNeedsRegistry
	}
	run.value, run.document = types.String(payload), document{text: payload, unparsed: err}
}
