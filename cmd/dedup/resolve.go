package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"example.com/kafka-dedup/internal/admin"
	"example.com/kafka-dedup/internal/pipeline"
)

func resolveCommand() *cli.Command {
	return &cli.Command{
		Name:        "resolve",
		Usage:       "show what stopped partitions must give up to go on, and record that if you agree",
		Description: "Give it the flags and the state directory of the process that stopped.",
		UsageText: "dedup resolve --config orders.yaml --dry-run\n" +
			"dedup resolve --config orders.yaml --partitions 2",
		Flags: reportFlags(yesFlag(), switchFlag("dry-run", "only show what would be given up")),
		Action: withPipeline(readStage, func(c *cli.Context, d description) error {
			return pipeline.WithStages(c.Context, d.complete, func(stages pipeline.Stages) error { return resolve(c, stages) })
		}),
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
	shown, lines := []admin.Proposal{}, []string{}
	for i, proposal := range proposals {
		shown = append(shown, adviseOnProposal(proposal))
		lines = append(lines, strings.TrimSuffix(shown[i].String(), "\n"))
	}
	if len(shown) == 0 {
		lines = []string{"With these settings no partition would stop, so there is nothing to resolve."}
	}
	return report(c, map[string][]admin.Proposal{"partitions": shown}, lines)
}
