package cdc

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/kafka-dedup/integration/internal/capture"
	"example.com/kafka-dedup/integration/internal/harness"
)

// A database is a running server.
type database interface {
	// plugin names its Debezium connector to tools/need.
	plugin() string
	// connector returns the settings with which a connector reads the tables.
	connector(name string, tables []table) settings
	create(table) writer
}

func qualified(schema string, tables []table) string {
	var names []string
	for _, table := range tables {
		names = append(names, schema+"."+table.name)
	}
	return strings.Join(names, ",")
}

// A form is one connector on the database, with its own way to write changes.
type form struct {
	name     string
	format   capture.Format
	tables   []table
	settings settings
}

// A feed is the topic on which one connector writes one table.
type feed struct {
	form     form
	table    table
	pipeline *harness.Pipeline
	// runStarts has the ends of the partitions at each start of the connector.
	runStarts [][]int64
}

func (f *feed) name() string { return f.form.name + "-" + f.table.name }

// source is a database with Kafka Connect behind it, and the workload on it.
type source struct {
	t         *testing.T
	connect   *connect
	feeds     []*feed
	workloads map[string]*workload
	tables    []table

	// beacon writes to the table progress, whose topics are the beacons.
	beacon  *workload
	beacons []*harness.Pipeline
}

// newSource creates the tables, with some rows for the snapshot, and their
// topics. It does not start Connect.
func newSource(t *testing.T, broker *harness.Broker, db database, forms []form, seed uint64, size int) *source {
	s := &source{t: t, workloads: map[string]*workload{}}
	create := func(table table) *workload {
		w := &workload{
			writer: db.create(table), random: rand.New(rand.NewPCG(seed, uint64(len(s.workloads)))),
			size: size, catchUp: s.catchUp, live: map[int]bool{},
		}
		w.writer.insert(w.newRows(3)...)
		return w
	}
	s.beacon = create(progress)
	connectors := map[string]settings{}
	for _, form := range forms {
		// Debezium names a topic after its table, so each is routed to a pipeline's input.
		routes, tables := settings{}, append(slices.Clone(form.tables), progress)
		transforms := strings.Fields(form.settings["transforms"])
		for _, table := range tables {
			pipeline := broker.New(t, table.partitions)
			transforms = append(transforms, table.name)
			routes["transforms."+table.name+".type"] = "org.apache.kafka.connect.transforms.RegexRouter"
			routes["transforms."+table.name+".regex"] = ".*[.]" + table.name
			routes["transforms."+table.name+".replacement"] = pipeline.Input
			if table.name == progress.name {
				s.beacons = append(s.beacons, pipeline)
				continue
			}
			if s.workloads[table.name] == nil {
				s.workloads[table.name], s.tables = create(table), append(s.tables, table)
			}
			s.feeds = append(s.feeds, &feed{form: form, table: table, pipeline: pipeline})
		}
		connectors[form.name] = db.connector(form.name, tables).with(form.settings).with(routes).with(settings{
			"transforms":         strings.Join(transforms, ","),
			"topic.prefix":       "shop_" + form.name,
			"skipped.operations": "none",
			"poll.interval.ms":   "50",

			"schema.history.internal.kafka.bootstrap.servers": broker.Brokers(),
		})
	}
	s.connect = newConnect(t, broker.Brokers(), db.plugin(), connectors)
	return s
}

func (s *source) beginRun() {
	for _, feed := range s.feeds {
		feed.runStarts = append(feed.runStarts, feed.pipeline.Ends(feed.pipeline.Input))
	}
}

// start starts Connect, and returns once each connector has sent something.
func (s *source) start() {
	s.beginRun()
	var before []int64
	for _, beacon := range s.beacons {
		before = append(before, beacon.Ends(beacon.Input)[0])
	}
	s.connect.start()
	s.beacon.writer.insert(s.beacon.newRows(1)...)
	for i, beacon := range s.beacons {
		s.connect.waitUntil(func() error {
			if beacon.Ends(beacon.Input)[0] == before[i] {
				return fmt.Errorf("the connector has written nothing to %s", beacon.Input)
			}
			return nil
		})
	}
}

// change runs the script of each table.
func (s *source) change() {
	for _, table := range s.tables {
		table.script(s.workloads[table.name])
	}
}

// catchUp returns once each connector has read all that the database has done,
// or at once if Connect is down.
func (s *source) catchUp() {
	if s.connect.process == nil {
		return
	}
	state := fmt.Sprintf("beacon %d.", s.beacon.next())
	s.beacon.writer.insert(row{s.beacon.next(), state})
	for _, beacon := range s.beacons {
		s.connect.waitUntil(func() error {
			if !slices.ContainsFunc(beacon.Read(beacon.Input), func(r *kgo.Record) bool { return strings.Contains(string(r.Value), state) }) {
				return fmt.Errorf("the connector has not written %q to %s", state, beacon.Input)
			}
			return nil
		})
	}
}

// flush makes the connectors store their offsets. Later replays begin there.
func (s *source) flush() {
	s.catchUp()
	s.connect.stopConnectors()
	s.beginRun()
	s.connect.resumeConnectors()
}

// finish ends Connect once all is in the topics.
func (s *source) finish() {
	s.catchUp()
	s.connect.stopConnectors()
	s.connect.kill()
}

func (s *source) capture(feed *feed) *capture.Capture {
	w := s.workloads[feed.table.name]
	c := &capture.Capture{Facts: capture.Facts{
		Format: feed.form.format, Ordinary: feed.table.ordinary, Unordered: feed.table.unordered,
		Changes: w.changes, Rows: w.writer.rows(),
	}}
	for _, read := range feed.pipeline.Read(feed.pipeline.Input) {
		record := capture.Record{
			Address:     capture.Address{Partition: read.Partition, Offset: read.Offset},
			TimestampMs: read.Timestamp.UnixMilli(), Key: capture.Text(read.Key), Value: capture.Text(read.Value),
		}
		for run, ends := range feed.runStarts {
			if read.Offset >= ends[read.Partition] {
				record.Run = run
			}
		}
		for _, header := range read.Headers {
			record.Headers = append(record.Headers, capture.Header{Name: header.Key, Value: capture.Text(header.Value)})
		}
		c.Records = append(c.Records, record)
	}
	return c
}

// snapshotTwice kills Connect after its snapshot, which it then takes again.
// The tables rest meanwhile, since a second snapshot cannot show a delete.
func (s *source) snapshotTwice() {
	s.start()
	s.catchUp()
	s.connect.kill()
	s.start()
	s.flush()
}
