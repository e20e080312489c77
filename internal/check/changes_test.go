package check

import (
	"fmt"
	"strings"
	"testing"

	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/internal/kafka/memlog"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/stream"
)

func TestAWindowIsComparedWithTheLongestOfTheLast(t *testing.T) {
	const minute = 60_000
	for _, test := range []struct {
		ambiguous string
		last      []int64
		want      string
	}{
		{"", nil, ""},
		{"", []int64{minute, 1}, ""},
		{"", []int64{minute, mark.Forever}, "warning:window"},
		{"1M", nil, "warning:window"},
		{"1M", []int64{minute}, "warning:window"},
		{"1M", []int64{1, minute + 1}, "fault:window"},
	} {
		spec := &stage.Spec{Definition: stage.Definition{WindowMs: minute}}
		var marks []*mark.Mark
		for _, lengthMs := range test.last {
			marks = append(marks, &mark.Mark{Time: mark.Time{Windows: []mark.Window{{LengthMs: lengthMs}}}})
		}
		var report Report
		if report.CheckChanges(spec, test.ambiguous, marks); concerns(&report) != test.want {
			t.Errorf("%+v gives %+v", test, report.Findings)
		}
	}
}

func TestARuleThatWasOneFieldIsKnownByItsHash(t *testing.T) {
	for was, want := range map[string]string{
		"key json:a,json:b":    "json:a,json:b",
		`key "json:a, json:b"`: `"json:a, json:b"`,
		"key json:a":           "",
	} {
		if got := joinedFields("key json:a json:b", mark.RuleHash(was)); got != want {
			t.Errorf("%s gives %q", was, got)
		}
	}
}

func TestTheSampleNamesTheUnitOfWrongTimestamps(t *testing.T) {
	const seconds = 1_700_000_000
	for unit, timestamp := range map[string]int64{"seconds": seconds, "microseconds": seconds * 1e6, "nanoseconds": seconds * 1e9} {
		log := memlog.New(nil)
		log.CreateTopic("in", 1, nil)
		_, err := log.Append("in", 0, stream.Record{Key: []byte("A"), TimestampMs: timestamp}, stream.Record{Key: []byte("B"), TimestampMs: seconds * 1e3})
		expect.NoError(t, err)
		// The second stage takes no ids.
		for _, st := range []stage.Definition{stage.Unseal(dedup.New(dedup.Fields("key"), dedup.Options{})), {HoldMs: 1}} {
			var report Report
			report.CheckIDs(t.Context(), Sampling{Cluster: log.Client("p", "in"), Spec: &stage.Spec{Input: "in", Definition: st}, Partitions: []int32{0}, Records: 10})
			want := fmt.Sprintf("the timestamps of 1 of 2 records (50%%) look like %s, not milliseconds (%d at 0/0 would be 2023-11-14T22:13:20Z)", unit, timestamp)
			if concerns(&report) != "warning:time-unit" || !strings.Contains(fmt.Sprint(report.Findings), want) {
				t.Errorf("the findings are %+v", report.Findings)
			}
		}
	}
}

func TestBrokersWithoutTopicIDsAreWarnedOf(t *testing.T) {
	f, report := soundFacts(), Report{}
	f.noTopicIDs = true
	if report.judge(f); concerns(&report) != "warning:topic-ids" {
		t.Errorf("the findings are %+v", report.Findings)
	}
}
