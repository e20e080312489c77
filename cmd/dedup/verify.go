package main

import (
	"bufio"
	"errors"
	"io"
	"strings"

	"github.com/urfave/cli/v2"

	"example.com/kafka-dedup/cmd/dedup/internal/footprint"
	"example.com/kafka-dedup/internal/admin"
	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/internal/verify"
)

func verifyCommand() *cli.Command {
	return &cli.Command{
		Name:      "verify",
		Usage:     "compare the output with the input, and name what is lost, repeated, altered or out of order",
		UsageText: "dedup verify --brokers localhost:9092 --input orders --output orders-unique --id json:order.id",
		Flags:     reportFlags(),
		Action:    withScope(needs{read: readStage, suits: verifiable}, verifyAll),
	}
}

func verifiable(c *pipeline.Config) error {
	if c.IsOtherThanDedup() && !c.Supersedes {
		return usagef("`dedup verify` is for the pipelines of `dedup run` and `dedup debounce`, and this is one of `dedup %s`", c.Kind)
	}
	return nil
}

// verifyAll prints findings as they come, since there may be millions.
func verifyAll(s *scope) error {
	if s.many && s.Bool("json") {
		return errors.Join(s.writeJSON(func(i int, out io.Writer) error {
			s.targets[i].try(s, func() error { return verifyOutput(s, s.targets[i], out) })
			return nil
		}), s.failure())
	}
	s.each(oneByOne, func(i int, t *target) error {
		out := &prefixed{out: s.App.Writer}
		if s.many {
			out.prefix = strings.Repeat("\n", min(i, 1)) + capitalized(headingOf([]*target{t})) + ":\n"
		}
		return verifyOutput(s, t, out)
	})
	return s.failure()
}

func verifyOutput(s *scope, t *target, to io.Writer) error {
	out := bufio.NewWriter(to)
	printer := verify.NewTextPrinter(out)
	if s.Bool("json") {
		printer = verify.NewJSONPrinter(out)
	}
	t.complete.CommandLine.Opened = func(heapBytes int64, _ string) { footprint.LimitHeap(heapBytes) }
	_, err := admin.Verify(s.ctx(), t.complete, printer)
	return errors.Join(err, out.Flush())
}
