package main

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/internal/check"
)

const (
	defaultSample = 100_000
	// leastSample is for each of many inputs.
	leastSample = 500
	// maxSample bounds the memory, at about 100 bytes a record.
	maxSample = 10_000_000
)

func checkCommand() *cli.Command {
	return &cli.Command{
		Name:      "check",
		Usage:     "say whether the pipeline will work on this cluster, and what it would drop; changes nothing",
		UsageText: "dedup check --brokers localhost:9092 --input orders --output orders-unique --id json:order.id",
		Flags: reportFlags(
			textFlag("sample", strconv.Itoa(defaultSample), "the `NUMBER` of the input's newest records to try the id on; many inputs share the default")),
		Action: runCheck,
	}
}

func runCheck(c *cli.Context) error {
	v := &values{Context: c}
	records := cmp.Or(parsed(v, "sample", count("records", maxSample)), defaultSample)
	s, err := readScope(c, needs{read: readStage, splitsMerged: true})
	if err = cmp.Or(v.err, err); err != nil {
		return err
	}
	return s.open(func() error {
		if !c.IsSet("sample") {
			records = max(records/len(s.targets), leastSample)
		}
		// The samples that are taken at once fit in the memory of the largest one.
		reports := gather(s, min(askingAtOnce, maxSample/records), func(t *target) (*check.Report, error) { return checkTarget(s, t, records) })
		if !s.many && !c.Bool("json") && reports[0] != nil {
			return errors.Join(reports[0].Print(c.App.Writer), s.failure())
		}
		return present(s, reports, describeFindings(s, reports))
	})
}

func checkTarget(s *scope, t *target, records int) (*check.Report, error) {
	report, err := check.Run(s.ctx(), t.complete, int64(records), readPolicy(&values{Context: t.flags}, "on-bad-record") == dedup.Stop)
	if err != nil {
		return nil, err
	}
	adviseOnFindings(report.Findings)
	if faults := report.Faults(); faults > 0 {
		err = fmt.Errorf("the check found faults: %d", faults)
	}
	return report, err
}

// describeFindings leaves out what is well with only some of a pipeline's inputs, unless they were chosen.
func describeFindings(s *scope, reports []*check.Report) func(*target, *check.Report) []string {
	type said struct{ pipeline, subject, found string }
	inputs, sayers := map[string]int{}, map[said]int{}
	for i, report := range reports {
		if name := s.targets[i].complete.Name; report != nil {
			inputs[name]++
			for _, f := range report.Findings {
				sayers[said{name, f.Subject, f.Found}]++
			}
		}
	}
	return func(t *target, report *check.Report) (paragraphs []string) {
		if name := t.complete.Name; inputs[name] == 1 || t.chosen != nil {
			var text strings.Builder
			_ = report.Print(&text) // A Builder cannot fail.
			return []string{strings.TrimSuffix(text.String(), "\n")}
		}
		for _, f := range report.Findings {
			if f.Level == check.OK && sayers[said{t.complete.Name, f.Subject, f.Found}] < inputs[t.complete.Name] {
				continue
			}
			text := fmt.Sprintf("%s\t%s\t%s", f.Level, f.Subject, onOneLine(f.Found))
			if f.Fix != "" {
				text += "\n\t\tfix: " + onOneLine(f.Fix)
			}
			paragraphs = append(paragraphs, text)
		}
		if report.Faults() == 0 {
			paragraphs = append(paragraphs, "No fault was found. To see all findings on an input, and its sample, add --topic.")
		}
		return paragraphs
	}
}
