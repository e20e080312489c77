package field

import (
	"errors"
	"math"
	"math/big"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
)

const (
	// maxDigits bounds a number that is calculated with, and its exponent. One that is only
	// passed on may have any size.
	maxDigits = 1000
	// quotientPlaces is where a quotient that never ends is cut off.
	quotientPlaces = 50

	errLongNumber Unusable = "the expression calculates with a number of more than 1000 digits"
)

// exactNumber is a number that an int64 cannot hold. It keeps its spelling.
type exactNumber struct {
	text string
	// whole says that it divides as an integer does.
	whole bool
}

var exactNumberType = types.NewOpaqueType("number")

func spelledNumber(text string) exactNumber {
	return exactNumber{text, !strings.ContainsAny(text, ".eE")}
}

func (n exactNumber) Type() ref.Type { return exactNumberType }
func (n exactNumber) Value() any     { return n.text }

func (n exactNumber) Equal(other ref.Val) ref.Val { return types.Bool(ref.Val(n) == other) }

func (n exactNumber) IsZeroValue() bool {
	digits, _, _ := strings.Cut(strings.ToLower(n.text[:min(len(n.text), maxDigits)]), "e")
	return len(n.text) <= maxDigits && strings.Trim(digits, "-0.") == ""
}

func (n exactNumber) ConvertToNative(reflect.Type) (any, error) { return nil, errors.ErrUnsupported }

func (n exactNumber) ConvertToType(to ref.Type) ref.Val {
	switch {
	case to == types.StringType:
		return types.String(n.text)
	case to == types.TypeType && n.whole:
		return types.IntType
	case to == types.TypeType:
		return types.DoubleType
	}
	return types.NoSuchOverloadErr()
}

func isFinite(number types.Double) bool {
	return !math.IsNaN(float64(number)) && !math.IsInf(float64(number), 0)
}

// asExact converts any finite number. A double stands for its shortest spelling.
func asExact(value ref.Val) (_ exactNumber, ok bool) {
	switch value := value.(type) {
	case exactNumber:
		return value, true
	case types.Int:
		return exactNumber{strconv.FormatInt(int64(value), 10), true}, true
	case types.Uint:
		return exactNumber{strconv.FormatUint(uint64(value), 10), true}, true
	case types.Double:
		return exactNumber{strconv.FormatFloat(float64(value), 'g', -1, 64), false}, isFinite(value)
	}
	return exactNumber{}, false
}

var decimalText = regexp.MustCompile(`^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$`)

// fraction abandons the run if the number is too long.
func (run *evaluation) fraction(n exactNumber) *big.Rat {
	digits := len(n.text)
	if at := strings.IndexAny(n.text, "eE"); at >= 0 {
		exponent, _ := strconv.ParseInt(n.text[at+1:], 10, 16) // On overflow it is the largest.
		digits += int(max(exponent, -exponent))
	}
	if digits > maxDigits {
		run.abandon(errLongNumber)
	}
	run.spend(8*itemCost + 16*digits)
	fraction, _ := new(big.Rat).SetString(n.text)
	return fraction
}

// numberOf gives a result its shortest spelling. If whole, it cuts off the fraction.
func numberOf(fraction *big.Rat, whole bool) ref.Val {
	if whole {
		integer := new(big.Int).Quo(fraction.Num(), fraction.Denom())
		if integer.IsInt64() {
			return types.Int(integer.Int64())
		}
		return exactNumber{integer.String(), true}
	}
	places, ends := fraction.FloatPrec()
	if !ends {
		places += quotientPlaces
	}
	return exactNumber{fraction.FloatString(places), false}
}

// exactPair reports whether both operands are finite numbers.
func exactPair(left, right ref.Val) (a, b exactNumber, ok bool) {
	if a, ok = asExact(left); ok {
		b, ok = asExact(right)
	}
	return a, b, ok
}

// calculate applies an operator to two numbers of any kinds, or returns nil for other operands.
func (run *evaluation) calculate(operator string, left, right ref.Val) ref.Val {
	a, b, ok := exactPair(left, right)
	if !ok {
		return nil
	}
	x, y, whole := run.fraction(a), run.fraction(b), a.whole && b.whole
	switch operator {
	case operators.Equals:
		return types.Bool(x.Cmp(y) == 0)
	case operators.Less:
		return types.Bool(x.Cmp(y) < 0)
	case operators.LessEquals:
		return types.Bool(x.Cmp(y) <= 0)
	case operators.Greater:
		return types.Bool(x.Cmp(y) > 0)
	case operators.GreaterEquals:
		return types.Bool(x.Cmp(y) >= 0)
	case operators.Add:
		return numberOf(x.Add(x, y), whole)
	case operators.Subtract:
		return numberOf(x.Sub(x, y), whole)
	case operators.Multiply:
		return numberOf(x.Mul(x, y), whole)
	}
	switch {
	case y.Sign() == 0 || operator == operators.Modulo && !whole:
		return types.NoSuchOverloadErr()
	case operator == operators.Modulo:
		return numberOf(x.SetInt(new(big.Int).Rem(x.Num(), y.Num())), true)
	}
	return numberOf(x.Quo(x, y), whole)
}

// convertNumber is int(), uint() or double() of a number or of its text, or nil for anything else.
func (run *evaluation) convertNumber(value ref.Val, whole bool) ref.Val {
	n, ok := asExact(value)
	if text, isText := value.(types.String); isText && len(text) <= maxDigits && decimalText.MatchString(string(text)) {
		n = spelledNumber(string(text))
		ok = n.whole || !whole
	} else if isText {
		return types.NoSuchOverloadErr()
	}
	if !ok {
		return nil
	}
	return numberOf(run.fraction(n), whole)
}
