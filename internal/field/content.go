package field

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"example.com/kafka-dedup/stream"
)

// ignored holds, by name, the members to leave out (nil) or to look into.
type ignored map[string]ignored

func (i ignored) add(target path) {
	name := target[0].name
	inner, known := i[name]
	switch {
	case len(target) == 1:
		i[name] = nil
	case !known:
		i[name] = ignored{}
		i[name].add(target[1:])
	case inner != nil:
		inner.add(target[1:])
	}
}

func parseContentExcept(list string) (Field, error) {
	var targets []path
	for _, text := range splitPaths(list) {
		target, err := parsePath(strings.TrimSpace(text))
		if err != nil {
			return Field{}, err
		}
		if slices.ContainsFunc(target, func(s step) bool { return s.index >= 0 }) {
			return Field{}, errors.New("an ignored path has no indices: order.items.retry ignores retry in every item")
		}
		targets = append(targets, target)
	}
	return contentField(targets), nil
}

// splitPaths cuts at the commas outside quotes.
func splitPaths(list string) (texts []string) {
	for bare := range strings.SplitSeq(blankQuotes(list), ",") {
		texts, list = append(texts, list[:len(bare)]), strings.TrimPrefix(list[len(bare):], ",")
	}
	return texts
}

func contentField(targets []path) Field {
	name, except := "content", ignored{}
	var names []string
	for _, target := range targets {
		except.add(target)
		names = append(names, strconv.QuoteToASCII(target.String()))
	}
	if slices.Sort(names); len(names) > 0 {
		name += "-except:" + strings.Join(slices.Compact(names), ",")
	}
	return Field{name: name, fromValue: true, compare: compareContent(except), take: func(record *stream.Record) (taken, error) {
		if err := checkSize(record.Value); err != nil {
			return taken{}, err
		}
		content, err := canonicalJSON(unwrap(record.Value), except)
		if err == nil && slices.Contains([]string{"{}", "[]", `""`, "null", "NaN", "Infinity", "-Infinity"}, string(content.bytes)) {
			return taken{}, ErrAbsent
		}
		return content, err
	}}
}
