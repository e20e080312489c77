package main

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/urfave/cli/v2"

	"example.com/kafka-dedup/backup"
	"example.com/kafka-dedup/internal/config/units"
	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/offsets"
)

func backupCommand() *cli.Command {
	return &cli.Command{
		Name:  "backup",
		Usage: "back the stores up now, whether their worker is running or stopped",
		UsageText: "dedup backup --config orders.yaml --backup-to s3://bucket/dedup\n" +
			"dedup backup list --config orders.yaml",
		Flags:  reportFlags(),
		Action: withScope(needs{read: readAnyStage, offline: pipeline.LocalTargets}, backUp),
		Subcommands: []*cli.Command{{
			Name:      "list",
			Usage:     "show the backups that are kept",
			UsageText: "dedup backup list --config orders.yaml --backup-to file:///var/backups/dedup",
			Flags:     reportFlags(),
			Action:    withScope(needs{read: readAnyStage, offline: pipeline.StoreTargets}, listBackups),
		}},
	}
}

// readAnyStage does without an id rule, since backups hold files and not ids.
func readAnyStage(c *cli.Context) (description, error) {
	if c.IsSet("id") || c.IsSet("preset") {
		return readStage(c)
	}
	return readWithoutRule(c)
}

func readWithoutRule(c *cli.Context) (description, error) {
	if c.Bool("repartition") {
		return readPipeline(&values{Context: c}, pipeline.UnknownRule)
	}
	return readPipeline(&values{Context: c}, pipeline.NoStage)
}

// takenBackup is one partition of `dedup backup --json`.
type takenBackup struct {
	Partition int32             `json:"partition"`
	Name      string            `json:"name,omitempty"`
	Mark      *offsets.Position `json:"mark,omitempty"`
	Bytes     int64             `json:"bytes"`
	SentBytes int64             `json:"sentBytes"`
	Kept      bool              `json:"kept"`
	Error     string            `json:"error,omitempty"`
}

type takenBackups struct {
	Partitions []takenBackup `json:"partitions"`
	lines      []string
}

func backUp(s *scope) error {
	results := gather(s, oneByOne, func(t *target) (*takenBackups, error) {
		receipts, err := backup.Take(s.ctx(), t.config, t.stage)
		if receipts == nil {
			return nil, err
		}
		var taken takenBackups
		for _, r := range receipts {
			taken.Partitions = append(taken.Partitions, takenBackup{r.Partition, r.Name, r.Mark, r.Bytes, r.SentBytes, r.Kept, errorText(r.Err)})
			if r.Err == nil {
				taken.lines = append(taken.lines, describeReceipt(r))
			}
		}
		return &taken, err
	})
	// If the state directory has some stores, other instances have the rest.
	hasSome := slices.ContainsFunc(results, func(taken *takenBackups) bool { return taken != nil })
	for i, t := range s.targets {
		if hasSome && errors.Is(t.err, pipeline.ErrNoStore) {
			t.err, results[i] = nil, &takenBackups{[]takenBackup{}, []string{"There is no store in this state directory, or the running worker does not read this input now."}}
		}
	}
	return present(s, results, func(_ *target, taken *takenBackups) []string { return paragraph(taken.lines) })
}

func describeReceipt(r backup.Receipt) string {
	line := fmt.Sprintf("Partition %d: backed up at %s; %s, of which %s was sent",
		r.Partition, formatPosition(*r.Mark), units.FormatSize(r.Bytes), units.FormatSize(r.SentBytes))
	if !r.Kept {
		line += "; not kept, since enough backups have later positions"
	}
	return line
}

// listedBackup is one entry of `dedup backup list --json`.
type listedBackup struct {
	Partition  int32             `json:"partition"`
	Name       string            `json:"name"`
	Created    time.Time         `json:"created"`
	AgeSeconds int64             `json:"ageSeconds"`
	Bytes      int64             `json:"bytes"`
	Mark       *offsets.Position `json:"mark,omitempty"`
	Error      string            `json:"error,omitempty"`
}

type listedBackups struct {
	Backups []listedBackup `json:"backups"`
	lines   []string
}

func listBackups(s *scope) error {
	results := gather(s, askingAtOnce, func(t *target) (*listedBackups, error) {
		backups, err := backup.List(s.ctx(), t.config)
		if err != nil {
			return nil, err
		}
		return describeBackups(t.description, backups), nil
	})
	return present(s, results, func(_ *target, listed *listedBackups) []string { return paragraph(listed.lines) })
}

func describeBackups(d description, backups []backup.Backup) *listedBackups {
	listed, lines := []listedBackup{}, []string{"PARTITION\tAGE\tSIZE\tINPUT\tOUTPUT\tNAME"}
	for _, b := range backups {
		age, position, name := max(time.Since(b.Created), 0).Truncate(time.Second), "-\t-", b.Name
		if b.Mark != nil {
			position = fmt.Sprintf("%d\t%d", b.Mark.Input, b.Mark.Output)
		}
		if b.Err != nil {
			name = fmt.Sprintf("%q (%v)", b.Name, b.Err)
		}
		listed = append(listed, listedBackup{b.Partition, b.Name, b.Created, int64(age.Seconds()), b.Bytes, b.Mark, errorText(b.Err)})
		lines = append(lines, fmt.Sprintf("%d\t%v\t%s\t%s\t%s", b.Partition, age, units.FormatSize(b.Bytes), position, name))
	}
	if len(backups) == 0 {
		lines = []string{fmt.Sprintf("%s holds no backup of pipeline %s.", d.complete.Backup.Target, d.complete.Name)}
	}
	return &listedBackups{listed, lines}
}
