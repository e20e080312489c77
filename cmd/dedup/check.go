package main

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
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
	// maxSample bounds the memory, at about 200 bytes a record.
	maxSample = 10_000_000
)

func checkCommand() *cli.Command {
	return &cli.Command{
		Name:  "check",
		Usage: "say whether the pipeline will work on this cluster, and what it would drop; changes nothing",
		UsageText: "dedup check --brokers localhost:9092 --input orders --output orders-unique --id json:order.id\n" +
			"dedup check --sample orders.jsonl --id json:order.id\n" +
			"kcat -C -J -e -b localhost:9092 -t orders | dedup check --sample - --id key",
		Flags: reportFlags(
			textFlag(sampleOption, strconv.Itoa(defaultSample), "the `NUMBER|FILE` to try the id on: so many of the input's newest records, with many inputs sharing the default; "+
				"or, with no cluster, a file of JSON lines or kcat -J output, where - is standard input"),
			textFlag(sampleFormatOption, "", "the `FORMAT` of that file: lines (each is a value, exactly as it stands), array or kcat (default: detected)")),
		Action: runCheck,
	}
}

func runCheck(c *cli.Context) error {
	if sampleFileOf(c) != "" {
		return checkFile(c)
	}
	v := &values{Context: c}
	records := cmp.Or(parsed(v, sampleOption, count("records", maxSample)), defaultSample)
	s, err := readScope(c, needs{read: readStage, splitsMerged: true})
	if err = cmp.Or(v.err, err); err != nil {
		return err
	}
	return s.open(func() error {
		if !c.IsSet(sampleOption) {
			records = max(records/len(s.targets), leastSample)
		}
		// The samples that are taken at once fit in the memory of the largest one.
		reports := gather(s, min(askingAtOnce, maxSample/records), func(t *target) (*check.Report, error) {
			return concluded(check.Run(s.ctx(), t.complete, int64(records), checkOptions(t)))
		})
		return presentReports(s, reports)
	})
}

func presentReports(s *scope, reports []*check.Report) error {
	if !s.many && !s.Bool("json") && reports[0] != nil {
		return errors.Join(reports[0].Print(s.App.Writer), s.failure())
	}
	return present(s, reports, describeFindings(s, reports))
}

func checkOptions(t *target) check.Options {
	v := &values{Context: t.flags} // Its faults were reported with the pipeline's.
	return check.Options{StopsAtBadRecord: readPolicy(v, "on-bad-record") == dedup.Stop, Schemas: readSchemas(v)}
}

// concluded adds flags to a report, and returns an error beside it if it has faults.
func concluded(report *check.Report, err error) (*check.Report, error) {
	if err != nil {
		return nil, err
	}
	for i, f := range report.Findings {
		if f.Instead != "" {
			report.Findings[i].Fix, report.Findings[i].Settings = strings.TrimSuffix(f.Fix, f.Instead)+flagsOf(f.Settings)+" "+shellWord(f.Instead), nil
		}
	}
	adviseOnFindings(report.Findings)
	if faults := report.Faults(); faults > 0 {
		err = fmt.Errorf("the check found faults: %d", faults)
	}
	return report, err
}

var plainWord = regexp.MustCompile(`^[\w.:/@%+=,-]+$`)

// shellWord quotes a text if a shell would change it.
func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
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
			for _, line := range f.More() {
				text += "\n\t\t" + onOneLine(line)
			}
			paragraphs = append(paragraphs, text)
		}
		if report.Faults() == 0 {
			paragraphs = append(paragraphs, "No fault was found. To see all findings on an input, and its sample, add --topic.")
		}
		return paragraphs
	}
}
