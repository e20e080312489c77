package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/urfave/cli/v2"

	"example.com/kafka-dedup/internal/admin"
	"example.com/kafka-dedup/internal/config/units"
	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/internal/store"
)

func lookupCommand() *cli.Command {
	return &cli.Command{
		Name:  "lookup",
		Usage: "say whether ids are remembered, why, since when and until when",
		UsageText: "dedup lookup --config orders.yaml order-17 order-18\n" +
			"dedup lookup --config orders.yaml --id json:shop --id json:order berlin 17\n" +
			"dedup lookup --config orders.yaml -- -17\n" +
			"dedup lookup --config orders.yaml --ids-from ids.txt",
		Description: "A composite id takes one word for each --id, in their order. The command needs no state directory: it builds a\n" +
			"temporary store for each partition that this machine does not have.",
		Flags:  reportFlags(idFileFlags()...),
		Args:   true,
		Action: withFlagsAnywhere(lookUp),
	}
}

func remembersIDs(c *pipeline.Config) error {
	if c.Digest == nil {
		return usagef("this kind of pipeline remembers no ids")
	}
	return nil
}

func lookUp(c *cli.Context) error {
	s, err := readScope(c, needs{read: readStage, suits: remembersIDs})
	if err != nil {
		return err
	}
	source := &idSource{scope: s}
	defer source.close()
	ids, digests := map[string][][]string{}, map[string][]store.Digest{}
	for _, d := range s.pipelines {
		if ids[d.complete.Name], digests[d.complete.Name], err = idsToLookUp(source, d); err != nil {
			return s.forRule(d, err)
		}
	}
	return s.open(func() error {
		atOnce := pipeline.InputsAtOnce
		if _, err := os.Stat(s.pipelines[0].complete.StateDir); err == nil {
			atOnce = oneByOne
		}
		answers := 0
		for _, t := range s.targets {
			answers += len(ids[t.complete.Name])
		}
		if answers > admin.MaxLookupIDs {
			return usagef("one lookup gives at most %s answers, one for each id and input; split the file, or choose inputs with --topic", humanize.Comma(admin.MaxLookupIDs))
		}
		results := gather(s, atOnce, func(t *target) (*admin.LookupResult, error) {
			return lookUpIn(s.ctx(), t, ids[t.complete.Name], digests[t.complete.Name])
		})
		return present(s, results, func(t *target, found *admin.LookupResult) []string {
			if t.complete.Holds() {
				return paragraph(describeHeld(*found, c.IsSet(idsFromFlag)))
			}
			return paragraph(describeLookup(*found, c.IsSet(idsFromFlag)))
		})
	})
}

func lookUpIn(ctx context.Context, t *target, ids [][]string, digests []store.Digest) (*admin.LookupResult, error) {
	found, err := admin.Lookup(ctx, &t.complete, ids, digests)
	if err != nil {
		return nil, err
	}
	for i, coverage := range found.Partitions {
		if coverage.Note == admin.ErrOtherRule.Error() {
			found.Partitions[i].Note = errorText(admin.ErrOtherRule)
		}
	}
	if !slices.ContainsFunc(found.Partitions, func(p admin.Coverage) bool { return p.Searched }) {
		err = errors.New("no store could be searched")
	}
	return &found, err
}

func idsToLookUp(source *idSource, d description) (ids [][]string, digests []store.Digest, err error) {
	c := d.flags
	switch {
	case c.IsSet(idsFromFlag) && c.NArg() > 0:
		return nil, nil, usagef("give the ids either as arguments or with %s", dashed(idsFromFlag))
	case c.IsSet(idsFromFlag):
		summary, err := source.read(d, func(id []string, digest store.Digest) error {
			if len(ids) == admin.MaxLookupIDs {
				return usagef("one lookup takes at most %s ids; split the file", humanize.Comma(admin.MaxLookupIDs))
			}
			ids, digests = append(ids, slices.Clone(id)), append(digests, digest)
			return nil
		})
		for _, note := range summary.Notes {
			fmt.Fprintln(c.App.ErrWriter, note)
		}
		return ids, digests, err
	}
	fields := 0
	if len(c.StringSlice("id")) > 0 {
		fields = len(idFields(c))
	}
	ids, err = groupIDs(c.Args().Slice(), fields)
	for _, id := range ids {
		digest, err := d.complete.Digest(id)
		if err != nil {
			return nil, nil, usagef("%q cannot be an id: %w", id, err)
		}
		digests = append(digests, digest)
	}
	return ids, digests, err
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
		return (plain || name == topicFlagName || o != nil && o.kind != switchOption) && (argument == "-"+name || argument == "--"+name)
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

func searchedIn(found admin.LookupResult) (searched []int32) {
	for _, coverage := range found.Partitions {
		if coverage.Searched {
			searched = append(searched, coverage.Partition)
		}
	}
	return searched
}

func describeLookup(found admin.LookupResult, withTotal bool) (lines []string) {
	searched := searchedIn(found)
	remembered, where := 0, units.NamePartitions(searched)
	for _, answer := range found.IDs {
		id := quoteID(answer.ID)
		for _, sighting := range answer.Sightings {
			lines = append(lines, id+": "+describeSighting(sighting, found.Topic)+describeValue(sighting))
		}
		if len(answer.Sightings) == 0 && len(searched) > 0 {
			lines = append(lines, id+": not remembered in "+where)
		}
		if answer.Remembered {
			remembered++
		}
	}
	if withTotal && len(searched) > 0 {
		lines = append(lines, fmt.Sprintf("Remembered in %s: %d of %s.", where, remembered, english.Plural(len(found.IDs), "id", "")))
	}
	return append(lines, describeGaps(found.Partitions)...)
}

func describeSighting(s admin.Sighting, topic string) string {
	switch {
	case s.How == admin.Forgotten:
		return fmt.Sprintf("no longer remembered in partition %d, as `dedup forget` has forgotten it", s.Partition)
	case s.Expired:
		return fmt.Sprintf("no longer remembered in partition %d, as its window has passed; %s", s.Partition, describeOrigin(s, topic))
	case s.Until.IsZero():
		return fmt.Sprintf("remembered in partition %d with no end in sight; %s", s.Partition, describeOrigin(s, topic))
	}
	return fmt.Sprintf("remembered in partition %d until %s; %s", s.Partition, s.Until.Format(time.RFC3339), describeOrigin(s, topic))
}

func describeValue(s admin.Sighting) (text string) {
	if s.Version != "" {
		text += "; its version is " + s.Version
	}
	if !s.Time.IsZero() {
		text += "; its own time is " + s.Time.Format(time.RFC3339Nano)
	}
	return text
}

func describeOrigin(s admin.Sighting, topic string) string {
	if s.MayBeEarlierInput {
		topic += ", or of an earlier input,"
	}
	text := fmt.Sprintf("let through from offset %d of %s", s.Offset, topic)
	switch s.How {
	case admin.Learned:
		text = fmt.Sprintf("learned from offset %d of %s", s.Offset, topic)
	case admin.PassedOrLearned:
		text = fmt.Sprintf("learned or let through from offset %d of %s", s.Offset, topic)
	case admin.Preloaded:
		text = "preloaded by `dedup remember`"
	case admin.TakenIn:
		text = "taken in from another partition, which had it"
	}
	if s.Since.IsZero() {
		return strings.TrimSuffix(text, ",")
	}
	return text + " at " + s.Since.Format(time.RFC3339)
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
