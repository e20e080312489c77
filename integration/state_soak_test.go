//go:build soak

package integration

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/kafka-dedup/integration/internal/harness"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/testkit/testbroker"
)

func TestSoakStateDamageWithAnotherSource(t *testing.T) {
	forEachStateDamage(t, func(t *testing.T, damage stateDamage) {
		p := damageWhileDown(t, damage)
		p.LoseDisk()
		p.Send("A B C")
		p.RunToEnd()
		p.Expect("A B C")
		expectMended(t, p)
	})
}

func compactEagerly(p *harness.Pipeline, topic string) {
	for name, value := range map[string]string{"cleanup.policy": "compact", "segment.ms": "100", "min.cleanable.dirty.ratio": "0.0"} {
		p.SetConfig(topic, name, value)
	}
}

// A task looks at its state topic only now and then, so these take a while.
func TestSoakStateDamageUnderARunningTask(t *testing.T) {
	forEachStateDamage(t, func(t *testing.T, damage stateDamage) {
		if strings.HasPrefix(damage.name, "compacted") {
			// A task does not read its entries back, so it cannot notice that keys were overwritten.
			damage.happen, damage.lacks = compactEagerly, ""
		}
		forEachProducer(t, 1, func(t *testing.T, p *harness.Pipeline) {
			p, topic := withState(p)
			traffic := p.Traffic(3)
			stopLoad := p.Load(traffic, 100)
			process := p.Start()
			before := p.WaitWhole()[0].State
			waitProgress(t, p)
			waitProgress(t, p)
			if damage.happen(p, topic); damage.lacks != "" {
				p.WaitMarks("that of a mended state topic", func(m *mark.Mark) bool {
					return m.State.Whole && (m.State.Chain != before.Chain || m.State.Base.End > before.Base.End)
				})
			}
			waitProgress(t, p)
			process.Kill().ExpectLines(0, "partition stopped")
			stopLoad()
			p.RunToEnd()
			expectAllKnown(t, p, traffic)
		})
	})
}

// The second pipeline finds the topic empty, so both write to it.
func TestSoakStateTwoPipelinesInOneTopic(t *testing.T) {
	t.Parallel()
	first, topic := withState(harness.New(t, 1).Pinned())
	second := harness.New(t, 1).Pinned().With("--state-topic", topic)
	fault, resume := pause(t, "before Send")
	first.Send("A B")
	second.Send("A C")
	paused := first.WithFaults(fault).Start("--exit-at-end").WaitLog("fault fired")
	second.RunToEnd()
	resume()
	paused.Wait()
	for _, p := range []*harness.Pipeline{first, second, first, second} {
		p.LoseDisk()
		p.Send("A B C")
		// Either a stop or the exact output will do.
		if process := p.Start("--exit-at-end"); process.Wait() == 0 {
			p.Check()
		} else {
			process.WaitExit(3).WaitLog("state topic "+topic, "records of pipeline")
			output := p.Read(p.Output)
			harness.Must(t, p.Compare(output, p.Model.Filter(p.Sent())[:len(output)]))
		}
	}
}

// Each crash is followed by a cleaning that leaves no tombstone, and by the loss of the disk
// and of the committed input.
func TestSoakStateKillAtEachStepWithACompactedOutput(t *testing.T) {
	t.Parallel()
	for _, step := range []string{
		"after Send", "after Send n=2", "after Send n=3", "after Send n=4", "after Flush records n=2", "after Flush records n=3",
		"after SendOffset records n=2", "after Commit records", "after Commit records n=2", "before Commit records n=3",
	} {
		t.Run(step, func(t *testing.T) {
			t.Parallel()
			forEachProducer(t, 1, func(t *testing.T, p *harness.Pipeline) {
				p = byHeader(p)
				p.CreateTopic(p.Output, compactable, "delete.retention.ms=1")
				sendRows(p, "a=1 b=2 b~3")
				p.RunToEnd()
				sendRows(p, "c=4 a=1 a=5 c~6")
				p.WithFaults("kill " + step).Start().WaitKilled()
				p.WithFaults("kill before Commit").Start().WaitKilled()
				published := len(p.Read(p.Output)) > 3
				p.Compact(p.Output)
				p.DeleteRecords(p.Input, 0, p.Committed()[0])
				p.LoseDisk()
				sendRows(p, "a=1 b=2 b~3 c=4 a=5 c~6 d=7")
				p.RunToEnd()
				expectRows(t, p, map[bool]string{true: "5 7", false: "1 4 5 6 7"}[published])
			})
		})
	}
}

// The cleaner works all the while, so a reader may miss records. Each one that it gets must
// be due, and it must end with the right table.
func TestSoakStateKillsBesideTheCleaner(t *testing.T) {
	t.Parallel()
	forEachProducer(t, 2, func(t *testing.T, p *harness.Pipeline) {
		p = byHeader(p)
		p.CreateTopic(p.Output, compactable, "segment.ms=200", "min.cleanable.dirty.ratio=0.0", "delete.retention.ms=1000")
		traffic := p.Traffic(4)
		traffic.AllKeyed, traffic.Rows = true, 500
		stopLoad := p.Load(traffic, 1000)
		seen := map[string]*kgo.Record{}
		for range 8 {
			killInTurn(t, p, 2)
			p.WithFaults("kill before Commit").Start().WaitKilled()
			for _, record := range p.Read(p.Output) {
				seen[fmt.Sprint(record.Partition, "/", record.Offset)] = record
			}
			for partition, offset := range p.Committed() {
				p.DeleteRecords(p.Input, int32(partition), offset)
			}
		}
		stopLoad()
		p.RunToEnd()
		due, table := map[string]*kgo.Record{}, map[string]*kgo.Record{}
		for _, record := range p.Model.Filter(p.Sent()) {
			due[p.Model.ID(record)], table[string(record.Key)] = record, record
		}
		for _, record := range seen {
			id := p.Model.ID(record)
			if due[id] == nil {
				t.Fatalf("%s has passed twice", id)
			}
			harness.Must(t, p.Compare([]*kgo.Record{record}, []*kgo.Record{due[id]}))
			delete(due, id)
		}
		if len(due) < len(seen)/10 {
			t.Fatalf("the reader has missed only %d records and seen %d, so the cleaner has done little", len(due), len(seen))
		}
		p.Compact(p.Output)
		rows := slices.DeleteFunc(slices.Collect(maps.Values(table)), func(record *kgo.Record) bool { return record.Value == nil })
		slices.SortFunc(rows, harness.ByPosition)
		harness.Must(t, p.Compare(p.Read(p.Output), rows))
	})
}

func TestSoakStateOutlivesRealRetention(t *testing.T) {
	t.Parallel()
	broker := harness.StartBroker(t, testbroker.Options{Settings: map[string]string{
		"log.retention.check.interval.ms": "200", "log.initial.task.delay.ms": "0",
	}})
	p := broker.New(t, 1, "retention.ms=-1").Together()
	p.CreateTopic(p.Output, "retention.ms=3000")
	p.Send("A - B")
	process := p.Start()
	p.WaitCaughtUp()
	process.Kill()
	p.WithFaults("kill before Commit").Start().WaitKilled()
	harness.Eventually(t, func() error {
		if start, end := p.Starts(p.Output)[0], p.Ends(p.Output)[0]; start < end || end < 3 {
			return fmt.Errorf("the output has the offsets %d to %d", start, end)
		}
		return nil
	})
	p.SetConfig(p.Output, "retention.ms", "86400000")
	p.Empty(p.Input)
	p.LoseDisk()
	p.Send("A C B")
	p.RunToEnd()
	expectKeys(t, p, "C")
}

// expectBounded fails once a state topic's keys and values take more than limit. It prints
// the peak of each of some periods, which periodOf tells from the first partition's mark.
func expectBounded(t *testing.T, p *harness.Pipeline, limit, periods int, periodOf func(*mark.Mark) int) {
	t.Helper()
	peaks := make([]int, periods)
	for {
		waitProgress(t, p)
		m := p.WaitWhole()[0]
		period, size := periodOf(m), 0
		if period >= periods {
			break
		}
		for _, record := range p.ReadAll(m.State.Topic) {
			size += len(record.Key) + len(record.Value)
		}
		if peaks[period] = max(peaks[period], size); size > limit {
			t.Fatalf("the topic has grown past %d bytes: %d", limit, peaks)
		}
	}
	t.Logf("the most bytes in each period: %d", peaks)
}

func TestSoakStateSizeLevelsOff(t *testing.T) {
	t.Parallel()
	const window, perSecond = 8 * time.Second, 2000
	// Seven records in ten have a new id, and the manual allows 72 bytes for each.
	const liveIDs = int(window/time.Second) * perSecond * 7 / 10
	forEachProducer(t, 2, func(t *testing.T, p *harness.Pipeline) {
		p.SetWindow(window)
		p, _ = withState(p)
		process := p.Start()
		p.WaitWhole()
		traffic := p.Traffic(5)
		traffic.Step = time.Second / perSecond
		stopLoad := p.Load(traffic, perSecond)
		expectBounded(t, p, 72*liveIDs, 10, func(m *mark.Mark) int { return int(time.UnixMilli(m.Clock).Sub(harness.Epoch) / window) })
		process.Kill().ExpectLines(0, "level=WARN", "state topic")
		stopLoad()
		p.RunToEnd()
		expectAllKnown(t, p, traffic)
	})
}

// Nothing expires, and records with no id add no id. But each batch has an entry, so only a rewrite frees the topic.
func TestSoakStateSizeLevelsOffWithAWindowOfForever(t *testing.T) {
	t.Parallel()
	const rewriteAt = 256 << 10
	p, _ := withState(harness.New(t, 1).Pinned().With("--window", "forever", "--commit-interval", "10ms"))
	traffic := p.Traffic(6)
	p.Produce(traffic.Next(1000)...)
	process := p.Start()
	traffic.NoneKeyed = true
	stopLoad := p.Load(traffic, 50)
	expectBounded(t, p, 2*rewriteAt, 3, func(m *mark.Mark) int { return int(m.State.Written / rewriteAt) })
	stopLoad()
	process.Stop()
	expectAllKnown(t, p, traffic)
}

// An idle task commits once a minute.
func TestSoakStateStaysAsItIsWhileIdle(t *testing.T) {
	t.Parallel()
	for _, window := range []string{"forever", "5s"} {
		t.Run(window, func(t *testing.T) {
			t.Parallel()
			p := harness.New(t, 2, compactable).Together().With("--window", window)
			p.Send("A B")
			p.Start()
			p.Expect("A B")
			var ends [2][]int64
			for i := range ends {
				since := time.Now().Add(10 * time.Second).UnixMilli()
				p.WaitMarks("committed anew", func(m *mark.Mark) bool { return m.CommittedMs > since })
				ends[i] = p.Ends(p.Name + "-state")
			}
			if !slices.Equal(ends[0], ends[1]) {
				t.Errorf("in an idle minute the state topic's ends went from %v to %v", ends[0], ends[1])
			}
		})
	}
}
