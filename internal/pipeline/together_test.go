package pipeline

import (
	"testing"

	"example.com/kafka-dedup/internal/testkit/expect"
)

func twoPipelines() []Config {
	configs := []Config{shopConfig("{topic}.unique", `shop\..*`), shopConfig("out", "", "in")}
	configs[1].Name = "other"
	return configs
}

func TestPipelinesGetTheSettingsOfTheirWorker(t *testing.T) {
	configs := twoPipelines()
	configs[0].StateDir, configs[1].MemoryBytes = "state", 2<<30
	expect.NoError(t, CompleteTogether(configs))
	expect.Equal(t, "the second's directory", configs[1].StateDir, "state")
	expect.Equal(t, "the first's memory", configs[0].MemoryBytes, 2<<30)
	expect.Error(t, CompleteTogether(nil), "at least one pipeline")
}

func TestPipelinesThatCannotRunTogether(t *testing.T) {
	for name, test := range map[string]struct {
		change func(a, b *Config)
		want   string
	}{
		"one output on two clusters": {func(a, b *Config) { a.Inputs, b.Output, b.Brokers = []string{"x"}, "x.unique", "far:9092" }, ""},
		"one input":                  {func(a, _ *Config) { a.Inputs = []string{"in"} }, ""},
		"two directories":            {func(a, b *Config) { a.StateDir, b.StateDir = "x", "y" }, "one state directory"},
		"two budgets":                {func(a, b *Config) { a.MemoryBytes, b.MemoryBytes = 1<<30, 2<<30 }, "one memory budget"},
		"two listeners":              {func(a, b *Config) { a.Listen, b.Listen = ":1", ":2" }, "one address"},
		"one name":                   {func(a, b *Config) { b.Name = a.Name }, "two pipelines have the name job"},
		"one output":                 {func(a, b *Config) { a.Inputs, b.Output = []string{"x"}, "x.unique" }, "both write topic x.unique"},
		"one pattern and output":     {func(a, b *Config) { b.InputPattern, b.Output = a.InputPattern, a.Output }, "both write topic"},
		"a state topic as an output": {func(a, b *Config) { a.Inputs, b.StateTopic = []string{"x"}, "x.unique" }, "both write topic x.unique"},
		"a fault of one":             {func(_, b *Config) { b.Output = "in" }, "pipeline other: topic in has two roles"},
	} {
		t.Run(name, func(t *testing.T) {
			configs := twoPipelines()
			if test.change(&configs[0], &configs[1]); test.want == "" {
				expect.NoError(t, CompleteTogether(configs))
			} else {
				expect.Error(t, CompleteTogether(configs), test.want)
			}
		})
	}
}

func TestWhatANeighbourMakesOfAnOutputIsNotRead(t *testing.T) {
	configs := []Config{shopConfig("{topic}.unique", `shop\.[a-z]+(\.unique\.late)?`), shopConfig("{topic}.late", `.*\.unique`)}
	configs[1].Name = "other"
	expect.NoError(t, CompleteTogether(configs))
	for topic, want := range map[string]bool{"shop.a.unique.late": true, "shop.late": false, "shop.a": false} {
		expect.Equal(t, "whether it writes "+topic, configs[0].ownTopics()(topic), want)
	}
}
