package pipeline

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/testkit/expect"
)

// shopConfig has yet to be completed.
func shopConfig(output, pattern string, inputs ...string) Config {
	return Config{
		Spec:    stage.Spec{Name: "job", Output: output, Definition: stage.Unseal(dedup.New(dedup.Fields("key"), dedup.Options{}))},
		Brokers: "brokers:9092", Inputs: inputs, InputPattern: pattern,
	}
}

func TestTheInputInAName(t *testing.T) {
	for _, test := range []struct{ topic, name, want string }{
		{"a.unique", "{topic}.unique", "a"},
		{"a.unique.unique", "{topic}.unique", "a.unique"},
		{"clean.a.b", "clean.{topic}", "a.b"},
		{"ab-ab", "{topic}-{topic}", "ab"},
		{"ab-ac", "{topic}-{topic}", ""},
		{"ab-abc", "{topic}-{topic}", ""},
		{".unique", "{topic}.unique", ""},
		{"a", "a-long-prefix.{topic}", ""},
		{"a.uniquE", "{topic}.unique", ""},
		{"out", "out", ""},
	} {
		if input, fits := inputIn(test.topic, test.name); fits != (test.want != "") || fits && input != test.want {
			t.Errorf("%s as %s: got %q, %v; want %q", test.topic, test.name, input, fits, test.want)
		}
	}
}

func FuzzInputIn(f *testing.F) {
	f.Add("a", "{topic}.unique")
	f.Add("ab", "x{topic}-{topic}")
	f.Add("", "{topic}{topic")
	f.Fuzz(func(t *testing.T, text, name string) {
		if input, fits := inputIn(text, name); fits && (input == "" || strings.ReplaceAll(name, Placeholder, input) != text) {
			t.Errorf("%q as %q gives %q", text, name, input)
		}
		want := text != "" && strings.Contains(name, Placeholder)
		if input, fits := inputIn(strings.ReplaceAll(name, Placeholder, text), name); fits != want || fits && input != text {
			t.Errorf("%q in %q comes back as %q, %v", text, name, input, fits)
		}
	})
}

func TestWhichTopicsAreThePipelinesOwn(t *testing.T) {
	c := shopConfig("{topic}.unique", `shop\..*`, "extra")
	c.StateTopic, c.DeadLetters = "{topic}.ids", "dead.{topic}"
	expect.NoError(t, c.Complete())
	// It once had the default state topic and a router, or a single input.
	former := c.For("shop.a")
	former.StateTopic, former.Repartition = "", true
	single := former
	single.Feed = ""
	isOwn := c.ownTopics()
	for _, topic := range slices.Concat(former.Written(), single.Written(), []string{"shop.a.ids", "shop.a.unique.unique", "extra.unique"}) {
		expect.Equal(t, "whether it writes "+topic, isOwn(topic), true)
	}
	for _, topic := range []string{"shop.a", "shop.unique", "shop.unique.a", "shop.a.uniques", "other.unique", "dead.other", "extra"} {
		expect.Equal(t, "whether it writes "+topic, isOwn(topic), false)
	}
}

func TestInputsThatClash(t *testing.T) {
	c := shopConfig("{topic}.out", ".*")
	c.DeadLetters = "{topic}.dead.out"
	expect.NoError(t, c.Complete())
	for name, test := range map[string]struct{ inputs, running, refused string }{
		"none":                             {"a b", "c", ""},
		"two would write one topic":        {"a a.dead b", "", "a a.dead"},
		"the one that runs goes on":        {"a.dead", "a", "a.dead"},
		"an input is another's output":     {"a a.out", "", "a.out"},
		"or the output of one that runs":   {"a.out b", "a", "a.out"},
		"those that run are never refused": {"", "a a.dead", ""},
	} {
		faults := c.clashes(strings.Fields(test.inputs), strings.Fields(test.running))
		expect.Equal(t, name, strings.Join(slices.Sorted(maps.Keys(faults)), " "), test.refused)
	}
}

func TestSetsOfInputsThatAreRefused(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*Config)
		want   string
	}{
		"two inputs":               {func(*Config) {}, ""},
		"a merge":                  {func(c *Config) { c.Output, c.Repartition = "out", true }, ""},
		"partitions of one":        {func(c *Config) { c.Inputs, c.Partitions = []string{"a", "a"}, []int32{0} }, ""},
		"partitions of several":    {func(c *Config) { c.Partitions = []int32{0} }, "only of one input"},
		"a shared output":          {func(c *Config) { c.Output = "out" }, "would share the output out"},
		"the input as the output":  {func(c *Config) { c.Output = Placeholder }, "the input itself"},
		"a shared side topic":      {func(c *Config) { c.DeadLetters = "dead" }, "would share topic dead"},
		"a shared state topic":     {func(c *Config) { c.StateTopic = "ids" }, "would share topic ids"},
		"two roles":                {func(c *Config) { c.StateTopic = c.Output }, "has two roles"},
		"another placeholder":      {func(c *Config) { c.Output = "{input}.unique" }, "the only placeholder"},
		"an output as an input":    {func(c *Config) { c.Inputs = []string{"a", "a.unique"} }, "writes that topic itself"},
		"a name that gets long":    {func(c *Config) { c.Inputs[1] = strings.Repeat("b", 249) }, "is not a topic's name"},
		"no regular expression":    {func(c *Config) { c.InputPattern = "*" }, "not a regular expression"},
		"a quote that has no end":  {func(c *Config) { c.InputPattern = `\Qa` }, "whole name"},
		"a pattern, a wrong name":  {func(c *Config) { c.Inputs, c.InputPattern, c.Output = nil, ".*", "{topic}/x" }, "is not a topic's name"},
		"a merge, topics for each": {func(c *Config) { c.Output, c.Repartition, c.StateTopic = "out", true, "{topic}.ids" }, "share all their topics"},
	} {
		t.Run(name, func(t *testing.T) {
			c := shopConfig("{topic}.unique", "", "a", "b")
			if test.change(&c); test.want == "" {
				expect.NoError(t, c.Complete(), c.Complete())
			} else {
				expect.Error(t, c.Complete(), test.want)
			}
		})
	}
}
