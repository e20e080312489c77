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
)

// mergeScene routes the topics "in", with one partition, and "more", with two, to one intermediate partition.
type mergeScene struct {
	*scene
	// inputs are those that the pipeline has now.
	inputs []string
	wrap   func(kafka.Cluster) kafka.Cluster
}

func newMergeScene(t *testing.T) *mergeScene {
	s := &mergeScene{newScene(t), []string{"in", "more"}, func(c kafka.Cluster) kafka.Cluster { return c }}
	s.options.DuplicatesTopic = "repeats"
	s.CreateTopic("more", 2, kafka.Config{})
	s.CreateTopic(repartition.Name("p"), 1, repartition.TopicConfig())
	s.adjust = func(o *Options) {
		o.Cluster, o.Spec = s.receiver()
		for _, input := range s.inputs {
			o.Routers = append(o.Routers, s.router(input))
		}
	}
	return s
}

func (s *mergeScene) whole(input string) stage.Spec {
	spec := s.spec
	spec.Input, spec.Merges, spec.Definition = input, len(s.inputs) > 1, stage.Unseal(dedup.New(s.rule, s.options))
	if spec.Merges {
		spec.Feed = input
	}
	return spec
}

func (s *mergeScene) router(input string) Router {
	spec := repartition.Router(s.whole(input), 1)
	return Router{kafka.Routed(s.wrap(s.Client(spec.Name, input)), spec.Output), &spec}
}

func (s *mergeScene) receiver() (kafka.Cluster, *stage.Spec) {
	spec := repartition.Receiver(s.whole(s.inputs[0]))
	return s.wrap(s.Client(spec.Name, spec.Input)), &spec
}

func (s *mergeScene) route(input string, partition int32, script string) {
	s.sendTo(input, partition, script)
	state, router := s.state(), s.router(input)
	state.Cluster, state.Spec, state.Number, state.Disk = router.Cluster, router.Spec, partition, new(memdb.Dir)
	if stop := s.work(state); stop != nil {
		s.t.Fatal(stop)
	}
}

func (s *mergeScene) receive() {
	state := s.state()
	state.Cluster, state.Spec = s.receiver()
	if stop := s.work(state); stop != nil {
		s.t.Fatal(stop)
	}
}

func TestFaultsOfAMergeNameTheirInput(t *testing.T) {
	// The output holds A and "-" of in, then "-" and B of more/0, then C of more/1.
	for want, plant := range map[string]func(records) records{
		"":                  func(r records) records { r[1], r[2] = r[2], r[1]; return r },
		"lost in/0/1":       without(1),
		"lost more/0/1":     without(2),
		"lost more/1/0":     without(4),
		"repeated in/0/1":   func(r records) records { return slices.Insert(r, 1, r[1]) },
		"repeated more/0/2": func(r records) records { return append(r, r[3]) },
		"altered more/0/2":  func(r records) records { r[3].TimestampMs++; return r },
	} {
		s := newMergeScene(t)
		s.route("in", 0, "A -")
		s.route("more", 0, "A - B")
		s.route("more", 1, "C A")
		s.receive()
		s.rewrite("out", plant)
		findings, summary, err := s.verify()
		expect.NoError(t, err)
		var got []string
		for _, f := range findings {
			got = append(got, fmt.Sprintf("%s %s/%d/%d", f.Kind, f.Input.Topic, f.Input.Partition, f.Input.Offset))
		}
		if strings.Join(got, ", ") != want || !summary.Complete() || summary.Judged() != 7 || summary.Partitions[2].Topic != "more" {
			t.Errorf("want %q, got %q and %+v", want, got, summary)
		}
	}
}

func TestWhatWaitsOfOneInputHidesNothingOfAnother(t *testing.T) {
	s := newMergeScene(t)
	s.route("in", 0, "A -")
	s.route("more", 1, "")
	s.receive()
	s.route("more", 0, "B")
	s.rewrite("out", without(1))
	s.expectGaps("lost 1", whyAhead)
}

func TestInputsThatComeAndGo(t *testing.T) {
	s := newMergeScene(t)
	s.inputs = []string{"more"}
	s.route("more", 0, "A - A")
	s.route("more", 1, "")
	s.receive()
	s.inputs = []string{"in", "more"}
	s.route("in", 0, "B A -")
	s.route("more", 0, "B")
	s.receive()
	s.expectGaps("")
	s.inputs = []string{"more"}
	s.expectGaps("", whyOtherInput, whyOtherInput)
	s.inputs = []string{"in", "more"}
	s.rewrite("out", without(1))
	s.expectGaps("lost 1")
}

func TestWithoutTopicIDsWhatCameBeforeAMergeIsNotJudged(t *testing.T) {
	s := newMergeScene(t)
	s.inputs, s.wrap = []string{"in"}, func(c kafka.Cluster) kafka.Cluster { return withoutTopicIDs{c} }
	s.route("in", 0, "A -")
	s.receive()
	s.inputs = []string{"in", "more"}
	s.route("in", 0, "B")
	s.receive()
	s.expectGaps("", whyBeforeMerge, whyOtherInput)
}
