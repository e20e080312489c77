package field

import (
	"errors"
	"math"
	"reflect"
	"strconv"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
)

// parseJSON checks a whole text, and decodes only its top level.
func (run *evaluation) parseJSON(text []byte) (ref.Val, error) {
	s := scanner{text: text}
	if s.peek() == '{' {
		object := &jsonObject{run: run, text: text}
		return object, object.index()
	}
	if err := s.value(0, true); err != nil {
		return nil, err
	}
	if err := s.end(); err != nil {
		return nil, err
	}
	return run.decodeJSON(s.found), nil
}

// decodeJSON takes a well-formed value.
func (run *evaluation) decodeJSON(text []byte) ref.Val {
	switch text[0] {
	case '{':
		return &jsonObject{run: run, text: text}
	case '[':
		return run.decodeArray(text)
	case '"':
		return types.String(unquote(text))
	case 'n':
		return types.NullValue
	case 't', 'f':
		return types.Bool(text[0] == 't')
	}
	switch string(text) {
	case "NaN":
		return types.Double(math.NaN())
	case "Infinity":
		return types.Double(math.Inf(1))
	case "-Infinity":
		return types.Double(math.Inf(-1))
	case "-0":
	default:
		if number, err := strconv.ParseInt(string(text), 10, 64); err == nil {
			return types.Int(number)
		}
	}
	return spelledNumber(string(text))
}

func (run *evaluation) decodeArray(text []byte) ref.Val {
	run.spend(len(text))
	var items []ref.Val
	s := scanner{text: text, at: 1}
	for more := s.peek() != ']'; more; more = s.accept(',') {
		run.spend(itemCost)
		s.peek()
		start := s.at
		_ = s.value(1, false) // The text is well formed.
		items = append(items, run.decodeJSON(text[start:s.at]))
	}
	return types.NewRefValList(types.DefaultTypeAdapter, items)
}

// jsonObject is a map that finds its members when the first is asked for, and decodes each
// when it is. It belongs to one evaluation.
type jsonObject struct {
	run     *evaluation
	text    []byte
	indexed bool
	members []jsonMember
	// byName is made once searching has cost more than making it would. A repeated name has -1.
	byName   map[string]int
	searches int
}

type jsonMember struct {
	name, text []byte
	value      ref.Val
}

const searchesBeforeMap = 8

func (o *jsonObject) index() error {
	if o.indexed {
		return nil
	}
	run, first := o.run, len(o.run.members)
	run.spend(len(o.text))
	_, err := visitMembers(o.text, func(name, value []byte) error {
		run.spend(2 * itemCost)
		run.members = append(run.members, jsonMember{name: name, text: value})
		return nil
	})
	o.members, o.indexed = run.members[first:], true
	return err
}

// names returns byName.
func (o *jsonObject) names() map[string]int {
	if o.byName != nil {
		return o.byName
	}
	_ = o.index() // parseJSON has checked the text.
	o.byName = make(map[string]int, len(o.members))
	for i, member := range o.members {
		if _, repeated := o.byName[string(member.name)]; repeated {
			i = -1
		}
		o.byName[string(member.name)] = i
	}
	return o.byName
}

// search returns what names()[name] does.
func (o *jsonObject) search(name string) (at int, found bool) {
	if o.searches++; o.searches > searchesBeforeMap {
		at, found = o.names()[name]
		return at, found
	}
	_ = o.index() // parseJSON has checked the text.
	for i := range o.members {
		if string(o.members[i].name) != name {
			continue
		}
		if found {
			return -1, true
		}
		at, found = i, true
	}
	return at, found
}

// Find abandons the run at a repeated member, since parsers disagree on which one counts.
func (o *jsonObject) Find(key ref.Val) (ref.Val, bool) {
	name, ok := key.(types.String)
	if !ok {
		return nil, false
	}
	at, found := o.search(string(name))
	if !found {
		return nil, false
	}
	if at < 0 {
		o.run.abandon(errRepeated)
	}
	member := &o.members[at]
	if member.value == nil {
		member.value = o.run.decodeJSON(member.text)
	}
	return member.value, true
}

func (o *jsonObject) Get(key ref.Val) ref.Val {
	if value, found := o.Find(key); found {
		return value
	}
	return types.WrapErr(errNoKey)
}

func (o *jsonObject) Contains(key ref.Val) ref.Val {
	_, found := o.Find(key)
	return types.Bool(found)
}

func (o *jsonObject) Size() ref.Val {
	if len(o.names()) != len(o.members) {
		o.run.abandon(errRepeated)
	}
	return types.Int(len(o.members))
}

func (o *jsonObject) Iterator() traits.Iterator {
	names := make([]ref.Val, o.Size().(types.Int))
	for i, member := range o.members {
		o.run.spend(len(member.name))
		names[i] = types.String(member.name)
	}
	return types.NewRefValList(types.DefaultTypeAdapter, names).Iterator()
}

func (o *jsonObject) IsZeroValue() bool           { return o.Size() == types.IntZero }
func (o *jsonObject) Equal(other ref.Val) ref.Val { return types.Bool(o.run.equal(o, other)) }
func (o *jsonObject) Type() ref.Type              { return types.MapType }
func (o *jsonObject) Value() any                  { return o }

func (o *jsonObject) ConvertToNative(reflect.Type) (any, error) { return nil, errors.ErrUnsupported }

func (o *jsonObject) ConvertToType(to ref.Type) ref.Val {
	if to == types.TypeType {
		return types.MapType
	}
	return types.NoSuchOverloadErr()
}
