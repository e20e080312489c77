package verify

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/stream"
)

// keyedTraffic is traffic that a compacted topic takes.
func (s *scene) keyedTraffic(random *rand.Rand, nowMs *int64, count int) {
	for range count {
		*nowMs += random.Int64N(800)
		s.append("in", stream.Record{Key: fmt.Append(nil, random.IntN(25)), Value: fmt.Append(nil, random.IntN(40)), TimestampMs: *nowMs - random.Int64N(3000)})
	}
}

// newCompactedScene has a compacted output, and takes the value for the id.
func newCompactedScene(t *testing.T, script string) *scene {
	s := newScene(t).withState()
	s.rule, s.options.OnBadRecord = dedup.Fields("value"), dedup.Pass
	expect.NoError(t, s.Configure("out", kafka.Config{"cleanup.policy": "compact", "delete.retention.ms": fmt.Sprint(24 * futureMs)}))
	s.runRows(script)
	return s
}

// runRows sends a record for each word: "k=a" has the key k and the value a, and "k" is a tombstone.
func (s *scene) runRows(script string) {
	for word := range strings.FieldsSeq(script) {
		key, value, hasValue := strings.Cut(word, "=")
		record := stream.Record{Key: []byte(key), TimestampMs: epochMs}
		if hasValue {
			record.Value = []byte(value)
		}
		s.append("in", record)
	}
	s.run("")
}

func TestOnlyALaterRecordWithItsKeyExplainsAMissingOne(t *testing.T) {
	s := newCompactedScene(t, "k=a j=b k=c i=a j=d")
	must(s.Compact("out", 0))(t)
	s.expectGaps("", whyIsCompacted)
	if got := s.summary.Partitions[0]; got.Passed != 4 || got.Duplicates != 1 {
		t.Errorf("the tally is %+v", got)
	}
	s.rewrite("out", without(1))
	s.expectGaps("lost 1, lost 4", whyIsCompacted)
	s.DeleteTopic("p-state")
	s.expectGaps("lost 1, lost 4", whyIsCompacted, whyMaybeCompacted, whyWinnerGone)
}

func TestOnlyAnExpiredTombstoneExplainsAMissingKey(t *testing.T) {
	s := newCompactedScene(t, "k=a k j=b")
	s.rewrite("out", func(r records) records { return r[2:] })
	s.expect("lost 0, lost 1")
	s.wallMs.Add(24 * futureMs)
	s.expect("")
}

func TestALossIsFoundWhenBothTopicsAreCompacted(t *testing.T) {
	s := newCompactedScene(t, "k=a k=b j=a i=c")
	expect.NoError(t, s.Configure("in", kafka.Config{"cleanup.policy": "compact"}))
	must(s.Compact("in", 0))(t)
	must(s.Compact("out", 0))(t)
	s.expectGaps("", whyIsCompacted, whyCompacted)

	// The pipeline moves past a new id, and neither the output nor the state topic gets it.
	s.append("in", stream.Record{Key: []byte("h"), Value: []byte("d"), TimestampMs: epochMs})
	m := s.mark()
	m.Input++
	s.commit(m)
	s.expectGaps("lost 4", whyIsCompacted, whyCompacted)
	s.rewrite("out", without(1))
	s.expectGaps("lost 3, lost 4", whyIsCompacted, whyCompacted)
	s.DeleteTopic("p-state")
	s.expectGaps("", whyIsCompacted, whyCompacted, whyWinnerGone)
}

func TestARepeatOfAnIDThatTheOutputHasLostIsFound(t *testing.T) {
	for name, lose := range map[string]func(*scene){
		"compaction": func(s *scene) { must(s.Compact("out", 0))(t) },
		"retention": func(s *scene) {
			expect.NoError(t, s.DeleteBefore("out", 0, 1))
			expect.NoError(t, s.DeleteBefore("in", 0, 1))
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newCompactedScene(t, "k=a k=b j=a")
			lose(s)
			if reasons := s.expect(""); slices.Contains(reasons, whyWinnerGone) {
				t.Errorf("the gaps are %q", reasons)
			}
			s.append("out", s.forge(len(s.read("in"))-1, 0, ""))
			s.expect("repeated 2")
		})
	}
}

func TestCompactionDuringTheAudit(t *testing.T) {
	s := newCompactedScene(t, "k=a j=b")
	s.adjust = func(o *Options) {
		o.Cluster = beforeScan{o.Cluster, func() {
			if s.bounds("in").End == 2 {
				s.runRows("k=c")
				must(s.Compact("out", 0))(t)
			}
		}}
	}
	if s.expect(""); len(s.read("out")) != 2 || s.summary.Judged() != 2 {
		t.Errorf("the output has %d records, and %d were judged", len(s.read("out")), s.summary.Judged())
	}
}

func TestAnyHonestChangelogWithAStateTopicRaisesNoAlarm(t *testing.T) {
	for seed := range uint64(seeds / 2) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			s, random := newScene(t).withState(), rand.New(rand.NewPCG(seed, 9))
			s.rule, s.options.Changelog = changelogRulesToTry[seed%5], true
			s.options.Window = []time.Duration{10 * time.Second, time.Hour}[random.IntN(2)]
			compacted, source := []string{"out", "in"}[:seed%3], &connector{random: random}
			for _, topic := range compacted {
				expect.NoError(t, s.Configure(topic, kafka.Config{"cleanup.policy": "compact"}))
			}
			for range 6 {
				s.sendChanges(source.next())
				s.run("")
				for _, topic := range compacted {
					if random.IntN(2) == 0 {
						must(s.Compact(topic, 0))(t)
					}
				}
				if input := s.read("in"); seed%5 == 4 && random.IntN(2) == 0 {
					if value := input[random.IntN(len(input))].Value; value != nil && !strings.ContainsAny(string(value), " @") {
						s.edit(mark.Forget, string(value))
					}
				}
				s.expect("")
			}
		})
	}
}
