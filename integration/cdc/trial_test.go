package cdc

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"example.com/kafka-dedup/integration/internal/capture"
	"example.com/kafka-dedup/integration/internal/harness"
	"example.com/kafka-dedup/offsets"
)

// trial is a source with one dedup on each of its topics.
type trial struct {
	*source
	random  *rand.Rand
	running map[*feed]*harness.Process
}

func startTrial(s *source, seed uint64) *trial {
	r := &trial{s, rand.New(rand.NewPCG(seed, 0)), map[*feed]*harness.Process{}}
	for _, feed := range s.feeds {
		feed.pipeline.Flags = []string{"--preset", "debezium"}
		if feed.form.format == capture.CloudEvent {
			feed.pipeline.Flags = []string{"--preset", "cloudevents"}
		}
		r.startDedup(feed)
	}
	return r
}

// startDedup pins the partitions, so that a kill costs no wait for the group.
func (r *trial) startDedup(feed *feed) {
	r.running[feed] = feed.pipeline.Pinned().Start("--memory", "256MiB")
}

// killDedup kills each dedup and starts it again. It fails if one had ended by itself.
func (r *trial) killDedup(loseDisk bool) {
	for _, feed := range r.feeds {
		r.running[feed].Kill()
		if loseDisk {
			feed.pipeline.LoseDisk()
		}
		r.startDedup(feed)
	}
}

func (r *trial) waitForDedup() {
	for _, feed := range r.feeds {
		feed.pipeline.WaitCaughtUp()
	}
}

// fullReplay makes changes and has all of them sent twice. In between, dedup
// loses all that it knew of them but its output.
func (r *trial) fullReplay() {
	r.change()
	r.catchUp()
	r.connect.kill()
	r.waitForDedup()
	r.killDedup(true)
	r.start()
}

// roughReplay kills Connect and dedup without waiting for either: as changes
// arrive, and again as their replay does. More changes are made meanwhile.
func (r *trial) roughReplay() {
	r.change()
	r.connect.kill()
	r.killDedup(false)
	r.change()
	r.start()
	r.connect.kill()
	r.start()
	r.killDedup(r.random.IntN(2) == 0)
}

// judge ends the trial, and checks each output.
func (r *trial) judge() {
	r.finish()
	r.waitForDedup()
	for _, feed := range r.feeds {
		r.running[feed].Stop()
		input := r.capture(feed)
		tally, err := input.Judge(r.passed(feed, input))
		if err != nil {
			r.t.Errorf("%s: %v\n%v\nThe input is in %s.", feed.name(), tally, err, r.keep(feed, input))
		} else {
			r.t.Logf("%s: %v", feed.name(), tally)
		}
		if verify := feed.pipeline.Command("verify"); verify.Wait() != 0 {
			r.t.Errorf("%s: dedup verify is not clean:\n%s", feed.name(), verify.Stdout())
		}
	}
}

// passed returns where each record of the output came from, and checks that it is unchanged.
func (r *trial) passed(feed *feed, input *capture.Capture) (addresses []capture.Address) {
	sources := map[capture.Address]capture.Record{}
	for _, record := range input.Records {
		sources[record.Address] = record
	}
	for _, record := range feed.pipeline.Read(feed.pipeline.Output) {
		var origin offsets.Provenance
		harness.Must(r.t, origin.Parse(record.Headers[len(record.Headers)-1].Value))
		address := capture.Address{Partition: record.Partition, Offset: origin.Offset}
		source := sources[address]
		if !bytes.Equal(record.Key, capture.Bytes(source.Key)) || !bytes.Equal(record.Value, capture.Bytes(source.Value)) ||
			(record.Value == nil) != (source.Value == nil) {
			r.t.Fatalf("%s: output offset %d is not the input's record at %+v", feed.name(), record.Offset, address)
		}
		addresses = append(addresses, address)
	}
	return addresses
}

// keep saves a capture where it outlives the test.
func (r *trial) keep(feed *feed, input *capture.Capture) string {
	dir, err := os.MkdirTemp("", "dedup-capture-")
	path := filepath.Join(dir, feed.name()+".jsonl")
	harness.Must(r.t, err, input.Save(path))
	return path
}

func TestPostgres(t *testing.T) {
	const seed, size = 1, 20
	r := startTrial(newSource(t, sharedBroker(t), startPostgres(t), postgresSetup.forms[:1], seed, size), seed)
	r.start()
	r.flush()
	r.fullReplay()
	r.roughReplay()
	r.judge()
}
