package capture

import (
	"errors"
	"fmt"
	"slices"
)

// Tally counts a capture's records.
type Tally struct{ Records, Replays, Dropped int }

func (t Tally) String() string {
	return fmt.Sprintf("%d records, %d replays, %d dropped", t.Records, t.Replays, t.Dropped)
}

// Judge says whether dedup was right to pass exactly these records, in this
// order within each partition:
//
//   - no record that was new is dropped;
//   - of an Ordinary table, each replay of a change is dropped;
//   - a sink on the output ends as one on the input does, and as the database.
//
// It also fails on a capture that would prove nothing: one with no replay, or
// one that does not agree with its Facts.
func (c *Capture) Judge(passed []Address) (Tally, error) {
	input, err := c.changes()
	if err != nil {
		return Tally{}, err
	}
	if err := c.checkInput(input); err != nil {
		return Tally{}, fmt.Errorf("the capture itself is wrong: %w", err)
	}
	dropped := map[Address]change{}
	for _, change := range input {
		dropped[change.Address] = change
	}
	var output []change
	for _, address := range passed {
		change, ok := dropped[address]
		if !ok {
			return Tally{}, fmt.Errorf("the record at %+v passed twice, or is not in the input", address)
		}
		output = append(output, change)
		delete(dropped, address)
	}

	tally, split := Tally{Records: len(input), Dropped: len(dropped)}, splitDeletes(input)
	var lost, repeated []error
	for _, change := range input {
		if change.replay {
			tally.Replays++
		}
		switch _, wasDropped := dropped[change.Address]; {
		case wasDropped && !change.replay:
			lost = append(lost, fmt.Errorf("a new change was dropped: %v", change))
		case !wasDropped && change.replay && c.Ordinary && change.op != opRead && !split[change.id]:
			repeated = append(repeated, fmt.Errorf("an ordinary replay passed: %v", change))
		}
	}
	return tally, errors.Join(firstFew(lost), firstFew(repeated), c.compareSinks(apply(output), apply(input)))
}

func (c *Capture) compareSinks(output, input Table) error {
	if c.Unordered {
		// A replay can bring a truncated row back into the sink on the input, if
		// its truncate goes to another partition. The output may do better.
		for id := range input {
			_, inOutput := output[id]
			if _, inDatabase := c.Rows[id]; !inOutput && !inDatabase {
				delete(input, id)
			}
		}
	}
	if err := compare("a sink on the output", output, "a sink on the input", input); err != nil {
		return err
	}
	return c.compareWithDatabase("a sink on the output", output)
}

func (c *Capture) checkInput(input []change) error {
	found := 0
	for _, change := range input {
		if !change.replay && change.op != opRead && change.op != opTombstone {
			found++
		}
	}
	if found != c.Changes {
		return fmt.Errorf("it has %d different changes, and the database made %d", found, c.Changes)
	}
	if !slices.ContainsFunc(input, func(c change) bool { return c.replay && c.op != opRead }) {
		return errors.New("no change was replayed")
	}
	return c.compareWithDatabase("a sink on the input", apply(input))
}

func (c *Capture) compareWithDatabase(name string, sink Table) error {
	if c.Unordered {
		return nil
	}
	return compare(name, sink.withoutDefaults(), "the database", c.Rows)
}

// splitDeletes finds the rows for which a kill fell between a delete and its
// tombstone. Their replays are not ordinary.
func splitDeletes(input []change) map[int]bool {
	split, last := map[int]bool{}, map[int]change{}
	for _, change := range input {
		if before := last[change.id]; before.op == opDelete && before.Run != change.Run {
			split[change.id] = true
		}
		last[change.id] = change
	}
	return split
}
