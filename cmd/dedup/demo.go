package main

import (
	"github.com/urfave/cli/v2"

	"example.com/kafka-dedup/cmd/dedup/internal/demo"
)

const maxDemoPartitions = 64

func demoCommand() *cli.Command {
	return &cli.Command{
		Name:      "demo",
		Usage:     "show the main job on an embedded broker, with nothing else installed",
		UsageText: "dedup demo\ndedup demo --listen localhost:9464",
		// No variable reaches these: one set for a real pipeline would keep the demo up.
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "listen", Usage: "stay up with live traffic, and serve the status page on this `ADDRESS`"},
			&cli.IntFlag{Name: "partition-count", Value: 4, Usage: "the `NUMBER` of partitions of the live traffic"},
		},
		Action: func(c *cli.Context) error {
			partitions := c.Int("partition-count")
			if partitions < 1 || partitions > maxDemoPartitions {
				return usagef("--partition-count is %d; it must lie between 1 and %d", partitions, maxDemoPartitions)
			}
			if err := demo.Run(c.Context, c.App.Writer); err != nil || c.String("listen") == "" {
				return err
			}
			return demo.Live(c.Context, c.App.Writer, c.String("listen"), int32(partitions))
		},
	}
}
