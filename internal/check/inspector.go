package check

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/kafka/confluent"
	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/internal/stage/repartition"
)

// Inspector is a pipeline with the means to ask about it.
type Inspector struct {
	session *pipeline.Session
	client  *confluent.Client
	// config is that of the whole pipeline, not of one of its stages.
	config             *pipeline.Config
	transactionTimeout time.Duration
}

// NewInspector describes the whole pipeline, whichever stage the session is for.
func NewInspector(s *pipeline.Session) *Inspector {
	return &Inspector{s, s.Client, cmp.Or(s.Config.Whole, &s.Config), s.Client.TransactionTimeout()}
}

type role int

const (
	input role = iota
	intermediate
	output
	side
	state
)

// operations are those that each role needs, apart from creating a missing
// topic. Recovery reads what the pipeline has written.
var operations = map[role][]kafka.Operation{
	input:        {kafka.Read, kafka.DescribeConfigs},
	intermediate: {kafka.Read, kafka.Write, kafka.DescribeConfigs, kafka.Delete},
	output:       {kafka.Read, kafka.Write, kafka.DescribeConfigs},
	side:         {kafka.Read, kafka.Write, kafka.DescribeConfigs},
	state:        pipeline.StateOperations,
}

// topic is one of the pipeline's topics, as far as it is known.
type topic struct {
	name string
	role role
	confluent.Inspection
	// config is nil if the topic is missing, or the user may not read it.
	config kafka.Config
}

// topics has the inputs first.
type topics []topic

func (all topics) first(wanted role) topic {
	if at := slices.IndexFunc(all, func(t topic) bool { return t.role == wanted }); at >= 0 {
		return all[at]
	}
	return topic{}
}

// source returns the topic whose partitions the destinations must match.
func (all topics) source() topic {
	if routed := all.first(intermediate); routed.Partitions > 0 {
		return routed
	}
	return all.input()
}

// split returns the inputs, and the topics that the pipeline writes.
func (all topics) split() (inputs, written topics) {
	at := slices.IndexFunc(all, func(t topic) bool { return t.role != input })
	return all[:at], all[at:]
}

// input returns the input. Of several that merge it returns the one with the most partitions,
// with the settings that the destinations need for all of them.
func (all topics) input() topic {
	inputs, _ := all.split()
	widest := slices.MaxFunc(inputs, func(a, b topic) int { return cmp.Compare(a.Partitions, b.Partitions) })
	for _, t := range inputs {
		widest.config = widest.config.Merged(t.config)
	}
	return widest
}

func (t topic) isReadable() bool {
	return t.Partitions > 0 && !slices.Contains(t.Lacks, kafka.OnTopic(kafka.Read, t.name))
}

// inspect leaves the topics' settings out. stateTopic may be "".
func (i *Inspector) inspect(ctx context.Context, inputs []string, stateTopic string) (all topics, err error) {
	for _, name := range inputs {
		all = append(all, topic{name: name, role: input})
	}
	all = append(all, topic{name: i.config.Output, role: output})
	for _, name := range i.config.Sides() {
		all = append(all, topic{name: name, role: side})
	}
	if i.config.Repartition {
		all = append(all, topic{name: repartition.Topic(&i.config.Spec), role: intermediate})
	}
	if stateTopic != "" {
		all = append(all, topic{name: stateTopic, role: state})
	}
	for n := range all {
		if all[n].Inspection, err = i.client.Inspect(ctx, all[n].name, operations[all[n].role]); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// survey adds the pipeline's marks, its state topic and all its topics to the facts. What the
// user may not read is left out, since the topics and the group show that by themselves.
func (f *facts) survey(ctx context.Context) (err error) {
	if f.marks, err = f.session.LastStageMarks(ctx); err == nil {
		f.state, err = f.session.ChooseState(ctx, f.marks)
	}
	if kafka.IsDenied(err) {
		if err = nil; f.config.StateTopic != "" {
			f.state = pipeline.StateChoice{Topic: f.config.StateTopic, Why: pipeline.StateNamed}
		}
	}
	if err == nil {
		f.topics, err = f.inspectWithSettings(ctx, f.state.Used())
	}
	return err
}

// inspectWithSettings also finds out whether the user may read the settings of
// a topic that is missing or hidden.
func (i *Inspector) inspectWithSettings(ctx context.Context, stateTopic string) (topics, error) {
	all, err := i.inspect(ctx, i.config.AllInputs(), stateTopic)
	if err != nil {
		return nil, err
	}
	for n := range all {
		t := &all[n]
		t.config, err = i.client.Config(ctx, t.name)
		switch denied, isDenied := errors.AsType[kafka.Denied](err); {
		case isDenied && !slices.Contains(t.Lacks, denied[0]):
			t.Lacks = append(t.Lacks, denied...)
		case !isDenied && err != nil && !errors.Is(err, kafka.ErrNoTopic):
			return nil, err
		}
	}
	return all, nil
}

// RequireTopicPermissions returns a kafka.Denied with all that the user may
// not do to the pipeline's topics. Some would otherwise show only much later,
// at the first dead letter or the first rebuild. Those of a state topic are
// checked when it is prepared.
func RequireTopicPermissions(ctx context.Context, s *pipeline.Session) error {
	// Of inputs that merge, one that is denied must not hold up the rest.
	i := NewInspector(s)
	all, err := i.inspect(ctx, []string{i.config.Input}, "")
	var denied kafka.Denied
	for _, t := range all {
		denied = append(denied, t.Lacks...)
	}
	if denied != nil {
		return denied
	}
	return err
}
