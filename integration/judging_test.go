package integration

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/kafka-dedup/integration/internal/harness"
)

// update is the value of a record for the other ways to judge. At is in milliseconds after harness.Epoch.
type update struct {
	State   string `json:"state"`
	Version int    `json:"version"`
	At      int64  `json:"at"`
}

// judgingWindowMs is such that the ids of updates come both within it and after it.
const judgingWindowMs = 600

// ways have the flags of each way, and whether an update repeats one that passed within the
// window. That is all of their model, since the times of updates only rise.
var ways = map[string]struct {
	flags   string
	repeats func(next, passed update) bool
}{
	"changed": {"--changed json:state", func(next, passed update) bool { return next.State == passed.State }},
	"newer":   {"--newer json:version", func(next, passed update) bool { return next.Version <= passed.Version }},
	"renew":   {"--renew", func(_, _ update) bool { return true }},
	"time":    {"--time cel:value.at --time-unit ms", func(_, _ update) bool { return true }},
}

// updates is a seeded stream about 300 ids. With ownTimes, the timestamps stand still.
func updates(partitions int32, ownTimes bool) updateSource {
	random, at := rand.New(rand.NewPCG(1, 0)), int64(0)
	return func(count int) (records []*kgo.Record) {
		for range count {
			at++
			id := random.Int32N(300)
			value, _ := json.Marshal(update{fmt.Sprint(random.IntN(2)), int(at/300) + random.IntN(4), at})
			record := &kgo.Record{Key: fmt.Append(nil, id), Value: value, Partition: id % partitions, Timestamp: harness.Epoch}
			if !ownTimes {
				record.Timestamp = harness.Epoch.Add(time.Duration(at) * time.Millisecond)
			}
			records = append(records, record)
		}
		return records
	}
}

func passingUpdates(t *testing.T, way string, input []*kgo.Record) (output []*kgo.Record) {
	last := map[string]update{}
	for _, record := range input {
		var next update
		harness.Must(t, json.Unmarshal(record.Value, &next))
		passed, known := last[string(record.Key)]
		if !known || next.At-passed.At >= judgingWindowMs || !ways[way].repeats(next, passed) {
			passed, output = next, append(output, record)
		} else if way == "renew" {
			passed.At = next.At
		}
		last[string(record.Key)] = passed
	}
	return output
}

type updateSource func(int) []*kgo.Record

func (u updateSource) Next(count int) []*kgo.Record { return u(count) }

func judgeThroughKills(t *testing.T, p *harness.Pipeline, way string, rounds int) {
	p = p.With(slices.Concat(strings.Fields(ways[way].flags), []string{"--commit-interval", "20ms", "--window", fmt.Sprint(judgingWindowMs, "ms")})...)
	stopLoad := p.Load(updates(p.Partitions, way == "time"), 2000)
	killInTurn(t, p, rounds)
	stopLoad()
	p.RunToEnd()
	want := passingUpdates(t, way, p.Sent())
	if len(want) <= 300 || len(want) > len(p.Sent())*9/10 {
		t.Fatalf("%d of %d records pass, so the load proves nothing", len(want), len(p.Sent()))
	}
	harness.Must(t, p.Compare(p.Read(p.Output), want))
	p.Command("verify").WaitExit(0)
}

func TestOtherWaysToJudgeSurviveKills(t *testing.T) {
	t.Parallel()
	for way := range ways {
		t.Run(way, func(t *testing.T) {
			t.Parallel()
			judgeThroughKills(t, harness.New(t, 2).Together(), way, 2)
		})
	}
}

// sendUpdates writes words such as A=x, which has the key A and x as its state and its version.
func sendUpdates(p *harness.Pipeline, script string) {
	for word := range strings.FieldsSeq(script) {
		key, value, _ := strings.Cut(word, "=")
		p.Produce(&kgo.Record{Key: []byte(key), Value: fmt.Appendf(nil, `{"state":%[1]q,"version":%[1]q,"n":%d}`, value, len(p.Sent())), Timestamp: harness.Epoch})
	}
}

// Kafka Streams wrote its store before the commit, so that a retry looked unchanged (KAFKA-12508).
func TestAChangeWhoseTransactionFailsIsStillAChange(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 1).Pinned().With("--changed", "json:state")
	sendUpdates(p, "A=x")
	p.RunToEnd()
	sendUpdates(p, "A=y")
	p.WithFaults("fail before Commit records").RunToEnd().WaitLog("fault fired")
	sendUpdates(p, "A=y A=x")
	p.WithFaults("kill before Commit records").Start().WaitKilled()
	p.RunToEnd()
	expectOffsets(t, p, 0, 1, 3)
}
