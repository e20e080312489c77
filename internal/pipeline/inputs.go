package pipeline

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"example.com/kafka-dedup/internal/config/setting"
	"example.com/kafka-dedup/internal/stage/repartition"
)

// This file is how one Config stands for many inputs. For gives the Config of one of
// them, which everything else takes as it would that of a pipeline with a single input.

// Placeholder stands for the input's name in that of another topic.
const Placeholder = "{topic}"

// maxPatternBytes is enough to list thousands of topics.
const maxPatternBytes = 256 << 10

// HasManyInputs reports whether the Config stands for a set of inputs, even of one. Its Input is
// then "". Such a pipeline names each partition by its topic, so inputs can come and go.
func (c *Config) HasManyInputs() bool {
	return c.Input == "" && (len(c.Inputs) > 0 || c.InputPattern != "")
}

// completeInputs leaves either Input, or else Inputs and InputPattern. It may be called again.
func (c *Config) completeInputs() error {
	if c.Feed != "" {
		return nil
	}
	inputs := slices.DeleteFunc(append([]string{c.Input}, c.Inputs...), func(name string) bool { return name == "" })
	c.Input, c.Inputs = "", slices.Compact(slices.Sorted(slices.Values(inputs)))
	apart := strings.Contains(c.Output, Placeholder)
	if len(c.Inputs) <= 1 && c.InputPattern == "" && !apart {
		c.Input, c.Inputs = cmp.Or(c.Inputs...), nil
		c.fillPlaceholders()
		return nil
	}
	c.Merges = !apart
	if len(c.InputPattern) > maxPatternBytes {
		return setting.InputPattern.Errorf("the pattern is longer than the limit of %d characters", maxPatternBytes)
	}
	if c.InputPattern != "" {
		if _, err := regexp.Compile(c.InputPattern); err != nil {
			return setting.InputPattern.Errorf(`the pattern is not a regular expression, such as shop\..* for every topic that begins with "shop.": %w`, err)
		}
		var err error
		if c.pattern, err = regexp.Compile(`^(?:` + c.InputPattern + `)$`); err != nil {
			return setting.InputPattern.Errorf(`the pattern cannot be matched against a whole name; end each \Q with \E: %w`, err)
		}
	}
	return nil
}

// defaultName leaves a set of inputs out, so that it stays the same when they change.
func (c *Config) defaultName() string {
	if c.HasManyInputs() {
		return "dedup-to-" + strings.ReplaceAll(c.Output, Placeholder, "topic")
	}
	return "dedup-" + c.Input + "-to-" + c.Output
}

// checkInputs is checkNames for a set of inputs.
func (c *Config) checkInputs() error {
	several := len(c.Inputs) > 1 || c.pattern != nil
	switch {
	case c.Merges && !c.Repartition && !hasBraces(c.Output):
		return setting.About(fmt.Errorf("several inputs would share the output %s. To give each its own output and ids, name it as in %s.unique. "+
			"To merge them, with each id once, turn repartitioning on", c.Output, Placeholder), setting.Output, setting.Repartition)
	case several && len(c.Partitions) > 0:
		return setting.About(errors.New("partitions can be chosen only of one input; name that topic alone"), setting.Partitions, setting.Input)
	case c.Merges && len(c.Inputs) > repartition.MaxFeeds:
		return setting.Input.Errorf("%d inputs would be merged, and the limit is %d", len(c.Inputs), repartition.MaxFeeds)
	case c.Output == Placeholder:
		return setting.Output.Errorf("the output would be the input itself; add to its name, as in %s.unique", Placeholder)
	}
	for _, topic := range append(c.Sides(), c.StateTopic) {
		if !c.Merges && topic != "" && !hasBraces(topic) {
			return fmt.Errorf("the inputs would share topic %s, but each needs its own; name it as in %s.%s", topic, Placeholder, topic)
		}
	}
	inputs := c.Inputs
	if len(inputs) == 0 {
		inputs = []string{"TOPIC"}
	}
	for _, input := range inputs {
		if one := c.For(input); one.checkNames() != nil {
			return one.checkNames()
		}
	}
	for input, fault := range c.clashes(c.Inputs, nil) {
		return fmt.Errorf("input %s cannot be read: %w", input, fault)
	}
	return nil
}

func hasBraces(name string) bool { return strings.ContainsAny(name, "{}") }

// For returns the Config of one input of the set. It returns that of a single input as it is.
func (c Config) For(input string) Config {
	if !c.HasManyInputs() && !c.Merges {
		return c
	}
	c.Input, c.Feed = input, input
	if !c.Merges {
		c.Inputs, c.InputPattern, c.pattern, c.Log = nil, "", nil, c.Log.With("input", input)
		c.fillPlaceholders()
	}
	return c
}

func (c *Config) fillPlaceholders() {
	for _, name := range []*string{&c.Output, &c.DeadLetters, &c.Reports, &c.StateTopic} {
		*name = strings.ReplaceAll(*name, Placeholder, c.Input)
	}
}

// Topic is the input by which people know a stage's partitions. Behind a router that is the
// router's input, unless there are several.
func (c *Config) Topic() string {
	if c.Whole != nil && !c.Whole.Merges {
		return c.Whole.Input
	}
	return c.Input
}

// InputsText names the input or the set of them, for people.
func (c *Config) InputsText() string {
	names := c.Inputs
	if c.InputPattern != "" {
		names = append(slices.Clip(names), c.InputPattern)
	}
	return cmp.Or(strings.Join(names, ","), c.Input)
}

// Written returns the topics that a pipeline of one input writes, or may come to write.
func (c *Config) Written() []string {
	written := append(c.Sides(), c.Output)
	if !c.IsOtherThanDedup() {
		written = append(written, cmp.Or(c.StateTopic, c.defaultStateTopic()))
	}
	if c.Repartition {
		written = append(written, repartition.Topic(&c.Spec))
	}
	return written
}

func (c *Config) defaultStateTopic() string {
	spec := c.Spec
	spec.StateTopic = ""
	return spec.StateTopicOrDefault()
}

// isAskedFor reports whether the user has named a topic, or the pattern matches it.
func (c *Config) isAskedFor(topic string) bool {
	_, named := slices.BinarySearch(c.Inputs, topic)
	return named || c.pattern != nil && c.pattern.MatchString(topic)
}

// ownTopics returns a test of whether a name is one that the pipeline would write for some input.
// That input need not exist, or else deleting it would turn its output into an input. What
// a neighbour makes of such a topic counts too, or the two would feed each other without end.
func (c *Config) ownTopics() func(topic string) bool {
	// The defaults stay the pipeline's own after the settings that called for them have changed.
	plain := c.For(Placeholder)
	plain.StateTopic, plain.Repartition, plain.Merges = "", true, false
	single := plain
	single.Feed = ""
	names := slices.Concat(new(c.For(Placeholder)).Written(), plain.Written(), single.Written())
	var isOwn func(topic string) bool
	isOwn = func(topic string) bool {
		return slices.ContainsFunc(names, func(name string) bool {
			input, fits := inputIn(topic, name)
			return name == topic || fits && c.isAskedFor(input)
		}) || slices.ContainsFunc(c.neighbours, func(name string) bool {
			input, fits := inputIn(topic, name)
			return fits && isOwn(input)
		})
	}
	return isOwn
}

// echoes returns why some of the topics that the pattern has found are not read: their names
// have that of an output in them, between separators. Another process may write them from that output.
func (c *Config) echoes(found, inputs []string) map[string]error {
	outputs, faults := map[string]bool{}, map[string]error{}
	for _, input := range inputs {
		outputs[strings.ReplaceAll(c.Output, Placeholder, input)] = !c.Merges
	}
	for _, topic := range found {
		starts, ends := []int{0}, []int{len(topic)}
		for i := range topic {
			if strings.ContainsRune("._-", rune(topic[i])) {
				starts, ends = append(starts, i+1), append(ends, i)
			}
		}
		for _, from := range starts {
			for _, to := range ends {
				if from < to && outputs[topic[from:to]] && !slices.Contains(c.Inputs, topic) {
					faults[topic] = setting.About(fmt.Errorf("it seems to be made from the output %s, and reading it could make a loop; "+
						"narrow the pattern, or if it is a source, name it as an input", topic[from:to]), setting.InputPattern, setting.Input)
				}
			}
		}
	}
	return faults
}

// inputIn returns the input for which a name with placeholders gives the topic.
func inputIn(topic, name string) (input string, fits bool) {
	count, at := strings.Count(name, Placeholder), strings.Index(name, Placeholder)
	if count == 0 {
		return "", false
	}
	size := (len(topic) - len(name) + count*len(Placeholder)) / count
	if size <= 0 {
		return "", false
	}
	input = topic[at : at+size]
	return input, strings.ReplaceAll(name, Placeholder, input) == topic
}

// clashes returns why some of the inputs cannot be read beside the others, and beside those
// that are running. Of two that would write one topic, neither may start.
func (c *Config) clashes(inputs, running []string) map[string]error {
	faults, writers := map[string]error{}, map[string]string{}
	for _, input := range slices.Concat(running, inputs) {
		for _, topic := range new(c.For(input)).Written() {
			if other := writers[topic]; other != "" && other != input && !c.Merges {
				faults[input] = fmt.Errorf("inputs %s and %s would both write topic %s; change how the topics are named", other, input, topic)
				faults[other] = faults[input]
			}
			writers[topic] = input
		}
	}
	for _, input := range inputs {
		if writer := writers[input]; writer != "" && writer != input {
			faults[input] = fmt.Errorf("the pipeline writes that topic itself, for input %s", writer)
		}
	}
	for _, input := range running {
		delete(faults, input)
	}
	return faults
}
