package verify

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/internal/field"
	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// changeOf returns the PostgreSQL change that a word stands for. "c1" is an
// insert at position 1 and "T" a tombstone; "b:u2=x@5" has the key b and not a,
// the value x and the timestamp 5 s. A truncate has no key, nor has "-:u2". A "+"
// marks a replay, for the reader alone.
func changeOf(word string) stream.Record {
	word, at, _ := strings.Cut(strings.TrimPrefix(word, "+"), "@")
	word, value, _ := strings.Cut(word, "=")
	key, rest, hasKey := strings.Cut(word, ":")
	if !hasKey {
		key, rest = "a", word
	}
	seconds, _ := strconv.ParseInt(at, 10, 64)
	record := stream.Record{TimestampMs: epochMs + 1000*seconds}
	if key != "-" && rest[0] != 't' {
		record.Key = []byte(key)
	}
	if rest != "T" {
		record.Value = fmt.Appendf(nil, `{"op":%q,"after":{"v":%q},"source":{"table":"t","lsn":%s}}`, rest[:1], value, rest[1:])
	}
	return record
}

func newChangelogScene(t testing.TB) *scene {
	s := newScene(t)
	s.rule = dedup.Debezium()
	return s
}

func (s *scene) sendChanges(script string) {
	for word := range strings.FieldsSeq(script) {
		s.append("in", changeOf(word))
	}
}

func (s *scene) mark() *mark.Mark {
	return must(mark.Parse(s.Offset("p", "in", 0).Metadata))(s.t)
}

// passed returns the input offset of each output record.
func (s *scene) passed() (sources []int64) {
	header := offsets.Provenance{Pipeline: "p"}
	for _, record := range s.read("out") {
		expect.NoError(s.t, takeOwnHeader(&record, &header))
		sources = append(sources, header.Offset)
	}
	return sources
}

// runRelease judges the unread input as the first release does: by the id alone,
// and a tombstone by whether its key's last delete has had one. It gives each
// record that passes a note, which the release does not.
func (s *scene) runRelease(note string) {
	s.t.Helper()
	if s.Offset("p", "in", 0).Metadata == "" {
		s.beginAt(0)
	}
	mark, before, ids := s.mark(), s.passed(), s.state().Spec.IDs
	mark.Windows[0].LengthMs = s.options.Window.Milliseconds()
	type entry struct{ offset, clock int64 }
	known, clock := map[string]entry{}, offsets.NoClock
	for _, record := range s.read("in") {
		var id field.ID
		now := max(clock, record.TimestampMs)
		remembered := func(id []byte) bool { return known[string(id)].clock > now-mark.Windows[0].LengthMs }
		usable := ids.Identify(&record, &id) == nil
		repeats := usable && remembered(id.Bytes)
		if id.Role == field.Tombstone {
			repeats = repeats && remembered(id.Deletion) && known[string(id.Deletion)].offset < known[string(id.Bytes)].offset
		}
		if fresh := record.Offset >= mark.Input; fresh && !repeats {
			s.append("out", s.forge(int(record.Offset), (now-epochMs)/1000, note))
			mark.Tick(now)
		} else if !slices.Contains(before, record.Offset) {
			continue
		}
		if clock = now; usable {
			known[string(id.Bytes)] = entry{record.Offset, now}
		}
		if id.Role == field.Delete {
			known[string(id.Deletion)] = entry{record.Offset, now}
		}
	}
	mark.Position, mark.Marker, mark.Changes = offsets.Position{Input: s.bounds("in").End, Output: s.bounds("out").End}, false, ""
	if note != "" {
		mark.Changes = "0:"
	}
	s.commit(mark)
}

func TestWhatJudgingByIDLosesIsAFaultOnlyUnderTheChangelogRules(t *testing.T) {
	byPosition := dedup.Fields("json:source.lsn")
	for name, test := range map[string]struct {
		rule         dedup.Rule
		script, want string
	}{
		"an ordinary replay":             {dedup.Debezium(), "c1 d2 T c3 +d2 +T +c3", ""},
		"a row that comes back":          {dedup.Debezium(), "u1=open d1 u1=open", "lost 2"},
		"a value that comes back":        {dedup.Debezium(), "u1=open u1=locked u1=open u1=locked", "lost 2"},
		"equal rows":                     {dedup.Debezium(), "c1 c1", "lost 1"},
		"a truncate seen once":           {dedup.Debezium(), "c5 +t4 +c5", "lost 2"},
		"a truncate that comes later":    {dedup.Debezium(), "u3 t4 +u3 +t4", ""},
		"a lone tombstone":               {dedup.Debezium(), "c1 d2 T c3 T", "lost 4"},
		"a replay from a tombstone":      {byPosition, "c1 d2 T c3 +T +c3", "lost 5"},
		"a replay older than the window": {dedup.Debezium(), "u1=free@0 u2=paid@15 +u1=free@0 +u2=paid@15", "lost 3"},
		"a replay from before the start": {dedup.Debezium(), "u2 +u1 +u2 u3", "lost 2"},
		"one position for two keys":      {byPosition, "a:u1 b:u1", "lost 1"},
		"an id that names the row":       {dedup.Fields("key"), "u1 T", "lost 1"},
		"an id with no position":         {dedup.Fields("value"), "x1 y1 x1", "lost 2"},
	} {
		t.Run(name, func(t *testing.T) {
			prepare := func() *scene {
				s := newScene(t)
				s.rule, s.options.Changelog = test.rule, true
				s.sendChanges(test.script)
				return s
			}
			s := prepare()
			s.run("")
			s.expectGaps("")

			s = prepare()
			s.runRelease("")
			s.expectGaps("", whyByIDAlone)

			s = prepare()
			s.runRelease(stage.ChangeNote)
			s.expect(test.want)
		})
	}
}

func TestAnOldReplayIsFoundWithNoOrderToGoBy(t *testing.T) {
	s := newScene(t)
	s.rule, s.options.Changelog = dedup.Fields("json:source.lsn"), true
	s.sendChanges("x1@0 x2@15 +x1@16 +x2@16") // With no known op, they are no change events.
	s.runRelease(stage.ChangeNote)
	s.expect("lost 3")
}

func TestDoubtsAreCountedByReason(t *testing.T) {
	s := newChangelogScene(t)
	s.sendChanges("c1 d2 T c3 u4 +T +c3 +u4")
	s.run("")
	given := s.expectGivenUp("", "doubt=lone-tombstone doubt=after-doubt")
	if given[1].Records != 2 || given[1].Offsets.Len() != 2 || !strings.HasSuffix(s.summary.conclusion(), " 3 records passed in doubt.") {
		t.Errorf("got %+v, and %q", given, s.summary.conclusion())
	}
	s.rewrite("out", func(r records) records { return r[:6] })
	s.expect("lost 7")
}

func TestAReplayOnItsWayIsNoFault(t *testing.T) {
	s := newChangelogScene(t)
	s.sendChanges("c1 d2 T c3 +d2 +T")
	s.run("")
	s.expectGaps("", whyReplaying)
	s.sendChanges("+c3")
	s.run("")
	s.expectGaps("")
}

func TestAnOrdinaryRepeatMayNotPassUnderAnyNote(t *testing.T) {
	for _, note := range []string{stage.ChangeNote, "doubt=after-doubt", "doubt=shared-position"} {
		for repeat := 4; repeat <= 6; repeat++ {
			s := newChangelogScene(t)
			s.sendChanges("c1 d2 T u3 +d2 +T +u3")
			s.run("")
			s.append("out", s.forge(repeat, 0, note))
			findings, _, err := s.verify()
			expect.NoError(t, err)
			if len(findings) == 0 || findings[0].Kind != Repeated || findings[0].Input.Offset != int64(repeat) {
				t.Errorf("offset %d with %s gives %v", repeat, note, findings)
			}
		}
	}
}

func TestEachPartOfAnUpgradedTopicHasItsOwnRules(t *testing.T) {
	s := newChangelogScene(t)
	s.sendChanges("c1 d2 T c3 T b:u4")
	s.runRelease("")
	s.sendChanges("+b:u4 c:c5 c:d6 c:T c:c7 c:T c:c8")
	s.run("")
	s.sendChanges("d:c9 d:c9 d:u10")
	s.runRelease("")
	s.expectGaps("", whyByIDAlone, whyByIDAlone)
	whole := s.read("out")
	for i, source := range s.passed() {
		if source == 3 || source == 11 {
			s.rewrite("out", func(records) records { return slices.Delete(slices.Clone(whole), i, i+1) })
			s.expect(fmt.Sprint("lost ", source))
		}
	}
	s.rewrite("out", func(records) records { return slices.Insert(whole, 5, s.forge(6, 0, stage.ChangeNote)) })
	s.expect("repeated 6")
}

func TestTheNotesShowAChangelogWithoutTheFlag(t *testing.T) {
	s := newScene(t)
	s.options.Changelog = true
	s.sendChanges("u1 u2 T")
	s.run("")
	s.options.Changelog = false
	s.expectGaps("")
}

func TestChangesOnTwoPartitions(t *testing.T) {
	s := newChangelogScene(t)
	s.grow(2)
	for partition := range int32(2) {
		must(s.Append("in", partition, changeOf("t1"), changeOf("u2")))(t)
		s.runOn(partition, "")
	}
	s.expectGivenUp("repeated 1", "no-key")
}

// compactedInput hides some records of the input.
type compactedInput struct {
	kafka.Cluster
	gone func(offset int64) bool
}

func (c compactedInput) Scan(topic string, partition int32, from int64) (kafka.Reader, error) {
	reader, err := c.Cluster.Scan(topic, partition, from)
	if topic == "in" && err == nil {
		reader = compactedReader{reader, c.gone}
	}
	return reader, err
}

type compactedReader struct {
	kafka.Reader
	gone func(offset int64) bool
}

func (r compactedReader) Read(limit int, wait time.Duration) (kafka.Batch, error) {
	batch, err := r.Reader.Read(limit, wait)
	batch.Records = slices.DeleteFunc(slices.Clone(batch.Records), func(record stream.Record) bool { return r.gone(record.Offset) })
	return batch, err
}

// compact makes a verification see the input as if it had been compacted below an offset.
func (s *scene) compact(below int64) {
	expect.NoError(s.t, s.Configure("in", kafka.Config{"cleanup.policy": "compact"}))
	last, gone := map[string]int64{}, map[int64]bool{}
	for _, record := range s.read("in") {
		if earlier, known := last[string(record.Key)]; known && record.Offset < below {
			gone[earlier] = true
		}
		last[string(record.Key)] = record.Offset
	}
	s.adjust = func(o *Options) {
		o.Cluster = compactedInput{o.Cluster, func(offset int64) bool { return gone[offset] }}
	}
}

func TestATombstoneWhoseDeleteIsCompactedAway(t *testing.T) {
	s := newChangelogScene(t)
	s.sendChanges("c1 d2 T c3 d4 T b:c5 b:d6 b:T +b:d6 +b:T")
	s.run("")
	s.compact(11)
	s.expectGaps("", whyCompacted)
	s.rewrite("out", func(r records) records { return slices.Delete(r, 4, 6) })
	s.expect("lost 5")
}

// connector reads a database, and now and then goes back in its log.
type connector struct {
	random *rand.Rand
	// keyless allows truncates and changes with no key.
	keyless  bool
	log      []string
	position int
	seconds  int
}

func (c *connector) write() {
	// Some changes share a position.
	if c.random.IntN(8) > 0 {
		c.position++
	}
	c.seconds += c.random.IntN(2)
	add := func(key, change string) {
		c.log = append(c.log, fmt.Sprintf("%s:%s=%d@%d", key, change, c.random.IntN(2), c.seconds))
	}
	key, at := fmt.Sprint(c.random.IntN(5)), fmt.Sprint(c.position+1)
	switch roll := c.random.IntN(30); {
	case roll == 0 && c.keyless:
		add("-", "t"+at)
	case roll == 1 && c.keyless:
		add("-", []string{"c", "u"}[c.random.IntN(2)]+at)
	case roll < 8:
		add(key, "d"+at)
		add(key, "T")
	default:
		add(key, []string{"c", "u"}[roll%2]+at)
	}
}

// next returns some new changes, and then perhaps a whole replay.
func (c *connector) next() string {
	sent := len(c.log)
	for range 1 + c.random.IntN(10) {
		c.write()
	}
	words := c.log[sent:]
	if c.random.IntN(2) == 0 {
		words = slices.Concat(words, c.log[max(0, len(c.log)-1-c.random.IntN(25)):])
	}
	return strings.Join(words, " ")
}

var changelogRulesToTry = []dedup.Rule{dedup.Debezium(), dedup.Debezium(), dedup.Fields("json:source.lsn"), dedup.Fields("key"), dedup.Fields("content")}

func TestAnyHonestChangelogRaisesNoAlarm(t *testing.T) {
	for seed := range uint64(60) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			s, random := newScene(t), rand.New(rand.NewPCG(seed, 5))
			s.rule, s.options.Changelog = changelogRulesToTry[seed%5], true
			compacted := seed%3 == 0
			source := &connector{random: random, keyless: !compacted}
			if random.IntN(4) == 0 {
				s.sendChanges(source.next())
				s.spec.Start = stage.Start{Latest: true, Learn: random.IntN(2) == 0}
				s.run("")
			}
			for range 6 {
				if seed%2 == 0 {
					s.changeSettings(random)
				}
				// A replay is cut anywhere by a restart, and by a verification.
				words := strings.Fields(source.next())
				for _, part := range slices.Collect(slices.Chunk(words, 1+random.IntN(len(words)))) {
					s.sendChanges(strings.Join(part, " "))
					if s.wallMs.Add(1); random.IntN(8) == 0 && seed%4 == 0 {
						s.meetTrouble(random)
					}
					for s.try() != nil {
						s.resolve()
					}
				}
				if compacted {
					s.compact(random.Int64N(s.bounds("in").End + 1))
				}
				s.expect("")
			}
		})
	}
}

func TestAnyHonestUpgradeRaisesNoAlarm(t *testing.T) {
	for seed := range uint64(30) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			s, random := newScene(t), rand.New(rand.NewPCG(seed, 6))
			s.rule, s.options.Changelog, s.options.Window = changelogRulesToTry[seed%5], true, time.Hour
			source := &connector{random: random, keyless: true}
			for round := range 6 {
				// Each turn passes a record, which is what shows whose turn it was.
				s.sendChanges(fmt.Sprintf("turn%d:u%d %s", round, 1000+round, source.next()))
				if random.IntN(2) == 0 {
					s.runRelease("")
				} else {
					s.run("")
				}
				s.expect("")
			}
		})
	}
}

// sinkOf applies changes to a table.
func sinkOf(changes records) string {
	table := map[string]string{}
	for _, record := range changes {
		switch value := string(record.Value); {
		case strings.Contains(value, `"op":"t"`):
			clear(table)
		case record.Key == nil:
		case value == "" || strings.Contains(value, `"op":"d"`):
			delete(table, string(record.Key))
		default:
			table[string(record.Key)] = value
		}
	}
	return fmt.Sprint(table)
}

func TestAnyLossThatASinkWouldShowIsFound(t *testing.T) {
	harmful := 0
	for seed := range uint64(30) {
		s, random := newScene(t), rand.New(rand.NewPCG(seed, 7))
		s.rule, s.options.Changelog, s.options.Window = changelogRulesToTry[seed%5], true, time.Hour
		source := &connector{random: random, keyless: seed%5 < 2}
		for range 4 {
			s.sendChanges(source.next())
		}
		s.run("")
		whole, sources, input := s.read("out"), s.passed(), s.read("in")
		for i, victim := range sources {
			damaged := slices.Delete(slices.Clone(whole), i, i+1)
			isNew := input[victim].Value != nil && !slices.ContainsFunc(input[:victim], func(r stream.Record) bool {
				return string(r.Value) == string(input[victim].Value) && string(r.Key) == string(input[victim].Key)
			})
			if !isNew && sinkOf(damaged) == sinkOf(input) {
				continue
			}
			s.rewrite("out", func(records) records { return damaged })
			_, summary, err := s.verify()
			expect.NoError(t, err)
			if summary.Faults[Lost] == 0 {
				t.Errorf("seed %d: the loss of offset %d gives %+v", seed, victim, summary)
			}
			if !isNew {
				harmful++
			}
		}
	}
	if harmful < 5 {
		t.Errorf("only %d repeats mattered to a sink", harmful)
	}
}
