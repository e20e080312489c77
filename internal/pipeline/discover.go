package pipeline

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"example.com/kafka-dedup/internal/config/setting"
	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/stage"
)

// Selection is a pipeline's inputs on the cluster at one moment.
type Selection struct {
	// Inputs are those that can be read, in order.
	Inputs []string
	// Refused has the reason for each one that is asked for and cannot be read.
	Refused map[string]error
	// Own are the topics that match the pattern, but have names that the pipeline writes to.
	Own []string
	// Partitions has the count of every topic of the cluster.
	Partitions map[string]int32
	// beganMs is when the pipeline first ran, if a pattern has new inputs and marks show that. Otherwise it is 0.
	beganMs int64
	// reset has the topics that are then to start afresh.
	reset map[string]bool
}

// partitions counts those of the inputs.
func (s Selection) partitions() (count int) {
	for _, input := range s.Inputs {
		count += int(s.Partitions[input])
	}
	return count
}

// Select finds the inputs of a Config that has many. Those that are running are not refused.
func (s *Session) Select(ctx context.Context, running []string) (found Selection, err error) {
	c := s.whole()
	if found.Partitions, err = s.Client.ListTopics(ctx); err != nil {
		return found, err
	}
	var fresh []string
	isOwn := c.ownTopics()
	for _, topic := range slices.Sorted(maps.Keys(found.Partitions)) {
		switch _, runs := slices.BinarySearch(running, topic); {
		case runs:
			found.Inputs = append(found.Inputs, topic)
		case slices.Contains(c.Inputs, topic):
			fresh = append(fresh, topic)
		case !c.isAskedFor(topic) || strings.HasPrefix(topic, "__"): // Those are Kafka's own.
		case isOwn(topic): //rule:never-read-own
			found.Own = append(found.Own, topic)
		default:
			fresh = append(fresh, topic)
		}
	}
	if c.pattern != nil && len(fresh) > 0 {
		marks, err := s.marksOf(ctx, slices.Concat(found.Inputs, fresh), found.Partitions)
		if err != nil {
			return found, err
		}
		// Side and state topics are still written, or read by a recovery, after the settings have ceased to name them.
		written := map[string]bool{}
		found.reset = map[string]bool{}
		for at, m := range marks {
			written[m.State.Topic], found.reset[at.Topic] = true, found.reset[at.Topic] || m.Reset
			for _, side := range m.Sides {
				written[side.Topic] = true
			}
			if m.Generation > 0 && (found.beganMs == 0 || m.Generation < found.beganMs) {
				found.beganMs = m.Generation
			}
		}
		fresh = slices.DeleteFunc(fresh, func(topic string) bool { return written[topic] && !slices.Contains(c.Inputs, topic) })
	}
	found.Refused = c.clashes(fresh, found.Inputs)
	maps.Copy(found.Refused, c.echoes(fresh, slices.Concat(found.Inputs, fresh)))
	for _, topic := range fresh {
		if one := c.For(topic); found.Refused[topic] == nil && one.checkNames() != nil {
			found.Refused[topic] = one.checkNames()
		} else if found.Refused[topic] == nil {
			found.Inputs = append(found.Inputs, topic)
		}
	}
	for _, topic := range c.Inputs {
		if found.Partitions[topic] == 0 {
			found.Refused[topic] = missingInput(topic, c.Brokers)
		}
	}
	slices.Sort(found.Inputs)
	return found, nil
}

// marksOf returns the last marks of the stage that writes the inputs' outputs.
func (s *Session) marksOf(ctx context.Context, inputs []string, partitions map[string]int32) (map[kafka.Address]*mark.Mark, error) {
	// A user who may not see the group gets no coordinator, and so would wait for a time-out.
	if err := s.Client.TryGroup(ctx, s.Config.Name); kafka.IsDenied(err) {
		return nil, err
	}
	var addresses []kafka.Address
	for _, input := range inputs {
		topic := s.whole().For(input).SecondStage().Input
		addresses = append(addresses, kafka.Addresses(topic, numbersBelow(partitions[topic]))...)
	}
	commits, err := s.Client.LastCommitsAt(ctx, slices.Compact(addresses))
	marks := map[kafka.Address]*mark.Mark{}
	for at, commit := range commits {
		if m := commit.Mark(); m != nil {
			marks[at] = m
		}
	}
	return marks, err
}

// startOf says where one of many inputs begins. "Latest" is the end of what there
// was when the pipeline began. It must not skip the first records of a topic that came later.
// atStart has the topics that there were when this process started.
func (c *Config) startOf(input string, found Selection, atStart map[string]int32) stage.Start {
	switch {
	case !c.Start.Latest:
	case atStart[input] == 0:
		return stage.Start{}
	case found.beganMs > 0 && !slices.Contains(c.Inputs, input) && !found.reset[input]:
		return stage.Start{TimeMs: found.beganMs, Learn: c.Start.Learn}
	}
	return c.Start
}

// whole returns the Config of the pipeline, of which the session may be a stage.
func (s *Session) whole() *Config {
	if s.Config.Whole != nil {
		return s.Config.Whole
	}
	return &s.Config
}

// NoInputError says why a Selection has no inputs.
func (c *Config) NoInputError(found Selection) error {
	if len(found.Refused) > 0 {
		return joinFaults(found.Refused)
	}
	hint := "check it, and that the Kafka user may see the topics"
	partial := regexp.MustCompile(c.InputPattern) // Complete has compiled it.
	names := slices.Sorted(maps.Keys(found.Partitions))
	if len(found.Own) > 0 {
		hint = fmt.Sprintf("it matches only names that the pipeline writes to, such as %s", found.Own[0])
	} else if at := slices.IndexFunc(names, func(name string) bool { return partial.FindString(name) != "" && !strings.HasPrefix(name, "__") }); at >= 0 {
		hint = fmt.Sprintf("it is a regular expression for the whole name, and matches only a part of %s; .* stands for any text", names[at])
	}
	return setting.InputPattern.Errorf("no topic on %s matches the pattern %s; %s", c.Brokers, c.InputPattern, hint)
}

// joinFaults names the input of each.
func joinFaults(faults map[string]error) (err error) {
	for _, input := range slices.Sorted(maps.Keys(faults)) {
		err = errors.Join(err, fmt.Errorf("input %s: %w", input, faults[input]))
	}
	return err
}

// Targets returns what a command works on: a Config with one output each, in the order of
// their inputs. Inputs that are merged give one Config, whose Inputs lists them all. It asks the
// brokers only for a pattern. refused joins the reasons why matching topics are left out.
func Targets(ctx context.Context, config Config) (targets []Config, refused, err error) {
	if err := config.Complete(); err != nil || !config.HasManyInputs() {
		return []Config{config}, nil, err
	}
	inputs := config.Inputs
	if config.pattern != nil {
		s, found, err := connectMany(ctx, config.SecondStage(), false)
		if err != nil {
			return nil, nil, err
		}
		s.Close()
		if inputs, refused = found.Inputs, joinFaults(found.Refused); len(inputs) == 0 {
			return nil, nil, config.NoInputError(found)
		}
	}
	if config.Merges {
		config.Inputs = inputs
		return []Config{config.For(inputs[0])}, refused, nil
	}
	for _, input := range inputs {
		targets = append(targets, config.For(input))
	}
	return targets, refused, nil
}
