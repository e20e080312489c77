package main

import (
	"errors"
	"fmt"
	"slices"

	"example.com/kafka-dedup/internal/admin"
	"example.com/kafka-dedup/internal/config/units"
	"example.com/kafka-dedup/internal/pipeline"
)

// This file makes a scope of pipelines that are found on the cluster, and not described by flags.

// withSurvey needs only the connection. act adds the targets.
func withSurvey(v *values, act func(*scope, *admin.Survey) error) error {
	config := pipeline.Config{Log: readLog(v), StateDir: v.String("state-dir")}
	v.remarkOnMistakes()
	config.Brokers, config.Settings = readConnection(v)
	if v.logRemarks(config.Log); v.err != nil {
		return v.err
	}
	survey, err := admin.NewSurvey(v.Context.Context, config)
	if err != nil {
		return err
	}
	defer survey.Close()
	s := &scope{Context: v.Context}
	return s.connected(config.Log, func() error { return act(s, survey) })
}

// addFound adds the targets of one pipeline.
func (s *scope) addFound(configs []pipeline.Config, chosen []string, partitions []int32) {
	for _, config := range configs {
		t := &target{description: description{complete: config, chosen: chosen}, topic: config.Input}
		if config.Merges {
			t.topic = ""
		}
		t.complete.Partitions = partitions
		t.err = t.complete.Complete()
		s.targets, s.many = append(s.targets, t), s.many || config.Feed != ""
	}
}

// statusByName takes --input as a choice, since there is no output for it to describe a pipeline with.
func statusByName(v *values) error {
	name := v.text("name")
	if name == "" {
		return usagef("give the pipeline's --name, which `dedup list` shows, or its --input and --output")
	}
	chosen, partitions := slices.Concat(readChosen(v), readInputs(v)), parsed(v, "partitions", units.ParsePartitions)
	return withSurvey(v, func(s *scope, survey *admin.Survey) error {
		found, err := survey.Find(s.ctx(), name)
		if err != nil {
			return err
		} else if found == nil {
			return noSuchPipeline(s, survey, name)
		}
		configs := found.Targets
		if chosen != nil {
			if configs, err = narrow(configs, chosen, nil); err != nil {
				return fmt.Errorf("pipeline %s: %w", name, err)
			}
		}
		if len(configs) > 1 && chosen == nil && partitions != nil {
			return usagef("partitions can be chosen only of one input; add --topic")
		}
		s.addFound(configs, chosen, partitions)
		return showStatus(s)
	})
}

func noSuchPipeline(s *scope, survey *admin.Survey, name string) error {
	all, _ := survey.FindAll(s.ctx()) // The hint is all that depends on it.
	var names []string
	for _, found := range all {
		names = append(names, found.Name)
	}
	hint := "there is no other either, so check --brokers"
	if closest, _ := nearest(name, names); closest != "" {
		hint = "the nearest name is " + closest + ", and `dedup list` shows all"
	}
	return errors.New("there is no pipeline " + name + " that has run and that the Kafka user may see; " + hint)
}
