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
		Name:  "resolve",
		Usage: "show what stopped partitions must give up to go on, and record that if you agree",
		Description: "Give it the flags and the state directory of the process that stopped. After the input has gained partitions, " +
			"one run adds them to the other topics, processes the unread input, and gives every partition the ids that may have moved to it.",
		UsageText: "dedup resolve --config orders.yaml --dry-run\n" +
			"dedup resolve --config orders.yaml --partitions 2",
		Flags: reportFlags(yesFlag(), switchFlag("dry-run", "only show what would be given up")),
		Action: withPipeline(readStage, func(c *cli.Context, d description) error {
			return pipeline.WithStages(c.Context, d.complete, func(stages pipeline.Stages) error { return resolve(c, stages) })
		}),
	}
}

func resolve(c *cli.Context, stages pipeline.Stages) error {
	resolution, unresolvable := admin.Propose(c.Context, stages)
	if len(resolution.Proposals) == 0 && unresolvable != nil {
		return unresolvable
	}
	if err := printResolution(c, resolution); err != nil || len(resolution.Proposals) == 0 || c.Bool("dry-run") {
		return cmp.Or(err, unresolvable)
	}
	if err := confirm(c, "Accept that?"); err != nil {
		return err
	}
	if err := resolution.Accept(c.Context, func(step string) { fmt.Fprintln(c.App.ErrWriter, step) }); err != nil {
		return err
	}
	fmt.Fprintln(c.App.ErrWriter, "Recorded. Start or restart the process that stopped.")
	return unresolvable
}

func printResolution(c *cli.Context, resolution admin.Resolution) error {
	shown, lines := admin.Resolution{Proposals: []admin.Proposal{}}, []string{}
	for i, proposal := range resolution.Proposals {
		shown.Proposals = append(shown.Proposals, adviseOnProposal(proposal))
		lines = append(lines, strings.TrimSuffix(shown.Proposals[i].String(), "\n"))
	}
	if len(lines) == 0 {
		lines = []string{"With these settings no partition would stop, so there is nothing to resolve."}
	} else if shown.Growth = resolution.Growth; shown.Growth != nil {
		lines = append(lines, shown.Growth.Lines()...)
	}
	return report(c, shown, lines)
}
