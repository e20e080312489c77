package capture

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Table holds rows by their id. Equal rows count as one.
type Table map[int]Row

// Row has the columns that all of the workload's tables share.
type Row struct {
	State string `json:"state"`
	// Note is empty for null.
	Note string `json:"note,omitempty"`
}

// DefaultNote begins every default that the workload gives the column note.
const DefaultNote = "default"

// apply returns what a sink holds after the changes. The sink reads each
// partition by itself, so a truncate takes only the rows of its own.
func apply(changes []change) Table {
	partitions := map[int32]Table{}
	for _, change := range changes {
		if change.op == opTruncate || partitions[change.Partition] == nil {
			partitions[change.Partition] = Table{}
		}
		switch rows := partitions[change.Partition]; {
		case change.op == opDelete || change.op == opTombstone:
			delete(rows, change.id)
		case change.row != nil:
			rows[change.id] = *change.row
		}
	}
	all := Table{}
	for _, rows := range partitions {
		maps.Copy(all, rows)
	}
	return all
}

// withoutDefaults undoes Connect's JSON converter, which writes a column's
// default where the row has null.
func (t Table) withoutDefaults() Table {
	rows := Table{}
	for id, row := range t {
		if strings.HasPrefix(row.Note, DefaultNote) {
			row.Note = ""
		}
		rows[id] = row
	}
	return rows
}

// compare names the rows in which two tables differ.
func compare(name string, rows Table, otherName string, others Table) error {
	show := func(rows Table, id int) string {
		if row, ok := rows[id]; ok {
			return fmt.Sprintf("%+v", row)
		}
		return "absent"
	}
	either := Table{}
	maps.Copy(either, rows)
	maps.Copy(either, others)
	var faults []error
	for _, id := range slices.Sorted(maps.Keys(either)) {
		if one, other := show(rows, id), show(others, id); one != other {
			faults = append(faults, fmt.Errorf("row %d is %s in %s, and %s in %s", id, one, name, other, otherName))
		}
	}
	return firstFew(faults)
}

func firstFew(faults []error) error {
	const shown = 5
	if len(faults) > shown {
		faults = append(faults[:shown:shown], fmt.Errorf("and %d more", len(faults)-shown))
	}
	return errors.Join(faults...)
}
