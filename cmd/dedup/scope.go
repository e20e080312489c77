package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/urfave/cli/v2"
	"golang.org/x/sync/errgroup"

	"example.com/kafka-dedup/internal/pipeline"
)

// This file finds what a command works on, and calls it for each. scope_report.go prints the results.

// scope is the pipelines of a command, and then their targets.
type scope struct {
	*cli.Context
	needs
	pipelines []description
	targets   []*target
	// many is false for one pipeline with a single input, whose results need no heading.
	many bool
}

// target is a pipeline's part that has one output. Its description has only that part's inputs.
type target struct {
	description
	// topic is "" if the target is all of a pipeline that has many inputs.
	topic string
	// err is its failure, after which it is left alone.
	err error
}

// needs is how commands differ in their scope. Only read is required.
type needs struct {
	read pipelineReader
	// suits returns a UsageError for a kind of pipeline that the command is not for.
	suits func(*pipeline.Config) error
	// offline replaces pipeline.Targets. A chosen topic then need not exist.
	offline func(context.Context, pipeline.Config) (targets []pipeline.Config, refused, err error)
	// splitsMerged says that one of the inputs that merge can be chosen.
	splitsMerged bool
}

// withScope returns an action that first finds the targets.
func withScope(n needs, act func(*scope) error) cli.ActionFunc {
	return func(c *cli.Context) error {
		s, err := readScope(c, n)
		if err != nil {
			return err
		}
		return s.open(func() error { return act(s) })
	}
}

// readScope contacts nothing.
func readScope(c *cli.Context, n needs) (*scope, error) {
	all, err := readPipelines(c, n.read)
	if err != nil {
		return nil, err
	}
	s := &scope{Context: c, needs: n, pipelines: all, many: len(all) > 1 || all[0].complete.HasManyInputs()}
	if err := s.keepChosen(); err != nil {
		return nil, err
	}
	return s, s.keepSuitable()
}

// keepChosen leaves out the pipelines that read no chosen topic.
func (s *scope) keepChosen() error {
	chosen := s.pipelines[0].chosen
	for _, topic := range chosen {
		switch first := &s.pipelines[0].complete; {
		case slices.ContainsFunc(s.pipelines, func(d description) bool { return d.complete.MayRead(topic) }):
		case len(s.pipelines) > 1:
			return usagef("no pipeline of %s reads topic %s; `dedup status` shows their inputs", layersOf(s.Context).path, topic)
		default:
			return usagef("pipeline %s does not read topic %s; it reads %.500s, and never a topic that it writes", first.Name, topic, first.InputsText())
		}
	}
	if chosen == nil {
		return nil
	}
	var kept []description
	for _, d := range s.pipelines {
		d.chosen = slices.DeleteFunc(slices.Clone(chosen), func(topic string) bool { return !d.complete.MayRead(topic) })
		if len(d.chosen) > 0 && d.complete.Merges && !s.splitsMerged {
			return usagef("pipeline %s merges its inputs, which share their ids and their output, so `%s` works only on all of them; leave out the choice of %s",
				d.complete.Name, s.Command.HelpName, d.chosen[0])
		} else if len(d.chosen) > 0 {
			kept = append(kept, d)
		}
	}
	s.pipelines = kept
	return nil
}

// keepSuitable fails only if no pipeline is left.
func (s *scope) keepSuitable() error {
	if s.suits == nil {
		return nil
	}
	first := s.suits(&s.pipelines[0].complete)
	if !slices.ContainsFunc(s.pipelines, func(d description) bool { return s.suits(&d.complete) == nil }) {
		return first
	}
	s.pipelines = slices.DeleteFunc(s.pipelines, func(d description) bool {
		err := s.suits(&d.complete)
		if err != nil {
			d.complete.Log.Info("leaving a pipeline out", "pipeline", d.complete.Name, "reason", err)
		}
		return err != nil
	})
	return nil
}

// open adds the targets of the pipelines, and lets them share connections while act runs.
func (s *scope) open(act func() error) error {
	for _, d := range s.pipelines {
		s.targets = append(s.targets, s.targetsOf(d)...)
	}
	return s.connected(s.pipelines[0].complete.Log, act)
}

func (s *scope) connected(log *slog.Logger, act func() error) error {
	var end func()
	s.Context.Context, end = pipeline.ShareConnections(s.Context.Context, log)
	defer end()
	return act()
}

// ctx is the context for all work on the targets.
func (s *scope) ctx() context.Context { return s.Context.Context }

func (s *scope) targetsOf(d description) (targets []*target) {
	if len(s.pipelines) > 1 {
		d.config.Log = d.config.Log.With("pipeline", d.complete.Name)
		d.complete.Log = d.config.Log
	}
	configs, failure := s.find(d)
	for _, config := range configs {
		t := &target{description: d, topic: config.OwnTopic()}
		if !d.complete.HasManyInputs() {
			t.topic = config.Input
		} else if t.topic != "" {
			t.config.Name, t.config.Inputs, t.config.InputPattern = config.Name, []string{t.topic}, ""
		}
		if t.complete = config; d.chosen != nil {
			t.complete.Partitions = d.config.Partitions
			t.err = t.complete.Complete()
		}
		targets = append(targets, t)
	}
	if failure != nil {
		targets = append(targets, &target{description: d, err: failure})
	}
	return targets
}

// find returns the Configs of a pipeline's targets, beside the reasons why there are not more.
func (s *scope) find(d description) (configs []pipeline.Config, _ error) {
	find := pipeline.Targets
	if s.offline != nil {
		find = s.offline
	}
	if s.offline != nil && d.chosen != nil {
		for _, topic := range d.chosen {
			configs = append(configs, d.complete.For(topic))
		}
		return configs, nil
	}
	configs, refused, err := find(s.ctx(), d.complete)
	if err != nil {
		return nil, err
	} else if d.chosen == nil {
		return configs, refused
	}
	return narrow(configs, d.chosen, refused)
}

// narrow keeps the chosen inputs of one pipeline's targets.
func narrow(all []pipeline.Config, chosen []string, refused error) (kept []pipeline.Config, err error) {
	var found []string
	for _, config := range all {
		inputs := []string{config.Input}
		if config.Merges {
			inputs = slices.Clone(config.Inputs)
		}
		inputs = slices.DeleteFunc(inputs, func(input string) bool { return !slices.Contains(chosen, input) })
		if found = append(found, inputs...); len(inputs) == 0 {
			continue
		} else if config.Merges {
			config.Inputs = inputs
		}
		kept = append(kept, config.For(inputs[0]))
	}
	for _, topic := range chosen {
		if !slices.Contains(found, topic) {
			err = errors.Join(err, fmt.Errorf("topic %s is not among its inputs on the cluster; check the name, or leave the choice out to see them all", topic))
		}
	}
	if err != nil {
		err = errors.Join(err, refused)
	}
	return kept, err
}

// How many targets a command works on at once.
const (
	// oneByOne is for work that takes the lock on the state directory, or the whole memory budget.
	oneByOne = 1
	// askingAtOnce is for work that mostly waits for the brokers.
	askingAtOnce = 16
)

var errInterrupted = errors.New("interrupted before this was begun")

// each calls do for the targets that have not failed, with their index, and keeps its errors in them.
func (s *scope) each(atOnce int, do func(i int, t *target) error) {
	var calls errgroup.Group
	calls.SetLimit(atOnce)
	for i, t := range s.targets {
		calls.Go(func() error {
			t.try(s, func() error { return do(i, t) })
			return nil
		})
	}
	_ = calls.Wait() // Each error is in its target.
}

func (t *target) try(s *scope, do func() error) {
	if t.err == nil && s.many && s.Err() != nil {
		t.err = errInterrupted
	} else if t.err == nil {
		t.err = do()
	}
}

// gather is each for work with a result, which may be nil and may come with an error.
func gather[Result any](s *scope, atOnce int, do func(*target) (*Result, error)) []*Result {
	results := make([]*Result, len(s.targets))
	s.each(atOnce, func(i int, t *target) (err error) {
		results[i], err = do(t)
		return err
	})
	return results
}
