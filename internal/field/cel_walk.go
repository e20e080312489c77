package field

import (
	"cmp"
	"encoding/base64"
	"iter"
	"slices"

	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
)

// What walks through a list or a map pays as it goes, since a value that was cheap to make
// can hold one part very many times.

const errMapKeyType Unusable = "the expression has a map's key that is no string, integer or boolean"

// itemsOf visits a list's items or a map's keys.
func itemsOf(container traits.Iterable) iter.Seq[ref.Val] {
	return func(yield func(ref.Val) bool) {
		for items := container.Iterator(); items.HasNext() == types.True; {
			if !yield(items.Next()) {
				return
			}
		}
	}
}

// sortedKeys gives a map an order, where Go's is random and JSON's must not count.
func (run *evaluation) sortedKeys(m traits.Mapper) []ref.Val {
	keys := slices.Collect(itemsOf(m))
	for _, key := range keys {
		run.spend(2*itemCost + lengthOf(key))
	}
	for _, key := range keys {
		switch key.(type) {
		case types.String, types.Int, types.Uint, types.Bool:
		default:
			run.abandon(errMapKeyType)
		}
	}
	slices.SortFunc(keys, func(a, b ref.Val) int {
		if a.Type() != b.Type() {
			return cmp.Compare(a.Type().TypeName(), b.Type().TypeName())
		}
		return int(a.(traits.Comparer).Compare(b).(types.Int))
	})
	return keys
}

func (run *evaluation) equal(left, right ref.Val) bool {
	run.spend(itemCost + lengthOf(left))
	switch left := left.(type) {
	case traits.Lister:
		right, ok := right.(traits.Lister)
		ok = ok && left.Size() == right.Size()
		for i, size := 0, sizeOf(left); ok && i < size; i++ {
			ok = run.equal(left.Get(types.Int(i)), right.Get(types.Int(i)))
		}
		return ok
	case traits.Mapper:
		right, ok := right.(traits.Mapper)
		return ok && left.Size() == right.Size() && !slices.ContainsFunc(run.sortedKeys(left), func(key ref.Val) bool {
			other, found := right.Find(key)
			return !found || !run.equal(left.Get(key), other)
		})
	case *types.Optional:
		right, ok := right.(*types.Optional)
		return ok && left.HasValue() == right.HasValue() && (!left.HasValue() || run.equal(left.GetValue(), right.GetValue()))
	case types.Int:
		if right, ok := right.(types.Int); ok {
			return left == right
		}
	}
	if same := run.calculate(operators.Equals, left, right); same != nil {
		return same == types.True
	}
	return types.Equal(left, right) == types.True
}

// celWriter writes a value as JSON, with the members in order and numbers as they are spelled.
type celWriter struct {
	run *evaluation
	// marked puts the type before what JSON lacks, so that no two values give one text.
	marked bool
}

func (w celWriter) append(dst []byte, value ref.Val) []byte {
	w.run.spend(itemCost/2 + lengthOf(value))
	switch value := value.(type) {
	case types.String:
		return w.appendString(dst, string(value))
	case types.Null:
		return append(dst, "null"...)
	case types.Double:
		w.run.spend(8 * itemCost)
		return appendJSONFloat(dst, float64(value), 64)
	case types.Int, types.Uint, types.Bool, exactNumber:
		return append(dst, value.ConvertToType(types.StringType).(types.String)...)
	case traits.Lister:
		dst = append(dst, '[')
		for item := range itemsOf(value) {
			dst = append(w.append(dst, item), ',')
		}
		return closeJSON(dst, ']')
	case traits.Mapper:
		dst = append(dst, '{')
		for _, key := range w.run.sortedKeys(value) {
			dst = w.appendString(w.mark(dst, key), textOf(key.ConvertToType(types.StringType)))
			dst = append(w.append(append(dst, ':'), value.Get(key)), ',')
		}
		return closeJSON(dst, '}')
	case *types.Optional:
		if value.HasValue() {
			return w.append(dst, value.GetValue())
		}
		return append(w.mark(dst, value), "null"...)
	case types.Bytes:
		return w.appendString(w.mark(dst, value), base64.StdEncoding.EncodeToString(value))
	}
	text, _ := celText(value) // All that is left are times, durations and types.
	return w.appendString(w.mark(dst, value), string(text))
}

func (w celWriter) appendString(dst []byte, text string) []byte {
	longer := appendJSONString(dst, text)
	w.run.spend(len(longer) - len(dst) - len(text))
	return longer
}

func (w celWriter) mark(dst []byte, value ref.Val) []byte {
	if !w.marked || value.Type() == types.StringType {
		return dst
	}
	return append(append(dst, '#'), value.Type().TypeName()...)
}
