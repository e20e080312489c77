package field

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/xrash/smetrics"

	"example.com/kafka-dedup/stream"
)

// Explanation says why a field finds nothing in a record. Its texts have no control characters.
type Explanation struct {
	// Found says what the record has in the field's place. It may be "".
	Found string
	// Instead is a FIELD that is like the one given and does find something, or "".
	Instead string
	// Advice is the next step if there is no such field, or "".
	Advice string
	// Fields are those that the record has.
	Fields []string
	// OutsideValue says that the field reads the key or a header.
	OutsideValue bool
}

// Explainer looks into the records on which a field fails. One goroutine uses it at a time.
type Explainer struct {
	parser *Parser
	// decoders turn a key or a value into JSON, by the kind of field. They lack the kinds that have no schema.
	decoders map[string]Field
}

// NewExplainer does not contact the registry.
func NewExplainer(schemas Schemas) (*Explainer, error) {
	parser, err := NewParser(schemas)
	if err != nil {
		return nil, err
	}
	e := &Explainer{parser, map[string]Field{}}
	for kind, f := range map[string]format{"avro": avroFormat(avroDocumentPlan), "proto": protoFormat(protoDocumentPlan)} {
		for _, from := range []side{keySide, valueSide} {
			if decoder, err := parser.schemaField(kind, f, from, nil); err == nil {
				e.decoders[from.kind(kind)] = decoder
			}
		}
	}
	return e, nil
}

// Failing returns the first field of a rule that finds nothing in the record. For a preset it
// returns the zero Field, which an Explainer takes for the value as a whole.
func Failing(ids Identifier, record *stream.Record) Field {
	rule, _ := ids.(Rule)
	if e, ok := ids.(extended); ok && e.base.Identify(record, new(ID)) == nil {
		rule = e.more
	}
	for _, field := range rule {
		if _, err := field.Take(record); err != nil {
			return field
		}
	}
	return Field{}
}

// FieldsOf returns the fields that give the last parts of an id. A preset alone has none.
func FieldsOf(ids Identifier) []Field {
	if e, ok := ids.(extended); ok {
		return e.more
	}
	rule, _ := ids.(Rule)
	return rule
}

// Spells reports whether the field is an expression that has the text as a string of its own.
func (f Field) Spells(text []byte) bool {
	return f.reads != nil && (strings.Contains(f.name, "'"+string(text)+"'") || strings.Contains(f.name, `"`+string(text)+`"`))
}

// AppendCompared appends one of the fields of a Compared. It fails as Compared.Append does.
func (f Field) AppendCompared(dst []byte, record *stream.Record) ([]byte, error) {
	return f.compare(dst, record)
}

// Fields returns the fields that are compared.
func (c Compared) Fields() []Field { return c.fields }

// IsPresent reports whether the record has one of the fields of a Compared. It fails as Compared.Append does.
func (f Field) IsPresent(record *stream.Record) (bool, error) {
	value, err := f.compare(nil, record)
	switch {
	case err != nil:
		return false, err
	case requestOf(f).format == "proto":
		// Protobuf leaves out a field that has its default, so only the schema can tell.
		_, err = f.take(record)
		return !errors.Is(err, errNotInSchema), nil
	case requestOf(f).format == "cel":
		// An expression gives null, or an empty optional, for what it does not find.
		_, err = f.take(record)
		return !errors.Is(err, ErrAbsent), nil
	}
	return len(value) != 1 || value[0] != comparedAbsent && value[0] != comparedTombstone, nil
}

// schemaSuffix is what a schema file adds to a field's name.
var schemaSuffix = regexp.MustCompile(`\[schema=[0-9a-f]+\]$`)

// Text returns the field as a person would write it.
func (f Field) Text() string { return schemaSuffix.ReplaceAllString(f.name, "") }

// request is a field, taken apart again.
type request struct {
	// format is the kind without its side: json, avro, proto, header, key, cel and so on.
	format string
	from   side
	// target is nil unless the field has a path, names a header, or is an expression that only selects.
	target path
}

var onlySelects = regexp.MustCompile(`^value((?:\.\??\w+)+)$`)

func requestOf(f Field) (r request) {
	kind, argument, _ := strings.Cut(f.Text(), ":")
	r.format, r.from = strings.TrimPrefix(kind, "key-"), side(strings.HasPrefix(kind, "key"))
	switch r.format {
	case "header":
		r.target = path{{argument, -1}}
	case "cel":
		if match := onlySelects.FindStringSubmatch(argument); match != nil {
			r.target, _ = parsePath(strings.ReplaceAll(match[1], "?", "")) // It is names with dots between.
		}
	case "json", "avro", "proto":
		r.target, _ = parsePath(argument) // Only avro may have none.
	}
	return r
}

// Found is Explanation.Found alone, which costs much less.
func (e *Explainer) Found(f Field, record *stream.Record) string {
	r := requestOf(f)
	if r.format == "header" {
		return foundInHeaders(r.target[0].name, record)
	}
	switch p := e.open(r.from, record); {
	case r.format == "cel" && r.target == nil && !p.compressed:
		return "" // An expression may read anything, and has its own error.
	case p.format == "":
		return p.what
	case r.target == nil:
		return ""
	case p.format != r.format && r.format != "cel":
		return fmt.Sprintf("%v is %s, not %s", r.from, formatNames[p.format], formatNames[r.format])
	default:
		return foundAt(r.from, p.json, r.target)
	}
}

// Explain looks for the field that was meant, and tries it on the record.
func (e *Explainer) Explain(f Field, record *stream.Record) Explanation {
	return e.explain(f, record, func(Field, []byte) bool { return true })
}

// ExplainBeside is Explain for a field that tells the records of one id apart. It proposes
// nothing that is in the key or in the id, since that is the same in all of them.
func (e *Explainer) ExplainBeside(ids Identifier, f Field, record *stream.Record) Explanation {
	var id ID
	if ids.Identify(record, &id) != nil {
		id.Reset()
	}
	return e.explain(f, record, func(candidate Field, value []byte) bool {
		r := requestOf(candidate)
		return r.from != keySide && (candidate.reads == nil || !candidate.reads.key) && !bytes.Equal(value, record.Key) &&
			!slices.ContainsFunc(FieldsOf(ids), func(part Field) bool { return part.name == candidate.name }) &&
			!slices.ContainsFunc(id.Parts(), func(part []byte) bool { return bytes.Equal(part, value) })
	})
}

func (e *Explainer) explain(f Field, record *stream.Record, suits func(candidate Field, value []byte) bool) Explanation {
	r, x := requestOf(f), Explanation{Found: e.Found(f, record)}
	x.OutsideValue = r.from == keySide || r.format == "header" || f.reads != nil && (f.reads.key || f.reads.headers)
	all := e.leavesOf(record, r.from)
	for _, l := range all {
		x.Fields = append(x.Fields, l.field)
	}
	if LooksLikeSeveral(f.Text()) {
		x.Advice = "that is read as one field; for several, write each in full with commas between, as in json:a,json:b"
		return x
	}
	for _, l := range nearest(all, r.target) {
		candidate, err := e.parser.Field(l.field)
		if err == nil && (candidate.name == f.name || r.format == "cel" && slices.Equal(requestOf(candidate).target, r.target)) {
			return x // The field is the right one, and this record has nothing in it.
		} else if err != nil {
			continue
		}
		if value, err := candidate.Take(record); err == nil && suits(candidate, value) {
			x.Instead = l.field
			return x
		}
	}
	if r.format != "header" && r.format != "cel" {
		x.Advice = e.open(r.from, record).advice(r)
	}
	if _, err := f.takeOrNothing(record); errors.Is(err, errContainer) {
		x.Advice = "name one of the fields inside it, or several"
	} else if err != nil && r.format == "cel" && strings.Contains(f.name, "||") {
		x.Advice = fallbackHint
	}
	return x
}

func (f Field) takeOrNothing(record *stream.Record) ([]byte, error) {
	if f.take == nil {
		return nil, nil
	}
	return f.Take(record)
}

// nearest returns the few leaves that a path may have meant, the likeliest first.
func nearest(all []leaf, target path) []leaf {
	const most, unlike = 5, 100
	wanted := namesOf(target)
	whole := strings.Join(wanted, "")
	distance := func(l leaf) int {
		switch own := strings.Join(l.names, ""); {
		case whole == "":
		case own == whole:
			return 0
		case own == whole+"id":
			return 1
		case endsWith(l.names, whole), endsWith(wanted, own):
			return 1 + max(len(l.names)-len(wanted), len(wanted)-len(l.names))
		case len(whole) > 3 && len(own) <= len(whole)+2 && smetrics.WagnerFischer(own, whole, 1, 1, 2) <= 2:
			return unlike - 1
		}
		return unlike
	}
	near := slices.DeleteFunc(slices.Clone(all), func(l leaf) bool { return distance(l) >= unlike })
	slices.SortStableFunc(near, func(a, b leaf) int { return cmp.Compare(distance(a), distance(b)) })
	return near[:min(len(near), most)]
}

// endsWith reports whether the last few names spell a text.
func endsWith(names []string, text string) bool {
	for i := range names {
		if strings.Join(names[i:], "") == text {
			return true
		}
	}
	return false
}

var separators = strings.NewReplacer(".", "", "_", "", "-", "", " ", "")

// plainName is the same for order_id, orderId and Order.ID.
func plainName(name string) string { return separators.Replace(strings.ToLower(name)) }

func namesOf(target path) (names []string) {
	for _, next := range target {
		if next.index < 0 {
			names = append(names, plainName(next.name))
		}
	}
	return names
}
