package main

import (
	"bufio"
	"errors"

	"github.com/urfave/cli/v2"

	"example.com/kafka-dedup/cmd/dedup/internal/footprint"
	"example.com/kafka-dedup/internal/admin"
	"example.com/kafka-dedup/internal/verify"
)

func verifyCommand() *cli.Command {
	return &cli.Command{
		Name:      "verify",
		Usage:     "compare the output with the input, and name what is lost, repeated, altered or out of order",
		UsageText: "dedup verify --brokers localhost:9092 --input orders --output orders-unique --id json:order.id",
		Flags:     reportFlags(),
		Action:    withPipeline(readStage, verifyOutput),
	}
}

func verifyOutput(c *cli.Context, d description) error {
	out := bufio.NewWriter(c.App.Writer)
	printer := verify.NewTextPrinter(out)
	if c.Bool("json") {
		printer = verify.NewJSONPrinter(out)
	}
	d.complete.CommandLine.Opened = func(heapBytes int64, _ string) { footprint.LimitHeap(heapBytes) }
	_, err := admin.Verify(c.Context, d.complete, printer)
	return errors.Join(err, out.Flush())
}
