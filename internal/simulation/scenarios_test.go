package simulation

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/stage/repartition"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/internal/store/memdb"
	"example.com/kafka-dedup/internal/task"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// These histories are written by hand, for rules that seeded ones cannot judge or seldom reach.

func TestARecordAfterASilenceIsCommittedAtOnce(t *testing.T) {
	play(t, func(s *scenario) {
		s.runDuring(func() {
			time.Sleep(10 * commitInterval)
			s.feed("a")
			time.Sleep(commitInterval / 10)
			s.expectKeys(outputTopic, "a")
		})
	})
}

func TestABacklogIsCommittedEachInterval(t *testing.T) {
	play(t, func(s *scenario) {
		s.feed(strings.Repeat("a ", 20_000))
		s.cluster.before = func(call string) {
			if call == "Read" {
				time.Sleep(commitInterval / 4)
			}
		}
		s.runDuring(func() {
			if time.Sleep(3 * commitInterval); s.committed().Offset <= 0 {
				s.t.Error("nothing is committed")
			}
		})
	})
}

func TestARevokedTaskFinishesItsBatch(t *testing.T) {
	play(t, func(s *scenario) {
		ctx, cancel := context.WithCancel(s.t.Context())
		s.feed("a")
		s.cluster.before = func(call string) {
			if call == "Read" {
				cancel()
				synctest.Wait()
			}
		}
		_ = s.newTask().Run(ctx)
		s.expectKeys(outputTopic, "a")
	})
}

// Only a record that is too close to call is sent to be refused, and only the first such.
func TestRefusalsCostFewTransactions(t *testing.T) {
	for valueBytes, recoveries := range map[int]int64{2 * recordLimit: 1, recordLimit - 100: 2} {
		play(t, func(s *scenario) {
			s.limitOutput()
			for _, key := range []string{"a", "b", "c"} {
				s.append(key, valueBytes)
			}
			if got := s.run().Recoveries; got != recoveries {
				s.t.Errorf("values of %d bytes took %d recoveries, want %d", valueBytes, got, recoveries)
			}
			s.expectKeys(deadLetterTopic, "a b c")
		})
	}
}

func TestAWrongClockRefusesNothing(t *testing.T) {
	play(t, func(s *scenario) {
		s.must(s.log.Configure(outputTopic, kafka.Config{"message.timestamp.after.max.ms": "1000"}))
		s.wallMs = func() int64 { return wallMs() - hourMs }
		s.feed("a")
		s.run()
		s.expectKeys(outputTopic, "a")
	})
}

func TestAPlanBesideALiveTask(t *testing.T) {
	play(t, func(s *scenario) {
		beside := s.partition()
		beside.Disk, beside.Cluster = &memdb.Dir{}, &hooked{Cluster: s.cluster.Cluster, before: func(call string) {
			if call == "Committed" {
				s.feed("a")
				s.run()
			}
		}}
		_, err := beside.Plan(s.t.Context())
		s.must(err, beside.Close())
	})
}

func TestABackupReplacesWhatTheTopicsHaveLost(t *testing.T) {
	play(t, func(s *scenario) {
		s.feed("a b")
		s.run()
		s.backUpAndLoseDisk()
		s.trim(inputTopic, 1)
		s.trim(outputTopic, 1)
		s.feed("a c")
		s.run()
		s.expectKeys(outputTopic, "b c")
	})
}

func TestARecreatedInputWithoutAnID(t *testing.T) {
	play(t, func(s *scenario) {
		s.cluster.noIDs = true
		s.feed("a b")
		s.expectStop(s.runDuring(func() {
			time.Sleep(10 * time.Second)
			s.log.DeleteTopic(inputTopic)
			s.log.CreateTopic(inputTopic, 1, nil)
			s.feed("x y z")
			time.Sleep(10 * time.Second)
		}), offsets.InputRecreated)
		s.expectKeys(outputTopic, "a b")
	})
}

func TestAnInputThatWasCompactedReplacesNoOutput(t *testing.T) {
	play(t, func(s *scenario) {
		s.feed("a b")
		s.must(s.log.Configure(inputTopic, kafka.Config{"cleanup.policy": "compact"}))
		s.run()
		s.must(s.log.Configure(inputTopic, kafka.Config{"cleanup.policy": "delete"}))
		s.trim(outputTopic, 1)
		s.loseDisk()
		s.expectStop(s.run(), offsets.OutputDeleted)
	})
}

func TestACompactedInputStopsAStageThatHolds(t *testing.T) {
	play(t, func(s *scenario) {
		s.useSort(time.Second)
		s.must(s.log.Configure(inputTopic, kafka.Config{"cleanup.policy": "compact"}))
		s.expectStop(s.run(), offsets.InputCompacted)
	})
}

func TestAnotherNameStops(t *testing.T) {
	play(t, func(s *scenario) {
		s.feed("a b")
		s.run()
		s.spec.Name, s.cluster.Cluster, s.disk = "other", s.log.Client("other", inputTopic), &memdb.Dir{}
		s.expectStop(s.run(), offsets.OtherPipeline)
	})
}

func TestAMarkClaimsNoMarkerThatCameEarly(t *testing.T) {
	play(t, func(s *scenario) {
		s.feed("a")
		s.cluster.before = func(call string) {
			if call == "End" {
				s.cluster.producer.HoldCommit().Arrive()
			}
		}
		s.must((&task.Manual{Task: s.newTask()}).Commit(s.t.Context()))
		if m, end := s.committed().Mark(), s.outputEnd(); m.NextOutput() != end {
			s.t.Errorf("the next record will lie at offset %d, but the mark is %v", end, m)
		}
	})
}

func TestTheOriginIsCommittedBeforeAnyRecord(t *testing.T) {
	play(t, func(s *scenario) {
		s.spec.Start.Latest = true
		s.feed("a")
		s.cluster.before = func(call string) {
			if call == "Follow" && s.committed().Offset != 1 {
				s.t.Errorf("the input is read while the commit is %v", s.committed())
			}
		}
		s.run()
	})
}

func TestAFailedCommitLeavesTheStoreBehind(t *testing.T) {
	play(t, func(s *scenario) {
		s.feed("a")
		p := s.partition()
		manual := task.Manual{Task: task.New(p, task.Options{Until: task.NoEnd})}
		ctx, cancel := context.WithCancel(s.t.Context())
		s.must(manual.Advance(ctx))
		cancel()
		if err := manual.Commit(ctx); err == nil || p.Store().Mark().Input != 0 {
			s.t.Errorf("the commit gave %v, and the store is at %v", err, p.Store().Mark())
		}
		s.must(p.Close())
	})
}

func TestStaleFactsStopNothing(t *testing.T) {
	play(t, func(s *scenario) {
		s.feed("a")
		s.run()
		s.cluster.before = func(call string) {
			if call == "Bounds of "+inputTopic {
				s.cluster.before = nil
				s.loseDisk() // The rival has its own.
				s.feed("b")
				s.runDuring(func() { time.Sleep(time.Second) })
				s.trim(inputTopic, 2)
			}
		}
		if stop := s.run().Stop; stop != nil {
			s.t.Error(stop)
		}
	})
}

func TestAStoreAheadOfTheCommitGivesTheResumePoint(t *testing.T) {
	play(t, func(s *scenario) {
		s.feed("a")
		s.run()
		earlier := s.committed()
		s.feed("b")
		s.run()
		s.setCommitted(earlier)
		s.trim(outputTopic, s.outputEnd())
		s.feed("b c")
		s.run()
		s.expectKeys(outputTopic, "c")
	})
}

// With the mark lost, all before the output's first record counts as learned.
func TestARefusedIDIsNeverLearned(t *testing.T) {
	play(t, func(s *scenario) {
		s.spec.Start = stage.Start{TimeMs: wallMs(), Learn: true}
		s.limitOutput()
		s.append("a", 2*recordLimit)
		s.feed("b")
		s.run()
		s.setCommitted(mark.Commit{Offset: -1})
		s.loseDisk()
		s.run()
		s.loseDisk()
		s.feed("a")
		s.run()
		s.expectKeys(outputTopic, "b a")
	})
}

// The second a is a duplicate of the learned one, so it must not keep the third out.
func TestAReplayUsesLearnedIDsThatHaveExpired(t *testing.T) {
	play(t, func(s *scenario) {
		s.use(dedup.Options{Window: 10 * time.Minute})
		s.spec.Start = stage.Start{Latest: true, Learn: true}
		for _, keys := range []string{"a", "a b", "c"} {
			time.Sleep(5 * time.Minute)
			s.feed(keys)
			s.run()
		}
		s.trim(outputTopic, 1)
		s.loseDisk()
		s.feed("a")
		s.run()
		s.expectKeys(outputTopic, "c a")
	})
}

func TestAStoreOrBackupOfAbortedRecordsIsNotUsed(t *testing.T) {
	for _, inBackup := range []bool{false, true} {
		play(t, func(s *scenario) {
			s.feed("a")
			s.run()
			earlier := s.committed()
			s.skipMarkers(outputTopic)
			s.feed("b")
			s.runDuring(func() { time.Sleep(time.Second) })
			s.log.SkipMarkers(nil)
			if s.setCommitted(earlier); inBackup {
				s.backUpAndLoseDisk()
			}
			s.run()
			s.expectKeys(outputTopic, "a b")
		})
	}
}

// Compaction leaves only the observed duplicate, which does not show that its id has passed.
func TestCompactionWhileNoTaskRanIsFoundByCounting(t *testing.T) {
	play(t, func(s *scenario) {
		s.use(dedup.Options{Observe: true})
		s.feed("a a")
		s.run()
		_, err := s.log.Compact(outputTopic, 0)
		s.must(err)
		s.loseDisk()
		s.use(dedup.Options{})
		s.feed("a")
		s.run()
		s.expectKeys(outputTopic, "a")
	})
}

func TestAHeaderGivesTheOldestHeldOffset(t *testing.T) {
	play(t, func(s *scenario) {
		s.useSort(time.Second)
		for _, key := range []string{"a", "b"} {
			s.feed(key)
			s.run()
		}
		s.setCommitted(mark.Commit{Offset: -1})
		s.loseDisk()
		s.trim(inputTopic, 1)
		s.feed("c")
		s.run()
		s.expectKeys(outputTopic, "a b c")
	})
}

// The old store holds a record that has since become a dead letter. Neither the
// input's position nor the output's has moved.
func TestAStoreOlderThanTheBaseIsReplaced(t *testing.T) {
	play(t, func(s *scenario) {
		s.useSort(2 * time.Minute)
		s.limitOutput()
		s.append("a", 2*recordLimit)
		s.run()
		old := s.disk.Clone()
		s.runDuring(func() { time.Sleep(5 * time.Minute) })
		s.disk = old
		s.feed("b")
		s.runDuring(func() { time.Sleep(5 * time.Minute) })
		s.expectKeys(deadLetterTopic, "a")
	})
}

func TestAHalfRebuiltStoreIsReplaced(t *testing.T) {
	play(t, func(s *scenario) {
		s.useSort(time.Hour)
		s.feed("a")
		s.run()
		p := s.partition()
		facts, err := p.Facts(s.t.Context())
		s.must(err)
		facts.Stored = new(*facts.Stored)
		facts.Stored.Holding.Partial = true
		plan, err := p.PlanFrom(s.t.Context(), facts)
		if s.must(err, p.Close()); !plan.Discard {
			s.t.Error("the store is kept")
		}
	})
}

func TestThinningHastensNoDeadline(t *testing.T) {
	m := mark.Mark{Holding: mark.Holding{On: true}}
	for m.Input = 1; m.Input <= 100; m.Input++ {
		m.NoteRead(m.Input)
	}
	for offset := range int64(100) {
		if readMs := m.ReadBy(offset); readMs <= offset {
			t.Errorf("offset %d counts as read at %d ms, but was read at %d", offset, readMs, offset+1)
		}
	}
}

// watched shows each step's input to see.
type watched struct {
	stage.Stage
	see func(*stage.Input)
}

func (w watched) Process(in *stage.Input, out *stage.Effects) error {
	w.see(in)
	return w.Stage.Process(in, out)
}

func TestTheWallClockReleasesOnlyFromACommit(t *testing.T) {
	play(t, func(s *scenario) {
		s.useSort(time.Second)
		newStage := s.spec.New
		s.spec.New = func(ids *store.Store) (stage.Stage, error) {
			inner, err := newStage(ids)
			return watched{inner, func(in *stage.Input) {
				if committed := s.committed().Mark().Input; in.CaughtUpMs > 0 && in.Mark.Input > committed {
					s.t.Errorf("the stage may release at input offset %d, but only %d is committed", in.Mark.Input, committed)
				}
			}}, err
		}
		s.runDuring(func() {
			for _, pause := range []time.Duration{10 * time.Second, commitInterval / 10, 10 * time.Second} {
				s.feed("a")
				time.Sleep(pause)
			}
		})
		s.expectKeys(outputTopic, "a a a")
	})
}

func TestARouterResendsWhatAnAbortHasTaken(t *testing.T) {
	play(t, func(s *scenario) {
		s.spec = repartition.Router(s.spec, 1)
		s.log.CreateTopic(s.spec.Output, 1, nil)
		s.cluster.Cluster = kafka.Routed(s.log.Client(s.spec.Name, inputTopic), s.spec.Output)
		s.skipMarkers(s.spec.Output)
		s.runDuring(func() {
			for _, key := range []string{"a", "b"} {
				s.feed(key)
				time.Sleep(kafka.MarkerTimeout / 2)
			}
		})
		s.log.SkipMarkers(nil)
		s.log.AbortHanging(s.spec.Name+"-0", s.spec.Output)
		s.run()
		s.expectKeys(s.spec.Output, "a b")
	})
}

func TestARebuildFromTheInputLetsAnObservedReplayEnd(t *testing.T) {
	for name, loseOutput := range map[string]func(*scenario){
		"retention": func(s *scenario) { s.trim(outputTopic, s.outputEnd()) },
		"compaction": func(s *scenario) {
			_, err := s.log.Compact(outputTopic, 0)
			s.must(err)
		},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *scenario) {
				update := func(key string, positions ...int) {
					for _, position := range positions {
						value := fmt.Appendf(nil, `{"op":"u","after":{"n":%d},"source":{"connector":"postgresql","lsn":%[1]d}}`, position)
						_, err := s.log.Append(inputTopic, 0, stream.Record{Key: []byte(key), Value: value, TimestampMs: wallMs()})
						s.must(err)
					}
				}
				run := func(observe bool) {
					s.spec.Definition = stage.Unseal(dedup.New(dedup.Debezium(), dedup.Options{Changelog: true, Observe: observe}))
					s.run()
				}
				// The replay has brought a up to date again, and left b at an old change.
				update("a", 1, 2)
				update("b", 3, 4)
				update("a", 1, 2)
				update("b", 3)
				run(true)
				s.expectKeys(outputTopic, "a a b b a a b")
				loseOutput(s)
				s.loseDisk()
				end := s.outputEnd()

				// The end of that replay must pass. Another replay of a is dropped.
				update("b", 4)
				update("a", 1, 2)
				run(false)
				s.trim(outputTopic, end)
				s.expectKeys(outputTopic, "b")
			})
		})
	}
}
