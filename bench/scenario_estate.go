package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"

	"example.com/kafka-dedup/internal/wait"
)

const (
	// estateFiles is the usual limit on open files. It is the hard one too.
	estateFiles = 1024
	// An estate's partitions begin with estateRecords, each id twice. Then it gets one record every trickleEvery.
	estateRecords = 20
	trickleEvery  = 100 * time.Millisecond
	// estateSettle lets the tasks doze and their stores close.
	estateSettle = 45 * time.Second
)

// estate is one process that reads many topics by a pattern.
type estate struct {
	*pipeline
	producer   *kgo.Client
	topics     []string
	partitions int32
	// ends has each input partition's end, and ids counts the different ids sent.
	ends map[string][]int64
	ids  int64
}

func estates(ctx context.Context, b *bench) ([]*table, error) {
	t := &table{
		Name: "estate", Title: "Many quiet topics in one process",
		Columns: []column{
			{"RSS MiB", 0}, {"peak RSS MiB", 0}, {"threads", 0}, {"sockets", 0}, {"peak sockets", 0},
			{"idle, % of a core", 1}, {"trickle, % of a core", 1}, {"first start, s", 1}, {"restart, s", 1}, {"new topic, s", 1},
		},
		Method: fmt.Sprintf("One process with default settings, a pattern and `ulimit -n %d`. Memory, threads and sockets are medians over a minute "+
			"in which a record comes every %v, to one topic after another. Peaks include the start, which creates the outputs, and Go never ends a thread. "+
			"Idle CPU is taken over a minute with no records. A start lasts until every partition has committed new records.", estateFiles, trickleEvery),
	}
	for _, size := range []struct{ topics, partitions int32 }{{200, 1}, {2000, 1}} {
		label := fmt.Sprintf("%d topics of %d", size.topics, size.partitions)
		log.Print("running ", label)
		figures, err := b.measureEstate(ctx, int(size.topics), size.partitions)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", label, err)
		}
		log.Printf("%.1f", figures)
		t.add(label, figures...)
	}
	return []*table{t}, nil
}

func (b *bench) measureEstate(ctx context.Context, topics int, partitions int32) (_ []float64, err error) {
	name := b.newName("estate")
	e := &estate{partitions: partitions, ends: map[string][]int64{}, pipeline: &pipeline{
		bench: b, name: name, dir: filepath.Join(b.dir, name), result: &result{Extra: map[string]float64{}},
		contender: contender{counted: true, command: func(p *pipeline) []string {
			return slices.Concat([]string{
				"sh", "-c", fmt.Sprintf(`ulimit -n %d && exec "$@"`, estateFiles), "sh", b.dedup, "run", "--brokers", b.cluster.Brokers(), "--name", name,
				"--input-pattern", name + `\..*`, "--output", "{topic}.unique", "--id", "key", "--state-dir", p.stateDir(),
			}, b.flags)
		}},
	}}
	// Later versions give a group's offsets by topic id, which the client then has to look up for every topic.
	e.producer, err = kgo.NewClient(kgo.SeedBrokers(b.cluster.Brokers()), kgo.MaxVersions(kversion.V3_9_0()),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.UnknownTopicRetries(-1))
	if err != nil {
		return nil, err
	}
	defer e.producer.Close()
	defer func() { err = errors.Join(err, e.discard(ctx)) }()
	if err := errors.Join(os.MkdirAll(e.dir, 0o700), e.addTopics(ctx, topics)); err != nil {
		return nil, err
	}
	return e.measure(ctx)
}

// measure returns a row of the table.
func (e *estate) measure(ctx context.Context) (_ []float64, err error) {
	var firstStart, restart, newTopic, idle, trickle float64
	var used usage
	for _, step := range []func() error{
		func() error { firstStart, err = e.timeStart(ctx); return err },
		func() error { wait.Sleep(ctx, estateSettle); idle, _, err = e.watch(ctx, false); return err },
		func() error {
			var watched span
			if trickle, watched, err = e.watch(ctx, true); err != nil {
				return err
			}
			used, err = e.process.usage()
			return errors.Join(err, e.census.report(watched, e.result.Extra))
		},
		func() error {
			began := time.Now()
			err := errors.Join(e.addTopics(ctx, 1), e.send(ctx, e.topics[len(e.topics)-1:], estateRecords), e.awaitEnds(ctx))
			newTopic = time.Since(began).Seconds()
			return err
		},
		func() error { return e.process.terminate() },
		func() error { restart, err = e.timeStart(ctx); return err },
		func() error { return errors.Join(e.process.terminate(), e.checkOutputs(ctx)) },
	} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	x := e.result.Extra
	return []float64{x[steadyRSS], mebibytes(used.PeakRSSBytes), x[steadyThreads], x[steadySockets], x[peakSockets], idle, trickle, firstStart, restart, newTopic}, nil
}

func (e *estate) addTopics(ctx context.Context, count int) error {
	var added []string
	for range count {
		topic := fmt.Sprintf("%s.table%d", e.name, len(e.topics))
		e.topics, e.ends[topic], added = append(e.topics, topic), make([]int64, e.partitions), append(added, topic)
	}
	for some := range slices.Chunk(added, 100) {
		created, err := e.bench.admin.CreateTopics(ctx, e.partitions, 1, nil, some...)
		if err = errors.Join(err, created.Error()); err != nil {
			return err
		}
	}
	return nil
}

// send adds records to every partition of the topics.
func (e *estate) send(ctx context.Context, topics []string, count int) error {
	var records []*kgo.Record
	for _, topic := range topics {
		for partition := range e.partitions {
			for range count {
				records = append(records, e.nextRecord(topic, partition))
			}
		}
	}
	return e.producer.ProduceSync(ctx, records...).FirstErr()
}

// nextRecord has a new id at each even offset, and else repeats the last.
func (e *estate) nextRecord(topic string, partition int32) *kgo.Record {
	offset := e.ends[topic][partition]
	e.ends[topic][partition], e.ids = offset+1, e.ids+1-offset%2
	return &kgo.Record{Topic: topic, Partition: partition, Key: fmt.Append(nil, partition, offset/2), Value: prose[:200]}
}

func (e *estate) timeStart(ctx context.Context) (seconds float64, _ error) {
	if err := errors.Join(e.send(ctx, e.topics, estateRecords), e.bench.awaitQuietBroker(ctx), e.start()); err != nil {
		return 0, err
	}
	err := e.awaitEnds(ctx)
	e.census.slowDown()
	return time.Since(e.process.started).Seconds(), err
}

func (e *estate) awaitEnds(ctx context.Context) error {
	for began := time.Now(); e.process.running() && time.Since(began) < stallLimit; {
		if !wait.Sleep(ctx, time.Duration(max(len(e.topics)/2, 250))*time.Millisecond) {
			return ctx.Err()
		}
		entries, _ := kadm.NewClient(e.producer).FetchOffsets(ctx, e.name) // The group may not exist yet.
		if !slices.ContainsFunc(e.topics, func(topic string) bool { return !reaches(entries[topic], e.ends[topic]) }) {
			return nil
		}
	}
	return e.process.failure("did not commit all of its inputs")
}

func reaches(entries map[int32]kadm.OffsetResponse, ends []int64) bool {
	for partition, end := range ends {
		if entries[int32(partition)].At < end {
			return false
		}
	}
	return true
}

// watch lasts a minute, since an idle partition commits once in that time. It returns the percent of a core.
func (e *estate) watch(ctx context.Context, trickles bool) (percent float64, s span, _ error) {
	before, err := e.process.usage()
	s.from = time.Now()
	for i := 0; err == nil && time.Since(s.from) < time.Minute && wait.Sleep(ctx, trickleEvery); i++ {
		if trickles {
			err = e.producer.ProduceSync(ctx, e.nextRecord(e.topics[i%len(e.topics)], int32(i)%e.partitions)).FirstErr()
		}
	}
	after, afterErr := e.process.usage()
	s.to = time.Now()
	return 100 * (after.CPUSeconds - before.CPUSeconds) / s.to.Sub(s.from).Seconds(), s, errors.Join(err, afterErr, ctx.Err())
}

// checkOutputs fails unless each output partition has each of its ids once, in order.
func (e *estate) checkOutputs(ctx context.Context) error {
	var outputs []string
	for _, topic := range e.topics {
		outputs = append(outputs, topic+".unique")
	}
	reader, err := kgo.NewClient(kgo.SeedBrokers(e.bench.cluster.Brokers()), kgo.ConsumeTopics(outputs...), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	if err != nil {
		return err
	}
	defer reader.Close()
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	next := map[string]int{}
	for read := int64(0); read < e.ids; {
		fetches := reader.PollFetches(ctx)
		if ctx.Err() != nil {
			return fmt.Errorf("the outputs have %d of %d ids", read, e.ids)
		}
		for _, record := range fetches.Records() {
			at := fmt.Sprint(record.Topic, "/", record.Partition)
			if string(record.Key) != fmt.Sprint(record.Partition, next[at]) {
				return fmt.Errorf("%s has id %s where %d is due", at, record.Key, next[at])
			}
			next[at], read = next[at]+1, read+1
		}
	}
	return nil
}

// amongMany compares a backlog in one input of a pipeline that may have many with the same in a plain pipeline.
func amongMany(ctx context.Context, b *bench) ([]*table, error) {
	byPattern := contender{name: "dedup, many inputs", deduplicates: true, outputAfterInput: true, command: func(p *pipeline) []string {
		command := dedup().command(p)
		command[slices.Index(command, "--output")+1] = p.name + "-{topic}"
		return command
	}}
	results, err := b.trials(ctx, []contender{byPattern, dedup()}, b.standard())
	if err != nil {
		return nil, err
	}
	return []*table{roundsTable("estate-backlog", titled("A backlog in a pipeline that may have many inputs", b.standard()), rateMethod, results,
		measure{"records/s", 0, (*result).rate}, measure{"peak RSS MiB", 0, func(r *result) float64 { return mebibytes(r.Usage.PeakRSSBytes) }},
	)}, nil
}
