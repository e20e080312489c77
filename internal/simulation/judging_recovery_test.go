package simulation

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/recovery"
	"example.com/kafka-dedup/internal/recovery/decide"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/stage/repartition"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

var (
	byKey    = dedup.Fields("key")
	byChange = byKey.Changed("json:v")
)

// updateOf makes a record of a word such as A=x@-90, whose timestamp is 90 s ago. A=- is a tombstone, and A=big is refused.
func updateOf(word string) stream.Record {
	rest, at, _ := strings.Cut(word, "@")
	key, value, _ := strings.Cut(rest, "=")
	shift, _ := time.ParseDuration(at + "s")
	r := stream.Record{Key: []byte(key), TimestampMs: wallMs() + shift.Milliseconds(), Headers: []stream.Header{stage.TextHeader("word", rest)}}
	if value != "-" {
		r.Value = fmt.Appendf(nil, `{"id":%q,"v":%q,"specversion":"1.0","source":"s","type":"t"}`, key, value)
	}
	if value == "big" {
		r.Value = append(r.Value, strings.Repeat(" ", 2*recordLimit)...)
	}
	return r
}

func (s *scenario) appendUpdates(words string) {
	for word := range strings.FieldsSeq(words) {
		_, err := s.log.Append(s.spec.Input, 0, updateOf(word))
		s.must(err)
	}
}

func (s *scenario) updatesIn(topic string, from int64) string {
	records, err := s.log.Records(topic, 0)
	s.must(err)
	var all []string
	for _, r := range records {
		if r.Offset >= from {
			all = append(all, string(r.Header("word")))
		}
	}
	return strings.Join(all, " ")
}

func (s *scenario) expectUpdates(words, want string) {
	s.t.Helper()
	end := s.outputEnd()
	s.appendUpdates(words)
	stop := s.run().Stop
	if got := s.updatesIn(outputTopic, end); got != want || stop != nil {
		s.t.Errorf("of %q, %q passed, want %q; the stop is %v; the output is %q", words, got, want, stop, s.updatesIn(outputTopic, 0))
	}
}

func (s *scenario) resolveStop(cause offsets.Cause) {
	s.t.Helper()
	s.expectStop(s.run(), cause)
	state := s.partition()
	facts, err := state.Facts(s.t.Context())
	s.must(err)
	remedy, err := recovery.Settle(s.t.Context(), facts, state.Answer, decide.Resolve)
	s.must(err, state.Close())
	s.log.SetOffset(pipelineName, s.spec.Input, 0, remedy.Commit)
}

func TestNoOldValueOutlivesTheLossOfALaterOne(t *testing.T) {
	for _, how := range []string{"store", "backup"} {
		t.Run(how, func(t *testing.T) {
			play(t, func(s *scenario) {
				s.judgeBy(byChange, dedup.Options{})
				s.expectUpdates("A=x", "A=x")
				old := s.disk.Clone()
				s.expectUpdates("A=y", "A=y")
				s.loseHistory()
				if s.disk = old; how == "backup" {
					s.backUpAndLoseDisk()
				}
				s.resolveStop(offsets.OutputDeleted)
				s.expectUpdates("A=x", "A=x")
			})
		})
	}
}

func TestAnObservedDuplicateOfAnEarlierRuleIsAChange(t *testing.T) {
	play(t, func(s *scenario) {
		s.judgeBy(byKey, dedup.Options{Observe: true})
		s.expectUpdates("A=x A=y", "A=x A=y")
		s.judgeBy(byChange, dedup.Options{})
		s.resolveStop(offsets.RuleChanged)
		s.expectUpdates("A=x", "A=x")
	})
}

func TestANewRuleTakesTheHighestVersion(t *testing.T) {
	play(t, func(s *scenario) {
		s.judgeBy(byChange, dedup.Options{})
		s.expectUpdates("A=1 A=3 A=2", "A=1 A=3 A=2")
		s.judgeBy(byKey.Newer("json:v"), dedup.Options{})
		s.resolveStop(offsets.RuleChanged)
		s.expectUpdates("A=3", "")
	})
}

func TestATombstoneIsAChangeAcrossARecreatedInput(t *testing.T) {
	for name, c := range map[string][2]string{"before": {"B=x B=y A=x A=-", "A=x@-1000"}, "after": {"B=x B=y A=x", "A=-@-1000 A=x@-1000"}} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *scenario) {
				s.judgeBy(dedup.Fields("json:id").Changed("json:v"), dedup.Options{})
				s.expectUpdates(c[0], c[0])
				s.log.DeleteTopic(inputTopic)
				s.log.CreateTopic(inputTopic, 1, nil)
				s.resolveStop(offsets.InputRecreated)
				s.expectUpdates(c[1], strings.ReplaceAll(c[1], "@-1000", ""))
			})
		})
	}
}

func TestATombstoneAmongCloudEventsIsAChangeAfterALostDisk(t *testing.T) {
	for _, lose := range []bool{false, true} {
		t.Run(fmt.Sprint(lose), func(t *testing.T) {
			play(t, func(s *scenario) {
				s.judgeBy(dedup.CloudEvents().Changed("json:v"), dedup.Options{})
				s.expectUpdates("A=x A=x A=-", "A=x A=-")
				if lose {
					s.loseDisk()
				}
				s.expectUpdates("A=x", "A=x")
			})
		})
	}
}

// The batch's report is published, and nothing else. The record that had moved the clock never passes.
func TestALateReportIsJudgedAgain(t *testing.T) {
	play(t, func(s *scenario) {
		s.log.CreateTopic(duplicatesTopic, 1, nil)
		s.judgeBy(byKey, dedup.Options{Window: time.Minute, OnLate: dedup.Drop, DeadLetterTopic: deadLetterTopic, DuplicatesTopic: duplicatesTopic})
		s.run()
		commit, disk, end := s.committed(), s.disk.Clone(), s.outputEnd()
		s.appendUpdates("B=big A=x@-90")
		s.run()
		s.must(s.log.Truncate(outputTopic, 0, end))
		s.setCommitted(commit)
		s.disk = disk
		s.limitOutput()
		s.expectUpdates("", "A=x")
	})
}

// A crash leaves output without its offset, as shared transactions do.
func TestALateDropInATailIsNotReplayed(t *testing.T) {
	for _, crash := range []bool{false, true} {
		t.Run(fmt.Sprint(crash), func(t *testing.T) {
			play(t, func(s *scenario) {
				s.judgeBy(byChange, dedup.Options{Window: time.Hour, OnLate: dedup.Drop})
				s.expectUpdates("A=x", "A=x")
				commit, disk := s.committed(), s.disk.Clone()
				s.expectUpdates("A=y@-7200 B=x", "B=x")
				if crash {
					s.setCommitted(commit)
					s.disk = disk
				}
				s.run()
				s.judgeBy(byChange, dedup.Options{Window: time.Hour})
				s.run()
				s.trim(outputTopic, s.outputEnd())
				s.loseDisk()
				s.expectStop(s.run(), offsets.OutputDeleted)
			})
		})
	}
}

func TestALatePassIsNotReplayedUnderAnotherPolicy(t *testing.T) {
	play(t, func(s *scenario) {
		s.judgeBy(byKey, dedup.Options{Window: time.Hour})
		s.expectUpdates("B=x A=x@-7200", "B=x A=x")
		s.judgeBy(byKey, dedup.Options{Window: time.Hour, OnLate: dedup.Drop})
		s.run()
		s.trim(outputTopic, s.outputEnd())
		s.loseDisk()
		s.expectStop(s.run(), offsets.OutputDeleted)
	})
}

// behindRouter makes the scenario's task the second stage. The result routes source offsets.
func (s *scenario) behindRouter() func(source int64, word string) {
	whole := s.spec
	s.spec = repartition.Receiver(whole)
	s.log.CreateTopic(s.spec.Input, 1, nil)
	s.cluster.Cluster = s.log.Client(pipelineName, s.spec.Input)
	router := repartition.Router(whole, 1)
	s.log.CreateTopic("stamped", 1, nil)
	router.Output = "stamped"
	first := &scenario{t: s.t, log: s.log, spec: router, wallMs: wallMs}
	first.loseDisk()
	first.cluster.Cluster = kafka.Routed(s.log.Client(router.Name, inputTopic), router.Output)
	return func(source int64, word string) {
		if word != "" {
			first.appendUpdates(word)
			first.runDuring(func() { time.Sleep(3 * time.Second) })
		}
		records, err := s.log.Records("stamped", 0)
		s.must(err)
		_, err = s.log.Append(s.spec.Input, 0, records[source])
		s.must(err)
	}
}

func TestIDsAreLearnedBehindARouter(t *testing.T) {
	play(t, func(s *scenario) {
		s.spec.StateTopic = stateTopicName
		route := s.behindRouter()
		route(0, "A=x")
		s.expectUpdates("", "A=x")
		route(1, "B=x")
		commit, disk := s.log.Offset(pipelineName, s.spec.Input, 0), s.disk.Clone()
		state, err := s.log.Bounds(stateTopicName, 0)
		s.run()
		s.must(err, s.log.Truncate(stateTopicName, 0, state.End))
		s.log.SetOffset(pipelineName, s.spec.Input, 0, commit)
		s.disk = disk
		s.crashAt(2) // After the resume point, before the tail's entry.
		s.log.DeleteTopic(outputTopic)
		s.log.CreateTopic(outputTopic, 1, nil)
		s.resolveStop(offsets.OutputRecreated)
		route(2, "A=x")
		route(3, "B=x")
		s.expectUpdates("", "")
	})
}

// The output is whole, and shows that the record never passed.
func TestRenewalsAreNotReplayedWithoutAMark(t *testing.T) {
	loseAll := func(s *scenario) {
		s.loseDisk()
		s.setCommitted(mark.Commit{Offset: -1})
		s.log.DeleteTopic(stateTopicName)
	}
	t.Run("skipped", func(t *testing.T) {
		play(t, func(s *scenario) {
			s.judgeBy(byKey.Renew(), dedup.Options{})
			s.limitOutput()
			s.appendUpdates("B=x A=big")
			s.resolveStop(offsets.RecordRefused)
			s.expectUpdates("C=x", "C=x")
			loseAll(s)
			s.resolveStop(offsets.StateLost)
			s.expectUpdates("A=x", "A=x")
		})
	})
	t.Run("old rule", func(t *testing.T) {
		play(t, func(s *scenario) {
			s.judgeBy(byKey, dedup.Options{})
			s.expectUpdates("A=x A=y", "A=x")
			s.judgeBy(byChange.Renew(), dedup.Options{})
			s.resolveStop(offsets.RuleChanged)
			s.expectUpdates("C=x", "C=x")
			loseAll(s)
			s.resolveStop(offsets.StateLost)
			s.expectUpdates("A=y", "A=y")
		})
	})
}

func TestARoutersRepeatOfARefusedRecordIsNotReplayed(t *testing.T) {
	play(t, func(s *scenario) {
		s.judgeBy(byKey.Renew(), dedup.Options{DeadLetterTopic: deadLetterTopic})
		route := s.behindRouter()
		s.limitOutput()
		route(0, "B=x")
		s.expectUpdates("", "B=x")
		route(1, "A=big")
		route(1, "")
		route(2, "C=x")
		// A late commit publishes the dead letter and C, with neither the entry's ids nor the offset.
		commit, disk := s.log.Offset(pipelineName, s.spec.Input, 0), s.disk.Clone()
		state, err := s.log.Bounds(stateTopicName, 0)
		s.run()
		s.must(err, s.log.Truncate(stateTopicName, 0, state.End))
		s.log.SetOffset(pipelineName, s.spec.Input, 0, commit)
		s.disk = disk
		route(3, "A=x")
		s.expectUpdates("", "A=x")
	})
}

// Under the old rule, the records of one key were spread over the partitions. This one has only the older.
func TestANewIDBehindARouterKeepsNoValues(t *testing.T) {
	play(t, func(s *scenario) {
		s.judgeBy(dedup.Fields("json:v"), dedup.Options{})
		whole := s.spec
		route := s.behindRouter()
		route(0, "A=x")
		s.expectUpdates("", "A=x")
		whole.Definition = stage.Unseal(dedup.New(byChange, dedup.Options{}))
		s.spec = repartition.Receiver(whole)
		s.resolveStop(offsets.RuleChanged)
		// Source offset 1, A=y, has passed on another partition.
		_, err := s.log.Append(inputTopic, 0, updateOf("A=y"))
		s.must(err)
		route(2, "A=x")
		s.expectUpdates("", "A=x")
	})
}

// The first time, the wall clock had kept the version's window from being renewed that far.
func TestARenewalFromTheFutureIsNotReplayed(t *testing.T) {
	play(t, func(s *scenario) {
		s.judgeBy(byKey.Newer("json:v").Renew(), dedup.Options{Window: 10 * time.Minute})
		s.expectUpdates("A=5 A=5@540", "A=5")
		time.Sleep(12 * time.Minute)
		s.expectUpdates("A=1", "A=1")
		s.loseDisk()
		s.log.DeleteTopic(stateTopicName)
		s.resolveStop(offsets.StateLost)
		s.expectUpdates("A=2", "A=2")
	})
}
