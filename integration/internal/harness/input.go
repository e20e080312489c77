package harness

import (
	"context"
	"crypto/rand"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

var (
	// Epoch is second 0 of a script. It lies an hour back, so that the wall
	// clock caps no timestamp and retention deletes nothing.
	Epoch = time.Now().Add(-time.Hour).Truncate(time.Second)
	// NoTimestamp is sent and read as the timestamp -1.
	NoTimestamp = time.UnixMilli(-1)

	scriptWord = regexp.MustCompile(`^([^@/]+)(?:@(\d+|none))?(?:/(\d+))?$`)
	values     atomic.Int64
)

// Script makes a record of each word. "A" has the key A, "-" has none, "A@5"
// has the timestamp Epoch + 5 s, "A@none" has none, and "A/2" or "A@5/2" goes
// to partition 2. The defaults are Epoch and 0. No two values are the same.
func Script(script string) (records []*kgo.Record) {
	for word := range strings.FieldsSeq(script) {
		parts := scriptWord.FindStringSubmatch(word)
		if parts == nil {
			panic(fmt.Sprintf("%q in script %q is not KEY[@SECONDS][/PARTITION]", word, script))
		}
		seconds, _ := strconv.Atoi(parts[2]) // What is left out is 0.
		partition, _ := strconv.Atoi(parts[3])
		record := &kgo.Record{
			Value:     fmt.Appendf(nil, "value %d", values.Add(1)),
			Timestamp: Epoch.Add(time.Duration(seconds) * time.Second), Partition: int32(partition),
		}
		if parts[1] != "-" {
			record.Key = []byte(parts[1])
		}
		if parts[2] == "none" {
			record.Timestamp = NoTimestamp
		}
		records = append(records, record)
	}
	return records
}

// history is what was sent, which outlives retention.
type history struct {
	producer *kgo.Client
	mutex    sync.Mutex
	sent     []*kgo.Record
}

func (h *history) add(records []*kgo.Record) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.sent = append(h.sent, records...)
}

// Sent returns the committed input, by partition and then by offset.
func (p *Pipeline) Sent() []*kgo.Record {
	p.history.mutex.Lock()
	defer p.history.mutex.Unlock()
	return slices.SortedFunc(slices.Values(p.history.sent), ByPosition)
}

// Send writes a Script to the input.
func (p *Pipeline) Send(script string) {
	p.t.Helper()
	p.Produce(Script(script)...)
}

// Produce writes records to the input, each to its Partition, and sets their
// Offset. Do not change or send them again.
func (p *Pipeline) Produce(records ...*kgo.Record) {
	p.t.Helper()
	Must(p.t, p.produce(Context(p.t), p.history.producer, records))
	p.history.add(records)
}

func (p *Pipeline) produce(ctx context.Context, client *kgo.Client, records []*kgo.Record) error {
	for _, record := range records {
		record.Topic = p.Input
	}
	return client.ProduceSync(ctx, records...).FirstErr()
}

// WriteTo writes a Script to any topic, as another producer would. It leaves Sent as it is.
func (p *Pipeline) WriteTo(topic, script string) {
	p.t.Helper()
	records := Script(script)
	for _, record := range records {
		record.Topic = topic
	}
	Must(p.t, p.Broker.Client(p.t).ProduceSync(Context(p.t), records...).FirstErr())
}

// Transact writes a Script to the input in a transaction, and ends that with
// kgo.TryCommit or kgo.TryAbort. It returns once the markers are written.
func (p *Pipeline) Transact(script string, end kgo.TransactionEndTry) {
	p.t.Helper()
	ctx, records := Context(p.t), Script(script)
	client := p.Broker.Client(p.t, kgo.TransactionalID(rand.Text()))
	Must(p.t, client.BeginTransaction(), p.produce(ctx, client, records), client.EndTransaction(ctx, end))
	if end == kgo.TryCommit {
		p.history.add(records)
	}
	p.Read(p.Input)
}

// Load sends about perSecond records of traffic each second, until stop is
// called. Leave traffic alone until then.
func (p *Pipeline) Load(traffic interface{ Next(count int) []*kgo.Record }, perSecond int) (stop func()) {
	const sendsPerSecond = 50
	stopped, failure := make(chan struct{}), make(chan error, 1)
	go func() {
		defer close(failure)
		for ticks := time.Tick(time.Second / sendsPerSecond); ; {
			records := traffic.Next(max(perSecond/sendsPerSecond, 1))
			if err := p.produce(p.t.Context(), p.history.producer, records); err != nil {
				failure <- err
				return
			}
			p.history.add(records)
			select {
			case <-ticks:
			case <-stopped:
				return
			}
		}
	}()
	return func() {
		p.t.Helper()
		close(stopped)
		Must(p.t, <-failure)
	}
}
