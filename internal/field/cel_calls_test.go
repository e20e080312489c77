package field

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"example.com/kafka-dedup/internal/testkit/expect"
)

// An upgrade of cel-go must not bring a function whose cost and exactness nobody has looked at.
func TestEachFunctionHasARuleOrNeedsNone(t *testing.T) {
	l, err := celLanguage()
	expect.NoError(t, err)
	without := slices.DeleteFunc(slices.Sorted(maps.Keys(l.Functions())), func(name string) bool { return callRules[name] != nil })
	const want = "!_ @not_strictly_false _&&_ _?._ _?_:_ _[?_] _[_] __not_strictly_false__ _in_ _||_ base64.decode base64.encode bool bytes contains " +
		"duration dyn endsWith first getDate getDayOfMonth getDayOfWeek getDayOfYear getFullYear getHours getMilliseconds getMinutes getMonth " +
		"getSeconds in last optional.none optional.of optional.ofNonZeroValue or orValue size startsWith timestamp trim type value"
	if got := strings.Join(without, " "); got != want {
		t.Errorf("the functions with no rule are\n%s, want\n%s", got, want)
	}
}

func TestEachFunctionTakesEachKindOfValue(t *testing.T) {
	const values = `[dyn(null), true, -1, 0, 1u, 0.5, '', 'a,%s', b'\xff', timestamp(1), duration('1s'), int, optional.none(), optional.of(value.a),
		{1: 2}, {0.5: 1}, ['a'], value.a, value.b, value.c, value.d, value.e, value.f]`
	const count, value = 23, `{"a":` + huge + `,"b":-0.10,"c":NaN,"d":{"a":[]},"e":[1e9,{}],"f":"\ud800"}`
	calls := strings.Fields(`A -A !A size(A) type(A) int(A) uint(A) double(A) string(A) bytes(A) bool(A) timestamp(A) duration(A) json(A) json.encode(A)
		base64.decode(A) base64.decodeUrl(A) base64.encode(A) base64.encodeUrl(A) strings.quote(A) A.trim() A.reverse() A.lowerAscii() A.join() A.matches('a')
		A.first() A.last() A.value() A.hasValue() A.unwrapOpt() optional.ofNonZeroValue(A) A.getHours() A.map(x,x) A.optMap(x,x) '%s%x'.format([A,A]) {A:1}.size()
		A+B A-B A*B A/B A%B A<B A==B (A)in(B) A[B] A[?B] A.orValue(B) A.hasValue(B) A.contains(B) A.indexOf(B) A.charAt(B) A.split(B) A.join(B) A.format(B) A.replace(B,B,1)`)
	operands := strings.NewReplacer("Ascii", "Ascii", "At", "At", "A", "dyn(l[int(key) % 100])", "B", "dyn(l[int(key) / 100])")
	for _, call := range calls {
		e, err := compileExpression("[" + values + "].map(l, " + operands.Replace(call) + ")[0]")
		expect.NoError(t, err)
		t.Run(call, func(t *testing.T) {
			for i := range count * count {
				// A seventh of the pairs keeps the test short.
				if i < count || i%7 == 0 && strings.Contains(call, "B") {
					checkExpression(t, e, keyed(fmt.Sprint(i/count*100+i%count), value))
				}
			}
		})
	}
}
