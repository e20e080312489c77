package main

import (
	"context"
	"errors"
	"fmt"
	"iter"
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
		Flags:  reportFlags(yesFlag(), switchFlag("dry-run", "only show what would be given up")),
		Action: withScope(needs{read: readStage}, resolve),
	}
}

// proposed is a target's resolution. Only the original can be accepted, and only until release is called.
type proposed struct {
	// Resolution is the copy for printing.
	admin.Resolution
	original admin.Resolution
	release  func()
	// unresolvable has the stops that no accepted loss would end.
	unresolvable error
}

func resolve(s *scope) error {
	all := gather(s, pipeline.InputsAtOnce, func(t *target) (*proposed, error) { return propose(s.ctx(), t) })
	found := false
	for i, p := range all {
		if p != nil {
			defer p.release()
			s.targets[i].err, found = p.unresolvable, found || len(p.Proposals) > 0
		}
	}
	if err := printResults(s, all, describeResolution); err != nil || !found || s.Bool("dry-run") {
		return errors.Join(err, s.failure())
	}
	if err := s.confirmRest(s.App.Reader, "Accept that?"); err != nil {
		return err
	}
	recorded := false
	for i, p := range all {
		if p != nil && len(p.Proposals) > 0 {
			s.targets[i].err = nil
		}
	}
	// Moving the ids of a grown input may take the whole memory budget.
	s.each(oneByOne, func(i int, t *target) error {
		if len(all[i].Proposals) == 0 {
			return nil
		}
		lead := ""
		if s.many {
			lead = capitalized(headingOf([]*target{t})) + ": "
		}
		if err := all[i].original.Accept(s.ctx(), func(step string) { fmt.Fprintln(s.App.ErrWriter, lead+step) }); err != nil {
			return err
		}
		recorded = true
		return all[i].unresolvable
	})
	if recorded {
		fmt.Fprintln(s.App.ErrWriter, "Recorded. Start or restart the process that stopped.")
	}
	return s.failure()
}

func propose(ctx context.Context, t *target) (*proposed, error) {
	if err := pipeline.CheckNotOneOfMany(ctx, t.complete); err != nil {
		return nil, err
	}
	stages, release, err := holdStages(ctx, t.complete)
	if err != nil {
		return nil, err
	}
	p := &proposed{Resolution: admin.Resolution{Proposals: []admin.Proposal{}}, release: release}
	if p.original, p.unresolvable = admin.Propose(ctx, stages); len(p.original.Proposals) == 0 {
		if release(); p.unresolvable != nil {
			return nil, p.unresolvable
		}
		return p, nil
	}
	for _, proposal := range p.original.Proposals {
		p.Proposals = append(p.Proposals, adviseOnProposal(proposal))
	}
	p.Growth = p.original.Growth
	return p, nil
}

// holdStages is pipeline.WithStages for sessions that must outlast a question. release may be called again.
func holdStages(ctx context.Context, config pipeline.Config) (_ pipeline.Stages, release func(), err error) {
	next, release := iter.Pull(func(yield func(pipeline.Stages) bool) {
		err = pipeline.WithStages(ctx, config, func(stages pipeline.Stages) error {
			yield(stages)
			return nil
		})
	})
	stages, _ := next()
	return stages, release, err
}

func describeResolution(_ *target, p *proposed) []string {
	if len(p.Proposals) == 0 {
		return []string{"With these settings no partition would stop, so there is nothing to resolve."}
	}
	var lines []string
	for _, proposal := range p.Proposals {
		lines = append(lines, strings.TrimSuffix(proposal.String(), "\n"))
	}
	if p.Growth != nil {
		lines = append(lines, p.Growth.Lines()...)
	}
	return paragraph(lines)
}
