package main

import (
	"errors"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"example.com/kafka-dedup/internal/config"
)

// This file reads the inputs of a pipeline, and those of them that a command is to work on.

const topicFlagName = "topic"

// topicFlag has no variable and no place in a file, since it describes one command and not a pipeline.
type topicFlag struct{ *cli.StringSliceFlag }

func newTopicFlag() cli.Flag { return topicFlag{&cli.StringSliceFlag{Name: topicFlagName}} }

func (topicFlag) String() string {
	return "--topic TOPIC\twork only on this one of the pipeline's inputs; repeat it for several"
}

// canChoose reports whether the command can work on some of a pipeline's inputs.
func canChoose(c *cli.Context) bool { return c.Value(topicFlagName) != nil }

// chooseInputs makes --input count as --topic.
func chooseInputs(c *cli.Context) (err error) {
	for _, item := range layersOf(c).flags[inputOption].items {
		err = errors.Join(err, c.Set(topicFlagName, item))
	}
	return err
}

func readInputs(v *values) []string { return readTopics(v, inputOption) }

// readChosen refuses an empty choice, which in a script would mean all inputs.
func readChosen(v *values) []string {
	chosen := readTopics(v, topicFlagName)
	if len(chosen) == 0 && v.IsSet(topicFlagName) {
		v.fail(topicFlagName, errors.New("the topic's name is empty; give one, or leave the flag out to work on all inputs"))
	}
	return chosen
}

// readTopics returns the names in a list, each once and in order. No topic has a comma in its name.
func readTopics(v *values, name string) (topics []string) {
	for _, item := range v.StringSlice(name) {
		text, err := config.Expand(item)
		v.fail(name, err)
		for topic := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || r == '\n' }) {
			if topic = strings.TrimSpace(topic); topic != "" {
				topics = append(topics, topic)
			}
		}
	}
	slices.Sort(topics)
	return slices.Compact(topics)
}
