package verify

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/stage/repartition"
	"example.com/kafka-dedup/internal/store/memdb"
	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// shuffleScene routes two input partitions to one intermediate partition.
type shuffleScene struct {
	*scene
	router, receiver stage.Spec
}

func newShuffleScene(t *testing.T) *shuffleScene {
	s := &shuffleScene{scene: newScene(t)}
	s.options.DuplicatesTopic = "repeats"
	s.define(1)
	expect.NoError(t, s.Grow("in", 2))
	s.CreateTopic(s.router.Output, 1, repartition.TopicConfig())
	s.adjust = func(o *Options) {
		o.Cluster, o.Spec, o.Routers = s.clientOf(&s.receiver), &s.receiver, []Router{{s.clientOf(&s.router), &s.router}}
	}
	return s
}

// define makes both stages from the rule and the options.
func (s *shuffleScene) define(partitions int32) {
	s.spec.Definition = stage.Unseal(dedup.New(s.rule, s.options))
	s.router, s.receiver = repartition.Router(s.spec, partitions), repartition.Receiver(s.spec)
}

func (s *shuffleScene) clientOf(spec *stage.Spec) kafka.Cluster {
	return s.Client(spec.Name, spec.Input)
}

// route appends a record for each key to an input partition, and routes them.
func (s *shuffleScene) route(partition int32, keys string) {
	for key := range strings.FieldsSeq(keys) {
		must(s.Append("in", partition, stream.Record{Key: []byte(strings.Trim(key, "-")), TimestampMs: epochMs}))(s.t)
	}
	state := s.state()
	state.Cluster, state.Spec, state.Number, state.Disk = kafka.Routed(s.clientOf(&s.router), s.router.Output), &s.router, partition, new(memdb.Dir)
	if stop := s.work(state); stop != nil {
		s.t.Fatal(stop)
	}
}

func (s *shuffleScene) receive() {
	state := s.state()
	state.Cluster, state.Spec = s.clientOf(&s.receiver), &s.receiver
	if stop := s.work(state); stop != nil {
		s.t.Fatal(stop)
	}
}

func TestFaultsBehindARepartition(t *testing.T) {
	// The output holds A and B of partition 1, "-" and C of 0, and then its late A.
	for want, plant := range map[string]func(records) records{
		"":            func(r records) records { r[1], r[2] = r[2], r[1]; return r },
		"lost 1":      without(2),
		"lost 2":      without(3),
		"repeated 2":  func(r records) records { return append(r, r[3]) },
		"reordered 0": func(r records) records { r[0], r[1] = r[1], r[0]; return r },
		"altered 1":   func(r records) records { r[1].TimestampMs++; return r },
		"repeated 3": func(r records) records {
			late, early := fmt.Sprint(epochMs+24*futureMs+10_000), fmt.Sprint(epochMs+24*futureMs+9_999)
			r[4].Headers[0].Value = []byte(strings.Replace(string(r[4].Headers[0].Value), late, early, 1))
			return r
		},
	} {
		s := newShuffleScene(t)
		s.route(1, "A B")
		s.route(0, "A - C")
		s.wallMs.Add(10_000)
		s.route(0, "A")
		s.receive()
		expect.NoError(t, s.DeleteBefore(s.router.Output, 0, 5))
		s.rewrite("out", plant)
		s.expectGaps(want)
	}
}

func TestWhatWaitsBetweenTheStagesIsNotLost(t *testing.T) {
	s := newShuffleScene(t)
	s.route(0, "A B")
	s.expectGaps("", whyAhead)
	s.receive()
	s.route(0, "C")
	s.route(1, "A D")
	_, summary, err := s.verify()
	expect.NoError(t, err)
	judged := []offsets.Range{summary.Partitions[0].Judged, summary.Partitions[1].Judged}
	if summary.Total() > 0 || !slices.Equal(judged, []offsets.Range{{End: 2}, {}}) {
		t.Errorf("got %+v", summary)
	}
}

func TestDeletedOutputBehindARepartition(t *testing.T) {
	s := newShuffleScene(t)
	s.route(0, "A - B")
	s.wallMs.Add(futureMs)
	s.route(0, "C D -")
	s.receive()
	s.rewrite("out", func(r records) records { return r[:4] })
	expect.NoError(t, s.DeleteBefore("out", 0, 2))
	s.expectGaps("lost 4, lost 5", whyDeleted, whyWinnerGone, whyOutputDeleted)
}
