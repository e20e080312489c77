package main

import (
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"example.com/kafka-dedup/internal/config/units"
	"example.com/kafka-dedup/rebuild"
)

func rebuildCommand() *cli.Command {
	return &cli.Command{
		Name:  "rebuild",
		Usage: "bring the stores to the committed position from the best source, without disturbing a live worker",
		UsageText: "dedup rebuild --config orders.yaml --dry-run\n" +
			"dedup rebuild --config orders.yaml --state-dir /mnt/new --partitions 0-3",
		Flags: reportFlags(
			switchFlag("dry-run", "only show the plan"),
			switchFlag("from-scratch", "ignore the local stores; each stays until its replacement is complete")),
		Action: rebuildStores,
	}
}

func rebuildStores(c *cli.Context) error {
	do, options := rebuild.Run, rebuild.Options{FromScratch: c.Bool("from-scratch")}
	if c.Bool("dry-run") {
		do = rebuild.Plan
	}
	showsBar := !c.Bool("dry-run") && !c.IsSet("log-level") && term.IsTerminal(int(os.Stderr.Fd()))
	if showsBar {
		// The bar replaces the log's progress lines.
		if err := c.Set("log-level", "warn"); err != nil {
			return err
		}
	}
	return withScope(needs{read: readStage}, func(s *scope) error {
		setBar, clearBar := func(float64) {}, func() {}
		if showsBar {
			setBar, clearBar = newBar()
		}
		reports := gather(s, oneByOne, func(t *target) (*rebuildReport, error) {
			done := float64(slices.Index(s.targets, t))
			options.OnProgress = func(fraction float64) { setBar((done + fraction) / float64(len(s.targets))) }
			results, err := do(s.ctx(), t.config, t.stage, options)
			if results == nil {
				return nil, err
			}
			var r rebuildReport
			for _, result := range results {
				r.Partitions = append(r.Partitions, rebuildEntry{result, errorText(result.Err)})
			}
			return &r, err
		})
		clearBar()
		return present(s, reports, describeRebuilds)
	})(c)
}

type rebuildReport struct {
	Partitions []rebuildEntry `json:"partitions"`
}

func describeRebuilds(_ *target, r *rebuildReport) []string {
	var lines []string
	for _, entry := range r.Partitions {
		if entry.Err == nil {
			lines = append(lines, describeRebuild(entry.Result)...)
		}
	}
	return paragraph(lines)
}

// rebuildEntry is one partition of `dedup rebuild --json`.
type rebuildEntry struct {
	rebuild.Result
	Error string `json:"error,omitempty"`
}

// newBar draws on stderr. Its errors do not matter.
func newBar() (set func(fraction float64), remove func()) {
	const steps = 1000
	bar := progressbar.NewOptions(steps, progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetDescription("Rebuilding"),
		progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionSetRenderBlankState(true), progressbar.OptionClearOnFinish())
	return func(fraction float64) { _ = bar.Set(min(int(fraction*steps), steps)) }, func() { _ = bar.Clear() }
}

func describeRebuild(result rebuild.Result) []string {
	var headline string
	switch result.Outcome {
	case rebuild.Unstarted:
		headline = "has not started yet, so it needs no store"
	case rebuild.Live:
		headline = "left to the worker that is running on this state directory, which keeps its store up to date"
	case rebuild.Planned:
		headline = fmt.Sprintf("would be rebuilt to input offset %d", result.Position)
	default:
		headline = fmt.Sprintf("rebuilt to input offset %d", result.Position)
	}
	lines := []string{fmt.Sprintf("Partition %d: %s", result.Partition, headline)}
	for _, step := range result.Steps {
		source, detail := string(step.Source), fmt.Sprintf("offsets %v", step.Offsets)
		if step.Mark != nil {
			detail = fmt.Sprintf("%s, at %s", units.FormatSize(step.Bytes), formatPosition(*step.Mark))
		} else if step.Source == rebuild.FromState {
			source, detail = "state topic", units.FormatSize(step.Bytes)+", at "+detail
		}
		lines = append(lines, fmt.Sprintf("  from the %s\t%s: %s", source, step.Name, detail))
	}
	return lines
}
