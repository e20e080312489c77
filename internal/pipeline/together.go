package pipeline

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"example.com/kafka-dedup/internal/config/setting"
)

// CompleteTogether is Complete for the pipelines of one worker. Each gets the settings that
// are the worker's, and the whole memory budget. ShareOf divides that.
func CompleteTogether(configs []Config) error {
	if len(configs) == 0 {
		return UsageError{errors.New("a worker needs at least one pipeline")}
	}
	if err := cmp.Or(
		agree(configs, setting.StateDir, "state directory", func(c *Config) *string { return &c.StateDir }),
		agree(configs, setting.Memory, "memory budget", func(c *Config) *int64 { return &c.MemoryBytes }),
		agree(configs, setting.Listen, "address to listen on", func(c *Config) *string { return &c.Listen }),
	); err != nil {
		return UsageError{err}
	}
	for i := range configs {
		if err := configs[i].Complete(); err != nil && len(configs) > 1 {
			return fmt.Errorf("pipeline %s: %w", cmp.Or(configs[i].Name, fmt.Sprint(i+1)), err)
		} else if err != nil {
			return err
		}
		for j := range i {
			if err := checkNeighbours(&configs[j], &configs[i]); err != nil {
				return UsageError{err}
			}
			if configs[i].Brokers == configs[j].Brokers {
				configs[i].neighbours = append(configs[i].neighbours, new(configs[j].For(Placeholder)).Written()...)
				configs[j].neighbours = append(configs[j].neighbours, new(configs[i].For(Placeholder)).Written()...)
			}
		}
	}
	return nil
}

// agree gives every config the value that some of them have.
func agree[Value comparable](configs []Config, name setting.Name, what string, field func(*Config) *Value) error {
	var agreed, none Value
	for i := range configs {
		value := *field(&configs[i])
		if value != none && agreed != none && value != agreed {
			return name.Errorf("the pipelines of one process have one %s, and these name both %v and %v; set it once", what, agreed, value)
		}
		agreed = cmp.Or(agreed, value)
	}
	for i := range configs {
		*field(&configs[i]) = agreed
	}
	return nil
}

// checkNeighbours finds what two pipelines share by accident, as far as their settings show.
func checkNeighbours(a, b *Config) error {
	if a.Name == b.Name {
		return setting.Pipeline.Errorf("two pipelines have the name %s; give each its own", a.Name)
	}
	if a.Brokers != b.Brokers {
		return nil
	}
	for _, topic := range a.exclusiveTopics() {
		if slices.Contains(b.exclusiveTopics(), topic) {
			return setting.Output.Errorf("pipelines %s and %s would both write topic %s; give each its own, or merge the inputs in one repartitioned pipeline", a.Name, b.Name, topic)
		}
	}
	return nil
}

// exclusiveTopics returns the outputs and named state topics. A pattern counts as one more input.
func (c *Config) exclusiveTopics() (topics []string) {
	for _, input := range slices.Concat(c.Inputs, []string{c.Input, c.InputPattern}) {
		if one := c.For(input); input != "" {
			topics = append(topics, one.Output, one.StateTopic)
		}
	}
	return slices.DeleteFunc(topics, func(topic string) bool { return topic == "" })
}
