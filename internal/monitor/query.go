package monitor

import (
	"cmp"
	"net/url"
	"strconv"
	"strings"
)

// maxShown bounds any one list of the page, however often the reader asks for more.
const maxShown = 2000

// query is what a page wants to see. The server filters, sorts and cuts the lists, so
// that an answer stays small with thousands of partitions.
type query struct {
	// viewer is the page's own id.
	viewer string
	// words are those of the filter, in lower case.
	words []string
	// sortBy is a key of orders, or "" for the worst first.
	sortBy   string
	reversed bool
	// lengths has the lists that the reader has opened or lengthened, by their keys.
	lengths map[string]int
}

// parseQuery ignores what it does not understand.
func parseQuery(values url.Values) query {
	viewer := values.Get("viewer")
	q := query{
		viewer: strings.Clone(viewer[:min(len(viewer), 32)]), words: strings.Fields(strings.ToLower(values.Get("filter"))),
		sortBy: values.Get("sort"), reversed: values.Has("reversed"), lengths: map[string]int{},
	}
	for _, entry := range values["show"] {
		count, key, _ := strings.Cut(entry, " ")
		if length, err := strconv.Atoi(count); err == nil && length > 0 {
			q.lengths[key] = min(length, maxShown)
		}
	}
	return q
}

// matches reports whether each word of the filter is part of a name, or is "#" and the partition's number.
func (q query) matches(number int32, names ...string) bool {
	if len(q.words) == 0 {
		return true
	}
	text := strings.ToLower(strings.Join(names, " "))
	for _, word := range q.words {
		wanted, isNumber := strings.CutPrefix(word, "#")
		if isNumber && wanted != strconv.Itoa(int(number)) || !isNumber && !strings.Contains(text, word) {
			return false
		}
	}
	return true
}

// list is the start of a longer list. The page names Key to ask for more of it.
type list[Item any] struct {
	Key   string `json:"key"`
	Items []Item `json:"items,omitempty"`
	More  int    `json:"more,omitempty"`
}

// cut keeps as many items as the reader has asked for, or else the usual number.
func cut[Item any](q query, key string, items []Item, usual int) list[Item] {
	length := min(cmp.Or(q.lengths[key], usual), len(items))
	return list[Item]{key, items[:length], len(items) - length}
}

// orders put first what a reader who sorts by that column looks for: the first name, or the largest value.
var orders = map[string]func(a, b *figures) int{
	"name":       func(_, _ *figures) int { return 0 },
	"lag":        func(a, b *figures) int { return cmp.Compare(valueOr(b.Lag, -1), valueOr(a.Lag, -1)) },
	"in":         func(a, b *figures) int { return cmp.Compare(b.In, a.In) },
	"duplicates": func(a, b *figures) int { return cmp.Compare(b.duplicateShare(), a.duplicateShare()) },
	"commit":     func(a, b *figures) int { return cmp.Compare(valueOr(b.CommitAge, -1), valueOr(a.CommitAge, -1)) },
	"store":      func(a, b *figures) int { return cmp.Compare(valueOr(b.StoreBytes, -1), valueOr(a.StoreBytes, -1)) },
}

// compare orders two topics or two partitions. byName is how their names compare.
func (q query) compare(a, b *figures, byName int) int {
	order := orders[q.sortBy]
	if order == nil {
		order = worstFirst
	}
	if q.reversed {
		return -cmp.Or(order(a, b), byName)
	}
	return cmp.Or(order(a, b), byName)
}

func valueOr[Value any](value *Value, otherwise Value) Value {
	if value == nil {
		return otherwise
	}
	return *value
}
