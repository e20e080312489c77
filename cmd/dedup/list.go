package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"example.com/kafka-dedup/internal/admin"
	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/internal/stall"
)

func listCommand() *cli.Command {
	wanted := []string{fileOption, "brokers", settingsOption, propertiesOption, "log-format", "log-level", "json"}
	return &cli.Command{
		Name:        "list",
		Usage:       "show every pipeline on the cluster, with its instances, inputs, lag and stops",
		Description: "It finds them by their consumer groups. An instance that is pinned with --partitions is in no group, and is not counted.",
		UsageText:   "dedup list --brokers localhost:9092\ndedup list --client-properties client.properties --json",
		Flags:       slices.DeleteFunc(reportFlags(), func(flag cli.Flag) bool { return !slices.Contains(wanted, flag.Names()[0]) }),
		Action:      func(c *cli.Context) error { return withSurvey(&values{Context: c}, listPipelines) },
	}
}

// pipelineSummary is one entry of `dedup list --json`.
type pipelineSummary struct {
	Name      string         `json:"name"`
	Instances int            `json:"instances"`
	Hosts     []string       `json:"hosts"`
	Inputs    []inputSummary `json:"inputs"`
	// Lag is nil unless that of every partition is known.
	Lag        *int64         `json:"lag"`
	LastCommit *time.Time     `json:"lastCommit"`
	Stops      []stopSummary  `json:"stops"`
	Stalls     []stall.Report `json:"stalls,omitempty"`
	Errors     []string       `json:"errors,omitempty"`
}

type inputSummary struct {
	Topic  string `json:"topic"`
	Output string `json:"output,omitempty"`
}

type stopSummary struct {
	Stage     string `json:"stage,omitempty"`
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	*admin.Stop
}

func listPipelines(s *scope, survey *admin.Survey) error {
	all, unread := survey.FindAll(s.ctx())
	if len(all) == 0 && unread != nil {
		return unread
	}
	for _, found := range all {
		s.addFound(found.Targets, nil, nil)
	}
	s.many = true
	statuses := readStatuses(s, func(context.Context, *pipeline.Config) pipeline.Trouble { return pipeline.Trouble{} })
	summaries, lines := []pipelineSummary{}, []string{"PIPELINE\tINSTANCES\tINPUTS\tLAG\tLAST COMMIT\tSTOPS"}
	for i, standings := range byPipeline(s, statuses) {
		summaries = append(summaries, summarize(all[i], standings))
		lines = append(lines, summaries[i].row(standings))
	}
	if len(all) == 0 {
		lines = []string{"There is no pipeline on this cluster, or none that the Kafka user may see. A pipeline shows once it has run."}
	}
	return errors.Join(report(s.Context, map[string][]pipelineSummary{"pipelines": summaries}, lines), unread, s.failure())
}

func summarize(found *admin.Found, standings []standing) pipelineSummary {
	p := pipelineSummary{
		Name: found.Name, Instances: len(found.Hosts), Hosts: append([]string{}, found.Hosts...),
		Lag: totalLag(standings), LastCommit: lastCommit(standings), Stops: []stopSummary{},
	}
	for _, s := range standings {
		status := cmp.Or(s.status, &admin.Status{})
		for input := range strings.SplitSeq(s.complete.InputsText(), ",") {
			p.Inputs = append(p.Inputs, inputSummary{input, status.Output})
		}
		for _, partition := range status.Partitions {
			if partition.Stop != nil {
				p.Stops = append(p.Stops, stopSummary{partition.Stage, cmp.Or(partition.Topic, s.topic), partition.Partition, partition.Stop})
			}
		}
		if p.Stalls = append(p.Stalls, status.Stalls...); s.err != nil {
			p.Errors = append(p.Errors, errorText(s.err))
		}
	}
	return p
}

func (p pipelineSummary) row(standings []standing) string {
	inputs, age := fmt.Sprint(len(p.Inputs), " topics"), "-"
	if len(p.Inputs) == 1 {
		inputs = p.Inputs[0].Topic
	}
	if p.LastCommit != nil {
		age = formatAge(*p.LastCommit) + " ago"
	}
	places := map[string][]string{}
	for _, s := range standings {
		for _, trouble := range s.troubles() {
			places[trouble] = append(places[trouble], s.topic)
		}
	}
	var troubles []string
	for _, trouble := range slices.Sorted(maps.Keys(places)) {
		if len(standings) > 1 {
			trouble += " (" + nameSome(places[trouble]) + ")"
		}
		troubles = append(troubles, trouble)
	}
	return fmt.Sprintf("%s\t%d\t%s\t%s\t%s\t%s", onOneLine(p.Name), p.Instances, inputs, orDash(p.Lag), age, cmp.Or(strings.Join(troubles, "; "), "none"))
}
