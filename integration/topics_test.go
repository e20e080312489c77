package integration

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/kafka-dedup/integration/internal/harness"
	"example.com/kafka-dedup/internal/testkit/testbroker"
)

func TestAnOutputThatWasCompacted(t *testing.T) {
	t.Parallel()
	broker := harness.StartBroker(t, testbroker.Options{Settings: map[string]string{"log.cleaner.backoff.ms": "100"}})
	// The ids differ and the keys do not, so compaction takes ids away.
	send := func(p *harness.Pipeline, ids string) {
		for id := range strings.FieldsSeq(ids) {
			p.Produce(&kgo.Record{Key: []byte("k"), Value: []byte(id)})
		}
	}
	start := func(t *testing.T) (*harness.Pipeline, *harness.Process) {
		p := broker.New(t, 1)
		p.Flags = []string{"--id", "value"}
		send(p, "A B C")
		process := p.Start()
		p.WaitCaughtUp()
		return p, process
	}
	compact := func(t *testing.T, p *harness.Pipeline) {
		for name, value := range map[string]string{"cleanup.policy": "compact", "segment.ms": "100", "min.cleanable.dirty.ratio": "0.0"} {
			p.SetConfig(p.Output, name, value)
		}
		client := broker.Client(t)
		harness.Eventually(t, func() error {
			// Only a record rolls the segment.
			harness.Must(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: p.Output, Key: []byte("filler")}).FirstErr())
			if records := p.Read(p.Output); string(records[0].Value) != "C" {
				return fmt.Errorf("the output still begins with %s", records[0].Value)
			}
			return nil
		})
		p.SetConfig(p.Output, "cleanup.policy", "delete")
		harness.Eventually(t, func() error {
			if policy := p.Config(p.Output)["cleanup.policy"]; policy != "delete" {
				return fmt.Errorf("the policy is %s", policy)
			}
			return nil
		})
	}
	t.Run("while no worker runs, and the input is gone", func(t *testing.T) {
		t.Parallel()
		p, process := start(t)
		process.Stop()
		compact(t, p)
		p.LoseDisk()
		p.DeleteRecords(p.Input, 0, 3)
		p.Start().WaitExit(3).WaitLog("2 are missing").WaitLog("output-deleted", "compacted")
		p.Command("resolve", "--yes").WaitExit(0)
		before := len(p.Read(p.Output))
		send(p, "C A")
		p.RunToEnd()
		if passed := p.Read(p.Output)[before:]; len(passed) != 1 || string(passed[0].Value) != "A" {
			t.Errorf("%d records have passed, want only the A that was given up", len(passed))
		}
	})
}

func TestAChangedRuleIsNamedInWords(t *testing.T) {
	t.Parallel()
	p := withHistory(t)
	p.Flags = []string{"--id", "json:order.id"}
	p.Start().WaitExit(3).WaitLog("rule-changed", "the id rule was key and is now json:order.id")
}

func TestBrokersWithoutTopicIDs(t *testing.T) {
	t.Parallel()
	const refill = "F G H I J K"
	start := func(t *testing.T) (direct, remote *harness.Pipeline, hide func(bool)) {
		direct = harness.New(t, 1).Pinned()
		remote, network := proxied(t, direct)
		network.HideTopicIDs(true)
		direct.Send("A B C")
		remote.RunToEnd()
		return direct, remote, network.HideTopicIDs
	}
	recreate := func(p *harness.Pipeline, script string) {
		p.DeleteTopic(p.Input)
		p.CreateTopic(p.Input)
		p.Send(script)
	}
	for _, script := range []string{"F", refill} {
		t.Run("the input is recreated with "+script, func(t *testing.T) {
			t.Parallel()
			forEachDisk(t, func(t *testing.T, afterwards func(*harness.Pipeline)) {
				p, remote, _ := start(t)
				recreate(p, script)
				afterwards(p)
				remote.Start().WaitExit(3).WaitLog("input-recreated")
				remote.Command("resolve", "--yes").WaitExit(0)
				remote.RunToEnd()
				expectKeys(t, p, "A B C "+script)
			})
		})
	}
	t.Run("it is recreated under a worker", func(t *testing.T) {
		t.Parallel()
		p, remote, _ := start(t)
		fault, resume := pause(t, "before Follow")
		process := remote.WithFaults(fault).Start().WaitLog("fault fired: pause")
		recreate(p, refill)
		resume()
		process.WaitExit(3).WaitLog("input-recreated")
		expectKeys(t, p, "A B C")
	})
	t.Run("they begin to give ids", func(t *testing.T) {
		t.Parallel()
		p, remote, hide := start(t)
		hide(false)
		p.Send("A D")
		remote.RunToEnd()
		p.DeleteGroup()
		p.LoseDisk()
		p.Send("B D E")
		remote.RunToEnd()
		p.Expect("A B C D E")
		remote.Command("verify").WaitExit(0)
		recreate(p, refill)
		remote.Start().WaitExit(3).WaitLog("input-recreated")
	})
}

// Each recovery aborts a transaction, so their number is what refusals cost.
func TestRefusalsCostFewRecoveries(t *testing.T) {
	t.Parallel()
	const count = 5000
	noise := func(size int) []byte {
		value := make([]byte, size)
		_, _ = rand.Read(value) // It never fails.
		return value
	}
	for name, c := range map[string]struct {
		setting        string
		change         func(*kgo.Record)
		mostRecoveries int
	}{
		"far too large":  {"max.message.bytes=1000", func(r *kgo.Record) { r.Value = noise(2000) }, 0},
		"just too large": {"max.message.bytes=1000", func(r *kgo.Record) { r.Value = noise(900) }, 2},
		"too old":        {"message.timestamp.before.max.ms=7200000", func(r *kgo.Record) { r.Timestamp = time.Now().Add(-3 * time.Hour) }, 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := harness.New(t, 1, "max.message.bytes=20000000")
			p.CreateTopic(p.Output, c.setting)
			var records []*kgo.Record
			for i := range count {
				records = append(records, &kgo.Record{Key: fmt.Appendf(nil, "%05d", i)})
				c.change(records[i])
			}
			// This one fits only because it is compressed.
			p.Produce(append(records, &kgo.Record{Key: []byte("packed"), Value: make([]byte, 20_000)})...)
			process := p.RunToEnd("--dead-letter-topic", p.Name+"-dead")
			expectKeys(t, p, "packed")
			if dead, recoveries := len(p.Read(p.Name+"-dead")), len(process.Lines(retrying)); dead != count || recoveries > c.mostRecoveries {
				t.Errorf("%d dead letters took %d recoveries", dead, recoveries)
			}
		})
	}
}

// dedup foresees refusals with other compressors than librdkafka's.
func TestWhatFitsOnlyWhenPackedPasses(t *testing.T) {
	t.Parallel()
	text := func(size int) []byte {
		value := make([]byte, size/4*3)
		_, _ = rand.Read(value) // It never fails.
		return base64.StdEncoding.AppendEncode(nil, value)
	}
	for codec, value := range map[string][]byte{
		"zstd":   bytes.Repeat(text(120_000), 2),
		"gzip":   text(120_000),
		"lz4":    bytes.Repeat(text(10_000), 20),
		"snappy": slices.Concat(text(60_000), bytes.Repeat(text(3000), 30)),
	} {
		t.Run(codec, func(t *testing.T) {
			t.Parallel()
			p := harness.New(t, 1)
			p.CreateTopic(p.Output, "max.message.bytes=100000")
			p.Produce(&kgo.Record{Key: []byte("A"), Value: value})
			p.RunToEnd("-X", "compression.type="+codec)
			expectKeys(t, p, "A")
		})
	}
}
