package verify

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"testing"
	"time"

	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/store/memdb"
	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// wayCount is the number of combinations that wayOf goes through.
const wayCount = 24

// judgingSeeds is how many histories each test tries. The soak build has more.
var judgingSeeds uint64 = wayCount

func wayOf(number uint64) dedup.Rule {
	rule := dedup.Fields([]string{"key", "json:id"}[number/12%2])
	rule = []dedup.Rule{rule, rule.Changed("json:v"), rule.Newer("json:v")}[number%3]
	if number/3%2 == 1 {
		rule = rule.Renew()
	}
	if number/6%2 == 1 {
		rule = rule.WithTime("json:at", time.Millisecond)
	}
	return rule
}

func eachSeed(t *testing.T, stream uint64, test func(t *testing.T, seed uint64, random *rand.Rand)) {
	for seed := range judgingSeeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { test(t, seed, rand.New(rand.NewPCG(seed, stream))) })
	}
}

// sensors makes records of a few ids, some of them bad, late or tombstones. Wild ones may have a time far ahead.
type sensors struct {
	random *rand.Rand
	nowMs  int64
	wild   bool
}

func (d *sensors) next() (id int, _ stream.Record) {
	r := d.random
	d.nowMs += r.Int64N(1500)
	id, atMs := r.IntN(6), d.nowMs-r.Int64N(3000)
	key := id
	switch roll := r.IntN(40); {
	case roll < 5:
		atMs -= r.Int64N(30_000)
	case roll < 7:
		key = r.IntN(6)
	case roll < 9 && d.wild:
		atMs += []int64{30_000, 2 * futureMs}[roll-7]
	}
	record := stream.Record{Key: fmt.Append(nil, key), TimestampMs: atMs, Value: fmt.Appendf(nil, `{"id":%d,"v":%d,"at":%d}`, id, r.IntN(3), atMs+r.Int64N(2000))}
	switch r.IntN(40) {
	case 0:
		record.Value = nil
	case 1:
		record.Value = []byte("?")
	case 2:
		record.Value = fmt.Appendf(nil, `{"id":%d}`, id)
	}
	return id, record
}

func (d *sensors) send(s *scene, count int) {
	for range count {
		_, record := d.next()
		s.append("in", record)
	}
}

// route sends each id to one input partition, apart from the ids below mixed.
func (d *sensors) route(s *shuffleScene, count, mixed int) {
	for range count {
		id, record := d.next()
		if id < mixed {
			id = d.random.IntN(2)
		}
		must(s.Append("in", int32(id%2), record))(s.t)
	}
	s.route(0, "")
	s.route(1, "")
}

func (s *scene) changeJudgingSettings(random *rand.Rand) {
	s.changeSettings(random)
	s.options.Window = min(s.options.Window, time.Minute)
	s.options.OnLate = []dedup.BadRecordPolicy{dedup.Pass, dedup.Drop, dedup.DeadLetter}[random.IntN(3)]
}

// meetJudgingTrouble changes the rule to another way of judging.
func (s *scene) meetJudgingTrouble(random *rand.Rand) {
	rule := s.rule
	s.meetStateTrouble(random)
	if s.rule = rule; random.IntN(10) == 0 {
		s.rule = wayOf(random.Uint64N(wayCount))
	}
}

func (s *scene) editSensors(random *rand.Rand, nowMs int64) {
	kind := []mark.EditKind{mark.Forget, mark.Forget, mark.Remember, mark.TakeIn}[random.IntN(4)]
	if s.spec.Judging.Compares() && kind == mark.Remember {
		kind = mark.Forget
	}
	s.edit(kind, fmt.Sprintf("%d@%[3]d %[2]d@%[3]d", random.IntN(3), 3+random.IntN(3), (nowMs-epochMs)/1000))
}

func TestNoHonestWayOfJudgingRaisesAnAlarm(t *testing.T) {
	eachSeed(t, 11, func(t *testing.T, seed uint64, random *rand.Rand) {
		s, source := newJudgingScene(t, wayOf(seed)), &sensors{random, epochMs, random.IntN(2) == 0}
		s.spec.Start = []stage.Start{{}, {}, {Latest: true, Learn: true}}[random.IntN(3)]
		s.wallMs.Store(epochMs + random.Int64N(2)*24*futureMs)
		edited, compacted := random.IntN(2) == 0, []string{"out", "in"}[:max(random.IntN(5)-2, 0)]
		if edited || len(compacted) > 0 {
			s.withState()
		}
		for _, topic := range compacted {
			expect.NoError(t, s.Configure(topic, kafka.Config{"cleanup.policy": "compact"}))
		}
		for range 6 {
			s.changeJudgingSettings(random)
			source.send(s, 30)
			s.wallMs.Store(max(s.wallMs.Load()+1, source.nowMs))
			s.runThroughStops()
			if edited && random.IntN(2) == 0 {
				s.editSensors(random, source.nowMs)
			}
			for _, topic := range compacted {
				if random.IntN(2) == 0 {
					must(s.Compact(topic, 0))(t)
				}
			}
			s.expect("")
			s.meetJudgingTrouble(random)
		}
	})
}

func TestNoWayOfJudgingRaisesAnAlarmAfterLostOffsets(t *testing.T) {
	eachSeed(t, 16, func(t *testing.T, seed uint64, random *rand.Rand) {
		s, source := newJudgingScene(t, wayOf(seed)), &sensors{random: random, nowMs: epochMs}
		// The input may be judged again here. That gives the same ids only under the same
		// settings, and if no time was ahead of the wall clock.
		s.changeJudgingSettings(random)
		for range 4 {
			s.options.Observe = random.IntN(3) == 0
			source.send(s, 25)
			s.wallMs.Add(1)
			s.runThroughStops()
			if random.IntN(2) == 0 {
				s.loseOffsets()
			}
			if random.IntN(3) == 0 {
				s.DeleteTopic("p-state")
				s.CreateTopic("p-state", 1, kafka.Config{})
			}
			s.expect("")
			if random.IntN(2) == 0 {
				expect.NoError(t, s.disk.Erase())
			}
		}
	})
}

// newRoutedScene has two partitions on each side.
func newRoutedScene(t *testing.T, rule dedup.Rule) *shuffleScene {
	s := newShuffleScene(t)
	s.rule, s.partitions = rule, 2
	s.withState()
	for _, topic := range []string{"out", "dead", "repeats", s.router.Output} {
		expect.NoError(t, s.Grow(topic, 2))
	}
	return s
}

func (s *shuffleScene) receiveOn(disks *[2]memdb.Dir) {
	for partition := range disks {
		state := s.partition(int32(partition))
		state.Cluster, state.Spec, state.Disk = s.clientOf(&s.receiver), &s.receiver, &disks[partition]
		if stop := s.work(state); stop != nil {
			s.t.Fatal(stop)
		}
	}
}

func TestNoHonestWayOfJudgingRaisesAnAlarmBehindARepartition(t *testing.T) {
	eachSeed(t, 12, func(t *testing.T, seed uint64, random *rand.Rand) {
		s, source, disks := newRoutedScene(t, wayOf(seed)), &sensors{random, epochMs, random.IntN(2) == 0}, new([2]memdb.Dir)
		s.wallMs.Store(epochMs + random.Int64N(2)*24*futureMs)
		mixed, compacted := random.IntN(4), random.IntN(5) == 0
		if compacted {
			expect.NoError(t, s.Configure("out", kafka.Config{"cleanup.policy": "compact"}))
		}
		for range 5 {
			s.changeJudgingSettings(random)
			s.define(2)
			s.wallMs.Store(max(s.wallMs.Load()+random.Int64N(8000), source.nowMs))
			source.route(s, 20, mixed)
			s.receiveOn(disks)
			topic, partition := []string{"in", "out", "dead"}[random.IntN(3)], random.Int32N(2)
			if bounds := must(s.Bounds(topic, partition))(t); random.IntN(4) == 0 {
				expect.NoError(t, s.DeleteBefore(topic, partition, bounds.Start+random.Int64N(bounds.Len()+1)))
			} else if compacted {
				must(s.Compact("out", partition))(t)
			}
			s.expect("")
		}
	})
}

// runCalmly makes a history in which everything can be known.
func runCalmly(t *testing.T, seed uint64, random *rand.Rand, observe bool) *scene {
	s, source := newJudgingScene(t, wayOf(seed)), &sensors{random: random, nowMs: epochMs}
	s.changeJudgingSettings(random)
	s.options.Observe = observe
	source.send(s, 120)
	s.run("")
	s.expectGaps("")
	return s
}

// expectFirst wants a finding, and none about earlier input. Later records were judged by the faulty one.
func (s *scene) expectFirst(kind Kind, partition int32, offset int64) {
	s.t.Helper()
	findings, summary, err := s.verify()
	expect.NoError(s.t, err)
	findings = slices.DeleteFunc(findings, func(f Finding) bool { return f.Input.Partition != partition })
	if len(findings) == 0 || findings[0].Kind != kind || findings[0].Input.Offset != offset {
		s.t.Fatalf("want %s at %d/%d first, got %+v\n%+v", kind, partition, offset, findings, summary)
	}
}

func headerOf(t testing.TB, record stream.Record) offsets.Provenance {
	header := offsets.Provenance{Pipeline: "p"}
	expect.NoError(t, takeOwnHeader(&record, &header))
	return header
}

// pick returns the index of a random output record that suits.
func (s *scene) pick(random *rand.Rand, suits func(stream.Record, offsets.Provenance) bool) (int, offsets.Provenance) {
	all := s.read("out")
	for _, i := range random.Perm(len(all)) {
		if header := headerOf(s.t, all[i]); suits(all[i], header) {
			return i, header
		}
	}
	s.t.Fatal("no record of the output suits")
	return 0, offsets.Provenance{}
}

var duplicateNote = regexp.MustCompile(stage.DuplicateNote + `\d+`)

func isObserved(_ stream.Record, header offsets.Provenance) bool {
	return duplicateNote.Match(header.Note)
}

// unmark makes a pass of an observed duplicate.
func unmark(i int) func(records) records {
	return func(r records) records {
		header := &r[i].Headers[len(r[i].Headers)-1]
		header.Value = duplicateNote.ReplaceAll(header.Value, nil)
		return r
	}
}

func TestAnyOneLossIsFoundUnderEachWay(t *testing.T) {
	eachSeed(t, 13, func(t *testing.T, seed uint64, random *rand.Rand) {
		s := runCalmly(t, seed, random, false)
		// A late record that is missing is a gap.
		victim, header := s.pick(random, func(record stream.Record, header offsets.Provenance) bool {
			return header.Clock-record.TimestampMs <= s.options.Window.Milliseconds()
		})
		s.rewrite("out", without(victim))
		s.expectFirst(Lost, 0, header.Offset)
	})
}

func TestAnyOneRepeatIsFoundUnderEachWay(t *testing.T) {
	eachSeed(t, 14, func(t *testing.T, seed uint64, random *rand.Rand) {
		s := runCalmly(t, seed, random, true)
		victim, header := s.pick(random, isObserved)
		s.rewrite("out", unmark(victim))
		s.expectFirst(Repeated, 0, header.Offset)
	})
}

func TestNoFaultBehindARepartitionGoesUnmentioned(t *testing.T) {
	eachSeed(t, 15, func(t *testing.T, seed uint64, random *rand.Rand) {
		s, source := newShuffleScene(t), &sensors{random: random, nowMs: epochMs}
		s.withState()
		s.rule, s.options.Observe, s.options.DuplicatesTopic = wayOf(seed), true, ""
		s.define(1)
		source.route(s, 60, 2)
		s.receive()
		s.expect("")
		victim, header := s.pick(random, func(_ stream.Record, header offsets.Provenance) bool {
			return !bytes.HasPrefix(header.Note, []byte(stage.LatestNote))
		})
		from, _ := routedSource(header.Note)
		fault, kind := without(victim), Lost
		if isObserved(stream.Record{}, header) {
			fault, kind = unmark(victim), Repeated
		}
		s.rewrite("out", fault)
		findings, summary, err := s.verify()
		expect.NoError(t, err)
		found := slices.ContainsFunc(findings, func(f Finding) bool { return f.Kind == kind })
		inGap := slices.ContainsFunc(summary.Gaps, func(g Gap) bool {
			return g.Topic == "in" && g.Partition == from.partition && g.Start <= from.offset && from.offset < g.End
		})
		if !found && !inGap {
			t.Errorf("nothing is said of %s record %d/%d: %+v\n%+v", kind, from.partition, from.offset, findings, summary)
		}
	})
}
