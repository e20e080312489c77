package main

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize/english"

	"example.com/kafka-dedup/internal/admin"
	"example.com/kafka-dedup/internal/config/units"
)

// describeHeld is describeLookup for a stage that knows an id only while it holds a record of it.
func describeHeld(found admin.LookupResult, withTotal bool) (lines []string) {
	searched := searchedIn(found)
	held, where := 0, units.NamePartitions(searched)
	for _, answer := range found.IDs {
		for _, s := range answer.Sightings {
			lines = append(lines, fmt.Sprintf("%s: held in partition %d; its last record is at offset %d of %s, and was read at %s",
				quoteID(answer.ID), s.Partition, s.Offset, found.Topic, s.Since.Format(time.RFC3339)))
		}
		if answer.Remembered {
			held++
		} else if len(searched) > 0 {
			lines = append(lines, quoteID(answer.ID)+": no record is held in "+where)
		}
	}
	if withTotal && len(searched) > 0 {
		lines = append(lines, fmt.Sprintf("Held in %s: %d of %s.", where, held, english.Plural(len(found.IDs), "id", "")))
	}
	return append(lines, describeGaps(found.Partitions)...)
}
