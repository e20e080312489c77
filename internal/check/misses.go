package check

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.com/kafka-dedup/internal/config/setting"
	"example.com/kafka-dedup/internal/field"
	"example.com/kafka-dedup/stream"
)

// maxReasons bounds the reasons that are counted apart, since that of an expression may repeat a part of the record.
const maxReasons = 100

// misses are the records in which a field finds nothing.
type misses struct {
	count   int64
	reasons map[string]int64
	first   Place
	// explanation is about the record at explained: the first that has a value, if any has.
	explanation field.Explanation
	explained   Place
	hasValue    bool
}

func newMisses() misses { return misses{reasons: map[string]int64{}} }

func (m *misses) add(at Place, record *stream.Record, why error, explain func() field.Explanation) {
	if m.count++; m.count == 1 {
		m.first = at
	}
	if m.count == 1 || !m.hasValue && len(record.Value) > 0 {
		m.explanation, m.explained, m.hasValue = explain(), at, len(record.Value) > 0
	}
	reason := why.Error()
	if m.reasons[reason] == 0 && len(m.reasons) >= maxReasons {
		reason = "another reason"
	}
	m.reasons[reason]++
}

// String lists the commonest reasons.
func (m *misses) String() string {
	const most = 5
	reasons := slices.SortedFunc(maps.Keys(m.reasons), func(a, b string) int { return cmp.Or(cmp.Compare(m.reasons[b], m.reasons[a]), cmp.Compare(a, b)) })
	for i, reason := range reasons {
		reasons[i] = fmt.Sprintf("%s (%d)", printable(reason), m.reasons[reason])
	}
	if len(reasons) > most {
		reasons = append(reasons[:most], "and others")
	}
	return strings.Join(reasons, "; ")
}

func (m *misses) explain(f *Finding) {
	if f.Fields = m.explanation.Fields; m.explanation.Found != "" {
		f.Detail = fmt.Sprintf("at %v, %s", m.explained, m.explanation.Found)
	} else if len(f.Fields) > 0 {
		f.Detail = fmt.Sprintf("one such record is at %v", m.explained)
	}
}

// excuse completes the finding on a field that only some records lack, and which is therefore the right one.
func (m *misses) excuse(f *Finding, stops bool) {
	if f.Fix = "such records are never duplicates; choose where they go"; stops {
		f.Level, f.Fix = Fault, "each would stop its partition; choose the policy pass or dead-letter"
	}
	f.about(setting.OnBadRecord)
	m.explain(f)
}

// blame completes the finding on a field that no record has. names are the settings that may give it.
func (m *misses) blame(f *Finding, s *Sample, names ...setting.Name) {
	f.Level = Fault
	m.explain(f)
	switch x := m.explanation; {
	case x.Instead != "":
		f.Fix, f.Instead, f.Settings = "if that is the field you mean, write "+x.Instead, x.Instead, names[:1]
	case s.bareValues && x.OutsideValue:
		f.Fix = "the file has only values; for keys and headers, dump the topic with kcat -C -J -e"
	case x.Advice != "":
		f.Fix = x.Advice
	default:
		f.Fix, f.Settings = "compare the setting with that record", names
	}
}
