package main

import (
	"fmt"
	"math"
	"os"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"example.com/kafka-dedup/internal/admin"
	"example.com/kafka-dedup/internal/mark"
)

func forgetCommand() *cli.Command {
	return &cli.Command{
		Name:  "forget",
		Usage: "let ids pass once more: those that you name, those in a file, or all that passed in a span of time",
		UsageText: "dedup forget --config orders.yaml order-17 order-18\n" +
			"dedup forget --config orders.yaml --ids-from refunded.csv\n" +
			"dedup forget --config orders.yaml --since 2026-03-01T09:00:00Z --until 2026-03-01T09:40:00Z",
		Description: "It runs from any machine, whether or not the pipeline is running. A composite id takes one word for each --id.",
		Flags: editFlags(
			&cli.StringFlag{Name: "since", Usage: "forget the ids that passed at or after this `POINT`: earliest, a time, a date, or how long ago"},
			&cli.StringFlag{Name: "until", Usage: "forget the ids that passed before this `POINT` (default with --since: now)"}),
		Args:   true,
		Action: withFlagsAnywhere(forget),
	}
}

func forget(c *cli.Context) error {
	switch words, file, span := c.Args().Present(), c.IsSet(idsFromFlag), c.IsSet("since") || c.IsSet("until"); {
	case words && !file && !span:
		return runEdit(c, mark.Forget, (*editJob).readWords)
	case file && !words && !span:
		return runEdit(c, mark.Forget, (*editJob).readFile)
	case span && !words && !file:
		now := time.Now()
		return runEdit(c, mark.Forget, func(j *editJob, _ *idSource) error { return j.readSpan(now) })
	}
	return usagef("say what to forget in exactly one way: name the ids, give --ids-from FILE, or give --since, --until or both")
}

func (j *editJob) readWords(*idSource) (err error) {
	if j.request.IDs, err = admin.NewIDList(&j.complete); err != nil {
		return err
	}
	ids, err := groupIDs(j.flags.Args().Slice(), len(idFields(j.flags)))
	if err != nil {
		return err
	}
	for _, id := range ids {
		digest, err := j.complete.Digest(id)
		if err != nil {
			return usagef("%.80s cannot be an id: %w", quoteID(id), err)
		}
		if err := j.request.IDs.Add(digest); err != nil {
			return err
		}
		j.request.Watched = append(j.request.Watched, digest)
	}
	j.named, j.first = ids, ids[0]
	if file, err := os.Stat(j.first[0]); err == nil && file.Mode().IsRegular() {
		j.notes = []string{"That is also the name of a file. To forget the ids in it, give it with " + dashed(idsFromFlag) + "."}
	}
	return nil
}

func (j *editJob) readSpan(now time.Time) error {
	v := &values{Context: j.flags}
	read := func(name string) (at time.Time) {
		if v.IsSet(name) {
			var err error
			at, err = parsePoint(v.text(name), now)
			v.fail(name, err)
		}
		return at
	}
	since, until := read("since"), read("until")
	if strings.EqualFold(v.text("until"), "latest") {
		until = time.Time{}
	}
	switch {
	case v.err != nil:
		return v.err
	case !since.Before(now):
		return usagef("--since: %s is not in the past (a time without a zone is UTC)", formatPoint(since))
	case !until.IsZero() && !since.Before(until) || strings.EqualFold(v.text("until"), "earliest"):
		return usagef("the span is empty: --until must be later than --since")
	}
	j.request.Since, j.request.Until = since, until
	return nil
}

// parsePoint reads what --start-from takes, also in the future. Earliest is the zero time.
func parsePoint(text string, now time.Time) (time.Time, error) {
	start, err := parseStart(text, now)
	if err != nil {
		start, err = parseStart(text, time.UnixMilli(math.MaxInt64))
	}
	switch {
	case err != nil:
		return time.Time{}, fmt.Errorf("%q is not a point in time: use a time (2026-03-01T09:00:00Z), a date, how long ago (12h), earliest or latest", text)
	case start.Latest:
		return now, nil
	case start.TimeMs == 0:
		return time.Time{}, nil
	}
	return time.UnixMilli(start.TimeMs), nil
}

func formatPoint(at time.Time) string { return at.UTC().Format(time.RFC3339Nano) }
