package capture

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Operations, as Debezium names them, and the tombstone.
const (
	opRead      = "r"
	opDelete    = "d"
	opTruncate  = "t"
	opTombstone = "tombstone"
)

// change is what a record says.
type change struct {
	Record
	op       string
	position string
	// id is 0 for a truncate, and for the tombstone of a table with no key.
	id int
	// row is nil if there is none after the change, or if MongoDB could no longer find it.
	row *Row
	// replay says that an earlier run had sent the change.
	replay bool
}

func (c change) String() string {
	return fmt.Sprintf("%s of row %d at %q (run %d, partition %d, offset %d)", c.op, c.id, c.position, c.Run, c.Partition, c.Offset)
}

// scalar is a JSON string or number, as text.
type scalar string

func (s *scalar) UnmarshalJSON(text []byte) error {
	*s = scalar(strings.Trim(string(text), `"`))
	return nil
}

// image is a row, or a key.
type image struct {
	ID         json.Number `json:"id"`
	DocumentID json.Number `json:"_id"`
	Row
}

// UnmarshalJSON also reads MongoDB's document, which is JSON in a string.
func (i *image) UnmarshalJSON(text []byte) error {
	var document string
	if json.Unmarshal(text, &document) == nil {
		text = []byte(document)
	}
	type plain image
	return json.Unmarshal(text, (*plain)(i))
}

type images struct{ Before, After *image }

// event is an Envelope. The other formats are converted to it.
type event struct {
	images
	Op     string
	Source struct {
		LSN, File, Pos, Row, Ord scalar
		Time                     scalar `json:"ts_ms"`
	}
}

// unmarshal looks through Connect's envelope of schema and payload.
func unmarshal[Value any](text string, value *Value) error {
	wrapped := struct{ Payload json.RawMessage }{json.RawMessage(text)}
	if err := json.Unmarshal([]byte(text), &wrapped); err != nil {
		return err
	}
	return json.Unmarshal(wrapped.Payload, value)
}

func (f Format) read(record Record) (e event, err error) {
	if f == Envelope {
		return e, unmarshal(*record.Value, &e)
	}
	var members map[string]scalar
	prefix := "__"
	if f == CloudEvent {
		var cloud struct{ Data images }
		err = unmarshal(*record.Value, &cloud)
		e.images, prefix = cloud.Data, "iodebezium"
	} else {
		err = unmarshal(*record.Value, &e.After)
	}
	if err := errors.Join(err, unmarshal(*record.Value, &members)); err != nil {
		return e, err
	}
	for _, header := range record.Headers {
		members[header.Name] = scalar(Bytes(header.Value))
	}
	e.Op, e.Source.LSN = string(members[prefix+"op"]), members[prefix+"lsn"]
	e.Source.File, e.Source.Pos, e.Source.Row = members[prefix+"file"], members[prefix+"pos"], members[prefix+"row"]
	return e, nil
}

func (f Format) decode(record Record) (change, error) {
	c, e := change{Record: record, op: opTombstone}, event{}
	var key *image
	if record.Key != nil {
		if err := unmarshal(*record.Key, &key); err != nil {
			return c, err
		}
	}
	if record.Value != nil {
		var err error
		if e, err = f.read(record); err != nil {
			return c, err
		}
		source := e.Source
		if source.Ord != "" {
			source.Ord = source.Time + "." + source.Ord
		}
		c.op, c.position = e.Op, strings.Join(strings.Fields(fmt.Sprintln(source.LSN, source.File, source.Pos, source.Row, source.Ord)), " ")
		if c.op == "" || c.position == "" {
			return c, errors.New("it has no operation or no position")
		}
	}
	if e.After != nil && c.op != opDelete {
		c.row = &e.After.Row
	}
	if named := cmp.Or(key, e.After, e.Before); named != nil {
		id, err := cmp.Or(named.ID, named.DocumentID).Int64()
		c.id = int(id)
		return c, err
	}
	return c, nil
}

// changes decodes the records, run by run, and finds the replays.
//
// One run sends no change twice, and begins between two transactions. So the
// nth record of a run with some operation, row and position is a replay exactly
// if an earlier run had n of them. A tombstone has the position of its delete.
func (c *Capture) changes() ([]change, error) {
	type identity struct {
		op, position string
		id           int
	}
	type identityInRun struct {
		identity
		run int
	}
	var changes []change
	sent, sentInRun, lastPosition := map[identity]int{}, map[identityInRun]int{}, map[int]string{}
	for _, record := range slices.SortedStableFunc(slices.Values(c.Records), func(a, b Record) int { return a.Run - b.Run }) {
		change, err := c.Format.decode(record)
		if err != nil {
			return nil, fmt.Errorf("the record at %+v: %w: %s", record.Address, err, Bytes(record.Value))
		}
		if change.op == opTombstone && change.id == 0 && len(changes) > 0 {
			change.position = changes[len(changes)-1].position
		} else if change.op == opTombstone {
			change.position = lastPosition[change.id]
		}
		lastPosition[change.id] = change.position
		same := identityInRun{identity{change.op, change.position, change.id}, record.Run}
		sentInRun[same]++
		change.replay = sentInRun[same] <= sent[same.identity]
		sent[same.identity] = max(sent[same.identity], sentInRun[same])
		changes = append(changes, change)
	}
	return changes, nil
}
