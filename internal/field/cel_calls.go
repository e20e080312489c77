package field

import (
	"encoding/base64"
	"strconv"
	"strings"
	"unicode/utf8"

	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/overloads"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
)

const (
	errNotUTF8      Unusable = "the expression counts the characters of a text that is not UTF-8"
	errInnerNotJSON Unusable = "the text given to json() is not valid JSON"
)

// callRule acts on a call whose texts have been paid for, once each. It returns the result,
// or nil to leave the call to cel-go. A function needs a rule if it can cost more than that,
// round a number, or give one result for different bytes.
type callRule func(run *evaluation, function string, arguments []ref.Val) ref.Val

var callRules = map[string]callRule{
	operators.Equals: callEquals, operators.NotEquals: callEquals, operators.In: callIn, "hasValue": callHasValue,
	operators.Less: callOperator, operators.LessEquals: callOperator, operators.Greater: callOperator, operators.GreaterEquals: callOperator,
	operators.Add: callOperator, operators.Subtract: callOperator, operators.Multiply: callOperator,
	operators.Divide: callOperator, operators.Modulo: callOperator, operators.Negate: callNegate,
	overloads.TypeConvertInt: callConvert, overloads.TypeConvertUint: callConvert, overloads.TypeConvertDouble: callConvert,
	overloads.TypeConvertString: callString, overloads.Matches: callMatches,
	"lowerAscii": callLetterCase, "upperAscii": callLetterCase,
	"charAt": callByCharacter, "substring": callByCharacter, "reverse": callByCharacter, "strings.quote": callByCharacter,
	"indexOf": callIndexOf, "lastIndexOf": callIndexOf,
	"replace": callReplace, "split": callSplit, "join": callJoin, "format": callFormat,
	"optional.unwrap": callUnwrap, "unwrapOpt": callUnwrap,
	"json": callJSON, "json.encode": callJSONEncode, "base64.decodeUrl": callDecodeURL, "base64.encodeUrl": callEncodeURL,
	rangeFunction: callRange, weighFunction: callWeigh,
}

// textOf returns "" for what is no string, which cel-go then refuses.
func textOf(value ref.Val) string {
	text, _ := value.(types.String)
	return string(text)
}

// sizeOf returns the number of items in a list, and 0 for anything else.
func sizeOf(value ref.Val) int {
	if list, ok := value.(traits.Lister); ok {
		return int(list.Size().(types.Int))
	}
	return 0
}

func callEquals(run *evaluation, function string, arguments []ref.Val) ref.Val {
	return types.Bool(run.equal(arguments[0], arguments[1]) == (function == operators.Equals))
}

func callIn(run *evaluation, _ string, arguments []ref.Val) ref.Val {
	list, ok := arguments[1].(traits.Lister)
	if !ok && arguments[0].Type() == types.BytesType {
		return types.WrapErr(errMapKeyType)
	} else if !ok {
		return nil
	}
	for item := range itemsOf(list) {
		if run.equal(arguments[0], item) {
			return types.True
		}
	}
	return types.False
}

func callHasValue(run *evaluation, _ string, arguments []ref.Val) ref.Val {
	if len(arguments) == 1 || arguments[0].Type() != types.OptionalType {
		return nil
	}
	return types.Bool(run.equal(arguments[0], types.OptionalOf(arguments[1])))
}

func callOperator(run *evaluation, operator string, arguments []ref.Val) ref.Val {
	left, right := arguments[0], arguments[1]
	if fits(operator, left) && fits(operator, right) {
		return nil
	}
	if _, isLoopsOwn := left.(traits.MutableLister); !isLoopsOwn {
		run.spend(itemCost * (sizeOf(left) + sizeOf(right)))
	}
	return run.calculate(operator, left, right)
}

// fits reports whether an int64 is sure to hold the result for two such operands.
func fits(operator string, value ref.Val) bool {
	limit := types.Int(1 << 62)
	if operator == operators.Multiply {
		limit = 1 << 31
	}
	number, ok := value.(types.Int)
	return ok && -limit < number && number < limit
}

func callNegate(run *evaluation, _ string, arguments []ref.Val) ref.Val {
	return run.calculate(operators.Subtract, types.IntZero, arguments[0])
}

func callConvert(run *evaluation, function string, arguments []ref.Val) ref.Val {
	result := run.convertNumber(arguments[0], function != overloads.TypeConvertDouble)
	if n, ok := asExact(result); ok && function == overloads.TypeConvertUint {
		if n.text[0] == '-' {
			return types.NoSuchOverloadErr()
		}
		if small, err := strconv.ParseUint(n.text, 10, 64); err == nil {
			return types.Uint(small)
		}
	}
	return result
}

func callString(_ *evaluation, _ string, arguments []ref.Val) ref.Val {
	switch value := arguments[0].(type) {
	case types.String:
		return value
	case types.Bytes, types.Int, types.Double, exactNumber:
		text, err := celText(value)
		if err != nil {
			return types.WrapErr(err)
		}
		return types.String(text)
	}
	return nil
}

func callMatches(run *evaluation, function string, arguments []ref.Val) ref.Val {
	text, ok := arguments[0].(types.String)
	if !ok {
		return types.NoSuchOverloadErr()
	}
	if refused := callByCharacter(run, function, arguments); refused != nil {
		return refused
	}
	p := run.patterns[arguments[1].(types.String)]
	run.spend(p.steps * (len(text) + 1))
	return types.Bool(p.MatchString(string(text)))
}

// callLetterCase works on bytes, so that it keeps those that are not UTF-8.
func callLetterCase(_ *evaluation, function string, arguments []ref.Val) ref.Val {
	text, ok := arguments[0].(types.String)
	if !ok {
		return nil
	}
	changed, first := []byte(text), byte('A')
	if function == "upperAscii" {
		first = 'a'
	}
	for i, c := range changed {
		if c-first < 26 {
			changed[i] ^= 'a' - 'A'
		}
	}
	return types.String(changed)
}

// callByCharacter refuses broken UTF-8, all of which cel-go would turn into one character.
func callByCharacter(run *evaluation, _ string, arguments []ref.Val) ref.Val {
	for _, argument := range arguments {
		if run.spend(utf8.UTFMax * lengthOf(argument)); !utf8.ValidString(textOf(argument)) {
			return types.WrapErr(errNotUTF8)
		}
	}
	return nil
}

func callIndexOf(run *evaluation, function string, arguments []ref.Val) ref.Val {
	run.spend(lengthOf(arguments[0]) * lengthOf(arguments[1]) / 8) // cel-go compares at every place.
	return callByCharacter(run, function, arguments)
}

// occurrences counts the second argument in the first, up to the limit that may be the last.
func occurrences(arguments []ref.Val) int {
	count := strings.Count(textOf(arguments[0]), textOf(arguments[1]))
	if limit, ok := arguments[len(arguments)-1].(types.Int); ok && limit >= 0 {
		return min(count, int(limit))
	}
	return count
}

func callReplace(run *evaluation, _ string, arguments []ref.Val) ref.Val {
	run.spend(occurrences(arguments) * lengthOf(arguments[2]))
	return nil
}

func callSplit(run *evaluation, _ string, arguments []ref.Val) ref.Val {
	run.spend(occurrences(arguments) * itemCost)
	return nil
}

func callJoin(run *evaluation, _ string, arguments []ref.Val) ref.Val {
	if list, ok := arguments[0].(traits.Lister); ok {
		for item := range itemsOf(list) {
			run.spend(itemCost + lengthOf(item) + lengthOf(arguments[len(arguments)-1]))
		}
	}
	return nil
}

// callFormat gives cel-go a number as a double if that is the same number, and else as text.
func callFormat(run *evaluation, function string, arguments []ref.Val) ref.Val {
	list, ok := arguments[1].(traits.Lister)
	if !ok {
		return nil
	}
	var items []ref.Val
	for item := range itemsOf(list) {
		switch value := item.(type) {
		case exactNumber:
			item = types.String(value.text)
			if near, err := strconv.ParseFloat(value.text, 64); err == nil && !value.whole && run.equal(value, types.Double(near)) {
				item = types.Double(near)
			}
		case traits.Lister, traits.Mapper:
			return types.NoSuchOverloadErr() // Its text would not show where an item ends.
		}
		run.spend(8*itemCost + 2*lengthOf(item))
		items = append(items, item)
	}
	arguments[1] = types.NewRefValList(types.DefaultTypeAdapter, items)
	return callByCharacter(run, function, arguments[:1])
}

func callUnwrap(run *evaluation, _ string, arguments []ref.Val) ref.Val {
	run.spend(itemCost * sizeOf(arguments[0]))
	return nil
}

func callJSON(run *evaluation, _ string, arguments []ref.Val) ref.Val {
	text, ok := arguments[0].(types.Bytes)
	if quoted, isString := arguments[0].(types.String); isString {
		text, ok = types.Bytes(quoted), true
	}
	if !ok {
		return nil
	}
	value, err := run.parseJSON(unwrapContainer(text))
	if err != nil {
		return types.WrapErr(errInnerNotJSON)
	}
	return value
}

func callJSONEncode(run *evaluation, _ string, arguments []ref.Val) ref.Val {
	return types.String(celWriter{run: run}.append(nil, arguments[0]))
}

func callDecodeURL(_ *evaluation, _ string, arguments []ref.Val) ref.Val {
	text, ok := arguments[0].(types.String)
	decoded, err := base64.RawURLEncoding.DecodeString(strings.TrimRight(string(text), "="))
	if !ok || err != nil {
		return nil
	}
	return types.Bytes(decoded)
}

func callEncodeURL(_ *evaluation, _ string, arguments []ref.Val) ref.Val {
	if raw, ok := arguments[0].(types.Bytes); ok {
		return types.String(base64.URLEncoding.EncodeToString(raw))
	}
	return nil
}

// callWeigh refuses bytes, which cel-go cannot hash.
func callWeigh(_ *evaluation, _ string, arguments []ref.Val) ref.Val {
	if arguments[0].Type() == types.BytesType {
		return types.WrapErr(errMapKeyType)
	}
	return arguments[0]
}

func callRange(run *evaluation, _ string, arguments []ref.Val) ref.Val {
	over := arguments[0]
	if m, ok := over.(traits.Mapper); ok {
		over = types.NewRefValList(types.DefaultTypeAdapter, run.sortedKeys(m))
	}
	if _, ok := over.(traits.Lister); !ok {
		return nil
	}
	run.spend(sizeOf(over) * int(arguments[1].(types.Int)) * itemCost / 2)
	return over
}
