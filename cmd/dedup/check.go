package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/urfave/cli/v2"

	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/internal/check"
)

const (
	defaultSample = 100_000
	// maxSample bounds the memory, at about 100 bytes a record.
	maxSample = 10_000_000
)

func checkCommand() *cli.Command {
	return &cli.Command{
		Name:      "check",
		Usage:     "say whether the pipeline will work on this cluster, and what it would drop; changes nothing",
		UsageText: "dedup check --brokers localhost:9092 --input orders --output orders-unique --id json:order.id",
		Flags: reportFlags(
			textFlag("sample", strconv.Itoa(defaultSample), "the `NUMBER` of the input's newest records to try the id on")),
		Action: runCheck,
	}
}

func runCheck(c *cli.Context) error {
	v := &values{Context: c}
	records := cmp.Or(parsed(v, "sample", count("records", maxSample)), defaultSample)
	d, err := readStage(c)
	if err = cmp.Or(v.err, err); err != nil {
		return err
	}
	report, err := check.Run(c.Context, d.complete, int64(records), readPolicy(v, "on-bad-record") == dedup.Stop)
	if err != nil {
		return err
	}
	adviseOnFindings(report.Findings)
	if c.Bool("json") {
		err = json.NewEncoder(c.App.Writer).Encode(report)
	} else {
		err = report.Print(c.App.Writer)
	}
	if faults := report.Faults(); err == nil && faults > 0 {
		err = fmt.Errorf("the check found faults: %d", faults)
	}
	return err
}
