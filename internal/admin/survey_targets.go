package admin

import (
	"cmp"
	"slices"
	"strings"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/stage/repartition"
)

// This file works out a pipeline's inputs and outputs from its commits.

// These stand in for an output that a survey cannot name. A Config needs one.
const (
	// unknownOutput is that of marks with no topic id, as after a reset or on old brokers.
	unknownOutput = "__unknown"
	// lostOutput is that of marks with an id that no topic has.
	lostOutput = "__lost"
)

// pipelineOf returns nil if the groups show no such pipeline.
func (s *Survey) pipelineOf(name string, groups map[string]*group) *Found {
	main, router := groups[name], groups[repartition.Name(name)]
	first := main
	// A pipeline that has ceased to repartition leaves its router's group behind.
	if router.routes(main) && (main == nil || main.readsIntermediate(name)) {
		first = router
	} else if main == nil {
		return nil
	}
	found := &Found{Name: name, Hosts: cmp.Or(main, first).Hosts}
	inputs, many := first.inputs()
	config := s.base
	config.Name, config.Repartition, config.Definition = name, first != main, stage.Unseal(pipeline.NoStage)
	if config.Repartition {
		config.Definition = stage.Unseal(pipeline.UnknownRule)
		last, _ := first.latest()
		config.Merges = many && s.outputOf(first, last.Topic) == repartition.Name(name)
		if last, _ = main.latest(); last.Topic != "" {
			config.Merges = many && last.Topic == repartition.Name(name)
		}
	}
	if config.Merges {
		config.Inputs, inputs = inputs, inputs[:1]
	}
	for _, input := range inputs {
		if config.Input = input; many {
			config.Feed = input
		}
		config.Output = s.outputOf(main, config.SecondStage().Input)
		found.Targets = append(found.Targets, config)
	}
	return found
}

// routes reports whether the group is that of a router. Either group may be nil.
func (g *group) routes(main *group) bool {
	last, commit := g.latest()
	if m := commit.Mark(); m != nil && m.RuleName != "" {
		return strings.HasPrefix(m.RuleName, "route to ")
	}
	mainLast, _ := main.latest()
	return last.Topic != "" && strings.Contains(mainLast.Topic, repartition.Name(""))
}

func (g *group) readsIntermediate(name string) bool {
	last, _ := g.latest()
	return strings.HasPrefix(last.Topic+"-", repartition.Name(name)+"-")
}

// latest returns dedup's last commit in a group, which may be nil.
func (g *group) latest() (kafka.Address, mark.Commit) {
	if g == nil {
		return kafka.Address{}, mark.Commit{}
	}
	return latestOf(g.commits)
}

func latestOf(commits map[kafka.Address]mark.Commit) (at kafka.Address, last mark.Commit) {
	lastMs := int64(-1)
	for address, commit := range commits {
		var ms int64
		if m := commit.Mark(); m != nil {
			ms = m.CommittedMs
		}
		if isOurs(commit) && cmp.Or(cmp.Compare(ms, lastMs), cmp.Compare(address.Topic, at.Topic)) > 0 {
			at, last, lastMs = address, commit, ms
		}
	}
	return at, last
}

// inputs goes by the naming of the last commit, since a group keeps the commits of former inputs.
func (g *group) inputs() (topics []string, many bool) {
	at, last := g.latest()
	if !last.OtherID {
		return []string{at.Topic}, false
	}
	for address, commit := range g.commits {
		if commit.OtherID {
			topics = append(topics, address.Topic)
		}
	}
	for _, address := range g.Assigned {
		topics = append(topics, address.Topic)
	}
	slices.Sort(topics)
	return slices.Compact(topics), true
}

// outputOf returns the topic that a group, which may be nil, last wrote for an input.
func (s *Survey) outputOf(g *group, input string) string {
	if g == nil {
		return unknownOutput
	}
	commits := map[kafka.Address]mark.Commit{}
	for at, commit := range g.commits {
		if at.Topic == input {
			commits[at] = commit
		}
	}
	_, last := latestOf(commits)
	m := last.Mark()
	if m == nil {
		return unknownOutput
	}
	id := cmp.Or(m.Actual[1], m.OutputID)
	if id == "" || mark.NoTopicID(id) || len(s.topicByID) == 0 {
		return unknownOutput
	}
	return cmp.Or(s.topicByID[id], lostOutput)
}
