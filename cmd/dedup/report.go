package main

import (
	"encoding/json"
	"fmt"
	"io"
	"text/tabwriter"

	"github.com/urfave/cli/v2"

	"example.com/kafka-dedup/offsets"
)

// reportFlags are those of a command that reports on a pipeline.
func reportFlags(more ...cli.Flag) []cli.Flag {
	return append(append(anyStageFlags(), more...), switchFlag("json", "print the result as JSON"))
}

// report prints the result under --json, and else the lines, in which tabs
// separate columns.
func report[Result any](c *cli.Context, result Result, lines []string) error {
	if c.Bool("json") {
		return json.NewEncoder(c.App.Writer).Encode(result)
	}
	return printLines(c.App.Writer, lines)
}

func printLines(out io.Writer, lines []string) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, line := range lines {
		fmt.Fprintln(table, line)
	}
	return table.Flush()
}

func formatPosition(position offsets.Position) string {
	return fmt.Sprintf("input offset %d, output offset %d", position.Input, position.Output)
}
