package main

import (
	"github.com/urfave/cli/v2"

	"example.com/kafka-dedup/internal/mark"
)

func rememberCommand() *cli.Command {
	return &cli.Command{
		Name:  "remember",
		Usage: "take the ids in a file as seen, so that their records are dropped for one window",
		UsageText: "dedup remember --config orders.yaml --ids-from seen.txt\n" +
			"psql -At -c 'select id from seen' | dedup remember --config orders.yaml --ids-from - --yes",
		Description: "It runs from any machine, whether the pipeline is running, is stopped or has never run.",
		Flags:       editFlags(),
		Args:        true,
		Action: withFlagsAnywhere(func(c *cli.Context) error {
			if c.Args().Present() || !c.IsSet(idsFromFlag) {
				return usagef("give the ids in a file, as in `dedup remember --config orders.yaml --ids-from seen.txt`; - is standard input")
			}
			return runEdit(c, mark.Remember, (*editJob).readFile)
		}),
	}
}
