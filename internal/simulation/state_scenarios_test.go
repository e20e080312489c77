package simulation

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/statelog"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// These histories are written by hand, for rules of the state topic that seeded ones seldom put to the test.

// A shared producer that nobody could fence may write after its successor.
func TestAFormerOwnersLateEntryIsPassedOver(t *testing.T) {
	playWithState(t, time.Hour, func(s *scenario) {
		s.expectToPass("a", "a")
		former := statelog.NewWriter(pipelineName, 0, s.committed().Mark(), statelog.Batch)
		s.runDuring(func() {
			s.feedAndWait("b")
			s.must(former.Write(nil, wallMs(), func(records []stream.Record) error {
				_, err := s.log.Append(stateTopicName, 0, records...)
				return err
			}))
			s.feedAndWait("c")
		})
		s.expectStateToKnow("a b c")
	})
}

func TestANewOwnerSealsBeforeItReads(t *testing.T) {
	playWithState(t, time.Hour, func(s *scenario) {
		s.run()
		var atStart mark.State
		s.onCall("Follow", 1, func() { atStart = s.committed().Mark().State })
		if s.run(); !atStart.Chained() || atStart.Last.Epoch != atStart.Epoch {
			s.t.Errorf("the owner has no entry yet: %+v", atStart)
		}
	})
}

func TestLaterEntriesDoNotHideALostEnd(t *testing.T) {
	playWithState(t, time.Hour, func(s *scenario) {
		s.runDuring(func() {
			s.feedAndWait("a")
			end := s.committed().Mark().State.End
			s.feedAndWait("b")
			s.must(s.log.Truncate(stateTopicName, 0, end+1))
			s.feed("c")
			time.Sleep(time.Minute)
		})
		s.expectStateToKnow("a b c")
	})
}

func TestAnIdleTaskMendsADeletedStateTopic(t *testing.T) {
	playWithState(t, time.Hour, func(s *scenario) {
		s.crashAfter(func() {
			s.feedAndWait("a")
			s.log.DeleteTopic(stateTopicName)
			time.Sleep(time.Minute)
		})
		s.expectStateToKnow("a")
	})
}

func TestAHoleThatOneMachineFindsIsMendedByAnother(t *testing.T) {
	playWithState(t, time.Hour, func(s *scenario) {
		s.expectToPass("a", "a")
		s.expectToPass("b", "b")
		records, disk := s.stateRecords(), s.disk
		s.overwrite(stateTopicName, records[len(records)/2].Key)
		s.loseHistory()
		s.loseDisk()
		s.expectStop(s.run(), offsets.OutputDeleted)
		s.disk = disk
		s.run()
		s.expectStateToKnow("a b")
	})
}

// The store has an entry whose mark is then lost, so the chain goes on without it.
func TestAStoreOnAnAbandonedBranchIsReplaced(t *testing.T) {
	playWithState(t, time.Hour, func(s *scenario) {
		s.run()
		s.onCall("Follow", 1, func() { s.feed("a") })
		s.runDuring(func() {
			time.Sleep(commitInterval * 3 / 2)
			s.cluster.dead.Store(true) // It saves its store, but cannot seal.
		})
		s.cluster.dead.Store(false)
		abandoned := s.disk
		s.setCommitted(mark.Commit{Offset: -1})
		s.loseDisk()
		s.expectToPass("a b", "b")
		s.disk = abandoned
		s.expectToPass("a b c", "c")
	})
}

// The chain's first entries have marks past "a", and only a later one has that id.
func TestAHalfLoadedStoreDoesNotOutliveItsTopic(t *testing.T) {
	for reads := 1; reads < 10; reads++ {
		play(t, func(s *scenario) {
			s.expectToPass("a", "a")
			s.spec.StateTopic = stateTopicName
			s.expectToPass("b", "b")
			s.loseDisk()
			ctx, cancel := context.WithTimeout(s.t.Context(), time.Minute)
			defer cancel()
			s.onCall(readState, reads, cancel)
			_ = s.newTask().Run(ctx)
			s.log.DeleteTopic(stateTopicName)
			s.expectToPass("a b c", "c")
		})
	}
}

// Judging the input again would take an id that the store has for a repeat, and not log it.
func TestARebuildLeavesTheTailToTheTask(t *testing.T) {
	playWithState(t, time.Hour, func(s *scenario) {
		s.expectToPass("a", "a")
		s.tear("b c")
		rebuild := s.partition()
		plan, err := rebuild.Plan(s.t.Context())
		s.must(err)
		_, err = rebuild.Replay(s.t.Context(), plan, nil)
		s.must(err, rebuild.Close())
		s.trim(outputTopic, s.outputEnd()-2)
		s.run()
		s.expectStateToKnow("a b c")
	})
}

func TestAGuardHoldsFromItsFirstBatch(t *testing.T) {
	for setting, loseTail := range map[[2]string]func(*scenario){
		{"cleanup.policy", "compact"}: func(s *scenario) { s.overwrite(outputTopic, []byte("other")) },
		{"retention.ms", "100"}:       func(s *scenario) { s.trim(outputTopic, s.outputEnd()) },
	} {
		playWithState(t, time.Hour, func(s *scenario) {
			s.crashAfter(func() {
				s.feedAndWait("a")
				s.setOutput(setting[0], setting[1])
				time.Sleep(10 * time.Second)
				s.cluster.dead.Store(true)
				s.feedAndWait("b c")
			})
			loseTail(s)
			s.expectToPass("a", "b c")
		})
	}
}

func TestCompactionThatHasEndedKeepsTheStateTopicOn(t *testing.T) {
	play(t, func(s *scenario) {
		s.setOutput("cleanup.policy", "compact")
		s.runDuring(func() {
			s.feedAndWait("a b")
			s.overwrite(outputTopic, []byte("a"))
			s.setOutput("cleanup.policy", "delete")
			time.Sleep(3 * time.Minute)
		})
		s.expectStateToKnow("a b")
	})
}

func TestTheCleanerOvertakesARecovery(t *testing.T) {
	playWithState(t, time.Hour, func(s *scenario) {
		s.setOutput("cleanup.policy", "compact")
		s.expectToPass("a", "a")
		s.tear("b c d")
		s.onCall("Commit", 1, func() { s.overwrite(outputTopic, []byte("c")) })
		s.expectToPass("a b c d e", "e")
	})
}

func TestTheTopicIsTrimmedAsIDsExpire(t *testing.T) {
	playWithState(t, 10*time.Second, func(s *scenario) {
		s.crashAfter(func() {
			for i := range 10 {
				s.feedAndWait(fmt.Sprint(i))
			}
		})
		restart := s.partition()
		plan, err := restart.Plan(s.t.Context())
		s.must(err, restart.Close())
		if first := s.stateRecords()[0].Offset; first < 10 || plan.FromBase {
			s.t.Errorf("the topic begins at offset %d; the store is loaded afresh: %v", first, plan.FromBase)
		}
		s.expectStateToKnow("9")
	})
}

func TestATopicOfIDsThatNeverExpireIsRewritten(t *testing.T) {
	playWithState(t, dedup.Forever, func(s *scenario) {
		s.options.RewriteBytes = 4000
		s.runDuring(func() {
			for range 50 {
				s.feedAndWait("a")
			}
		})
		if count := len(s.stateRecords()); count > 20 {
			s.t.Errorf("one id takes %d records", count)
		}
		s.expectStateToKnow("a")
	})
}

func TestATopicWithAnothersRecordsIsNotUsed(t *testing.T) {
	playWithState(t, time.Hour, func(s *scenario) {
		s.log.CreateTopic(stateTopicName, 1, nil)
		s.overwrite(stateTopicName, []byte("other"))
		s.expectStop(s.run(), offsets.StateUnusable)
		s.expectKeys(stateTopicName, "other")
	})
}

// The store alone has the old ids, and the entries alone the new one.
func TestACrashWhileTheTopicIsBeingFilled(t *testing.T) {
	var old []string
	for i := range 300 {
		old = append(old, fmt.Sprint(i))
	}
	for commits := 1; commits < 10; commits++ {
		play(t, func(s *scenario) {
			s.feed(strings.Join(old, " "))
			s.run()
			s.spec.StateTopic, s.options.RewriteIDs = stateTopicName, 1
			s.feed("a")
			s.crashAt(commits)
			s.loseHistory()
			s.run()
			s.expectToPass("0 299 a b", "b")
		})
	}
}

// Its last mark could otherwise stand in for offsets that are lost long afterwards.
func TestATopicThatIsTurnedOffIsEmptied(t *testing.T) {
	playWithState(t, time.Hour, func(s *scenario) {
		s.expectToPass("a", "a")
		s.spec.StateTopic = ""
		s.expectToPass("a b", "b")
		s.expectKeys(stateTopicName, "")
	})
}

// The id is preloaded at the present time, and passes in a backlog that is hours older.
func TestAForgottenIDStaysHiddenAfterItHasPassedAndExpired(t *testing.T) {
	playWithState(t, time.Hour, func(s *scenario) {
		run := func(key string, hoursAgo int64) {
			s.feedAt(key, wallMs()-hoursAgo*hourMs)
			s.run()
		}
		run("a", 9)
		s.edit(mark.Remember, "x", 0)
		s.run()
		// This store takes in the next changes together, so it keeps only the last, which has expired.
		away := s.disk.Clone()
		s.edit(mark.Forget, "x", 0)
		run("x", 9)
		run("b", 7)
		s.disk = away
		s.run()
		run("x", 7)
		s.expectKeys(outputTopic, "a x b x")
	})
}

func TestAPinnedOwnerWaitsForAnEditAndGoesOn(t *testing.T) {
	playWithState(t, time.Hour, func(s *scenario) {
		s.options.Pinned = true
		status := s.runDuring(func() {
			s.feedAndWait("a b")
			time.AfterFunc(time.Second, func() { s.feed("a b") })
			if attempts := s.edit(mark.Forget, "a b", 5*time.Second).Recoveries; attempts != 1 {
				s.t.Errorf("the edit took %d attempts", attempts)
			}
			s.feedAndWait("c")
		})
		if s.expectKeys(outputTopic, "a b a b c"); status.Stop != nil {
			s.t.Errorf("the owner has stopped: %v", status.Stop)
		}
	})
}
