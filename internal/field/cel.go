package field

import (
	"crypto/sha256"
	"errors"
	"fmt"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"

	"example.com/kafka-dedup/stream"
)

// celField parses the argument of cel:.
//
// cel-go parses, checks and runs the expression. The cel*.go files add what an id needs
// besides: numbers that are never rounded, JSON read only where it is used, a cost that is
// counted before it is spent, and a result that depends on the record alone. Digests of
// results are stored, so what an expression gives must not change between releases.
func (p *Parser) celField(source string, with formats) (Field, error) {
	e, err := compileExpression(source)
	if err != nil {
		return Field{}, err
	}
	if e.givesContainer && !with.containers {
		return Field{}, errors.New("the expression gives a list or a map; give each part as a field of its own, or write json.encode(...) around it")
	}
	field := Field{name: "cel:" + compactExpression(source), take: e.take, compare: e.compare, reads: &e.reads}
	if !e.reads.value {
		return field, nil
	}
	if e.documents, err = p.documents(); err != nil {
		return Field{}, err
	}
	field.registry = e.documents.registry != nil
	if file := e.documents.file; file != nil {
		fingerprint := sha256.New()
		file.writeLayout(fingerprint)
		field.name += fmt.Sprintf("[schema=%.8x]", fingerprint.Sum(nil))
	}
	return field, nil
}

func (e *expression) take(record *stream.Record) (part taken, err error) {
	run := e.start(record)
	defer run.release()
	err = run.evaluate(func(result ref.Val) (err error) {
		part.bytes, err = celText(result)
		return err
	})
	return part, err
}

// compare takes a failure for a value only where nothing else can have changed: the
// expression is a path that leads nowhere, or the record is a tombstone.
func (e *expression) compare(dst []byte, record *stream.Record) ([]byte, error) {
	run := e.start(record)
	defer run.release()
	err := run.evaluate(func(result ref.Val) error {
		dst = celWriter{run, true}.append(dst, result)
		return nil
	})
	switch {
	case IsUnusable(err) && e.reads.value && record.Value == nil:
		return append(dst, comparedTombstone), nil
	case errors.Is(err, ErrAbsent) && e.isPath && len(record.Value) == 0:
		return append(dst, comparedBytes), nil
	case errors.Is(err, ErrAbsent) && e.isPath:
		return append(dst, comparedAbsent), nil
	}
	return dst, err
}

// celText returns the id that a result stands for.
func celText(result ref.Val) ([]byte, error) {
	switch result := result.(type) {
	case types.String:
		return []byte(result), nil
	case types.Bytes:
		return result, nil
	case types.Null:
		return nil, ErrAbsent
	case *types.Optional:
		if !result.HasValue() {
			return nil, ErrAbsent
		}
		return celText(result.GetValue())
	case types.Double:
		if !isFinite(result) {
			return nil, errNonFinite
		}
		return floatText(float64(result), 64), nil
	case types.Int, types.Uint, types.Bool, types.Timestamp, types.Duration, exactNumber:
		return celText(result.ConvertToType(types.StringType))
	case *types.Type:
		return []byte(result.TypeName()), nil
	}
	return nil, errContainer
}
