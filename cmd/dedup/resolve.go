package main

import (
	"cmp"
	"encoding/json"
	"fmt"

	"github.com/urfave/cli/v2"

	"example.com/kafka-dedup/internal/admin"
	"example.com/kafka-dedup/internal/pipeline"
)

func resolveCommand() *cli.Command {
	return &cli.Command{
		Name:        "resolve",
		Usage:       "show what it would cost stopped partitions to go on, ask, and record the answer",
		Description: "Give it the flags and the state directory of the process that stopped.",
		UsageText: "dedup resolve --config orders.yaml --dry-run\n" +
			"dedup resolve --config orders.yaml --partitions 2",
		Flags: append(anyStageFlags(), yesFlag(),
			switchFlag("dry-run", "only show what would be given up"),
			switchFlag("json", "print the result as JSON")),
		Action: func(c *cli.Context) error {
			d, err := readStage(c)
			if err != nil {
				return err
			}
			stages, err := pipeline.ConnectStages(c.Context, d.complete)
			if err != nil {
				return err
			}
			defer stages.Close()
			return resolve(c, stages)
		},
	}
}

func resolve(c *cli.Context, stages pipeline.Stages) error {
	proposals, unresolvable := admin.Propose(c.Context, stages)
	if len(proposals) == 0 && unresolvable != nil {
		return unresolvable
	}
	if err := printProposals(c, proposals); err != nil || len(proposals) == 0 || c.Bool("dry-run") {
		return cmp.Or(err, unresolvable)
	}
	if err := confirm(c, "Accept that?"); err != nil {
		return err
	}
	for _, proposal := range proposals {
		if err := proposal.Accept(c.Context); err != nil {
			return err
		}
	}
	fmt.Fprintln(c.App.ErrWriter, "Recorded. Start or restart the process that stopped.")
	return unresolvable
}

func printProposals(c *cli.Context, proposals []admin.Proposal) error {
	if c.Bool("json") {
		return json.NewEncoder(c.App.Writer).Encode(map[string][]admin.Proposal{"partitions": append([]admin.Proposal{}, proposals...)})
	}
	if len(proposals) == 0 {
		fmt.Fprintln(c.App.Writer, "No partition is stopped; there is nothing to resolve.")
	}
	for _, proposal := range proposals {
		fmt.Fprint(c.App.Writer, proposal)
	}
	return nil
}
