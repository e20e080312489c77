package main

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"example.com/kafka-dedup/internal/admin"
	"example.com/kafka-dedup/internal/config/units"
	"example.com/kafka-dedup/internal/field"
)

func lookupCommand() *cli.Command {
	return &cli.Command{
		Name:  "lookup",
		Usage: "say whether ids are remembered, since when, from which offset and until when",
		UsageText: "dedup lookup --config orders.yaml order-17 order-18\n" +
			"dedup lookup --config orders.yaml --id json:shop --id json:order berlin 17\n" +
			"dedup lookup --config orders.yaml -- -17",
		Description: "A composite id takes one word for each --id, in their order.",
		Flags:       reportFlags(),
		Args:        true,
		Action:      lookUp,
	}
}

func lookUp(c *cli.Context) error {
	// The library reads no flag that follows an id.
	arguments := c.Lineage()[1].Args().Tail()
	flags, words := splitWords(c.Command.Flags, arguments)
	if ordered := slices.Concat(flags, []string{"--"}, words); len(words) != c.NArg() && !slices.Equal(ordered, arguments) {
		if len(flags) > 0 && takesValue(c.Command.Flags, flags[len(flags)-1]) {
			return usagef("%s needs a value", flags[len(flags)-1])
		}
		return c.App.RunContext(c.Context, append([]string{c.App.Name, c.Command.Name}, ordered...))
	}
	d, err := readStage(c)
	if err != nil {
		return err
	}
	fields := len(field.Split(c.StringSlice("id")))
	if fields > 0 && (&values{Context: c}).text("preset") != "" {
		fields += 2 // Each preset takes two words of its own.
	}
	ids, err := groupIDs(c.Args().Slice(), fields)
	if err != nil {
		return err
	}
	found, err := admin.Lookup(c.Context, &d.complete, ids)
	if err != nil {
		return err
	}
	for i, coverage := range found.Partitions {
		if coverage.Note == admin.ErrOtherRule.Error() {
			found.Partitions[i].Note = errorText(admin.ErrOtherRule)
		}
	}
	if err := report(c, found, describeLookup(found)); err != nil {
		return err
	}
	if !slices.ContainsFunc(found.Partitions, func(p admin.Coverage) bool { return p.Searched }) {
		return errors.New("no store could be searched")
	}
	return nil
}

// splitWords separates the flags and their values from the other arguments.
func splitWords(known []cli.Flag, arguments []string) (flags, words []string) {
	for i := 0; i < len(arguments); i++ {
		switch argument := arguments[i]; {
		case argument == "--":
			return flags, append(words, arguments[i+1:]...)
		case len(argument) < 2 || argument[0] != '-':
			words = append(words, argument)
		case takesValue(known, argument) && i+1 < len(arguments):
			flags = append(flags, argument, arguments[i+1])
			i++
		default:
			flags = append(flags, argument)
		}
	}
	return flags, words
}

func takesValue(known []cli.Flag, argument string) bool {
	return slices.ContainsFunc(known, func(flag cli.Flag) bool {
		o := optionOf(flag)
		_, plain := flag.(*cli.StringFlag)
		name := flag.Names()[0]
		return (plain || o != nil && o.kind != switchOption) && (argument == "-"+name || argument == "--"+name)
	})
}

// groupIDs takes all words for one id if the rule's fields were not listed.
func groupIDs(words []string, fields int) ([][]string, error) {
	switch {
	case len(words) == 0:
		return nil, usagef("name an id, as in `dedup lookup --config orders.yaml order-17`")
	case fields == 0:
		return [][]string{words}, nil
	case len(words)%fields != 0:
		return nil, usagef("the id has %d fields, so give %d words for each id, in the order of the --id flags", fields, fields)
	}
	return slices.Collect(slices.Chunk(words, fields)), nil
}

func describeLookup(found admin.LookupResult) (lines []string) {
	var searched []int32
	for _, coverage := range found.Partitions {
		if coverage.Searched {
			searched = append(searched, coverage.Partition)
		}
	}
	for _, answer := range found.IDs {
		var quoted []string
		for _, part := range answer.ID {
			quoted = append(quoted, strconv.Quote(part))
		}
		id := strings.Join(quoted, " ")
		for _, sighting := range answer.Sightings {
			lines = append(lines, id+": "+describeSighting(sighting, found.Topic))
		}
		if len(answer.Sightings) == 0 && len(searched) > 0 {
			lines = append(lines, fmt.Sprintf("%s: not remembered in %s", id, units.NamePartitions(searched)))
		}
	}
	return append(lines, describeGaps(found.Partitions)...)
}

func describeSighting(s admin.Sighting, topic string) string {
	text := fmt.Sprintf("let through from offset %d of %s", s.Offset, topic)
	if !s.Since.IsZero() {
		text += " at " + s.Since.Format(time.RFC3339)
	}
	switch {
	case s.Expired:
		return fmt.Sprintf("no longer remembered in partition %d, as its window has passed; %s", s.Partition, text)
	case s.Until.IsZero():
		return fmt.Sprintf("remembered in partition %d with no end in sight; %s", s.Partition, text)
	}
	return fmt.Sprintf("remembered in partition %d until %s; %s", s.Partition, s.Until.Format(time.RFC3339), text)
}

// describeGaps gives one line to the partitions that have the same note.
func describeGaps(partitions []admin.Coverage) (lines []string) {
	var notes []admin.Coverage
	numbers := map[admin.Coverage][]int32{}
	for _, coverage := range partitions {
		note := admin.Coverage{Searched: coverage.Searched, Note: coverage.Note}
		if note.Note != "" && numbers[note] == nil {
			notes = append(notes, note)
		}
		numbers[note] = append(numbers[note], coverage.Partition)
	}
	for _, note := range notes {
		lead := "No local store covers"
		if note.Searched {
			lead = "Take care with"
		}
		lines = append(lines, fmt.Sprintf("%s %s: %s", lead, units.NamePartitions(numbers[note]), note.Note))
	}
	return lines
}
