package dedup

import (
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/testkit/changetest"
	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// changeWord is [+][KEY:]OP[POSITION][=STATE][@SECONDS]. The op T is a tombstone, t a
// truncate, and ? a value with no id. Each + is a restart of the connector, which
// changes the envelope's time; ++ also shows in the record.
var changeWord = regexp.MustCompile(`^(\+*)(?:(\w*):)?([a-zT?])(\d*)(?:=(\w+))?(@\w+)?$`)

// The sources of the dialects, each with a verb for the position.
const (
	postgres  = `"connector":"postgresql","lsn":%d`
	mysql     = `"connector":"mysql","file":"bin.000001","pos":%d,"row":0`
	sqlServer = `"connector":"sqlserver","commit_lsn":"00000025:%08[1]x:0003","change_lsn":"00000025:%08[1]x:0002","event_serial_no":1`
	unknown   = `"connector":"other","at":%d`
	// outbox is no change event, and bare is the state alone.
	outbox, bare = "outbox", "bare"
)

func changes(dialect string) func(string) stream.Record {
	return func(word string) stream.Record {
		parts := changeWord.FindStringSubmatch(word)
		restarts, key, op, state := parts[1], parts[2], parts[3], parts[5]
		position, _ := strconv.Atoi(parts[4]) // What is left out is 0.
		if !strings.Contains(word, ":") && op != "t" {
			key = "row"
		}
		record := scripted(key + parts[6])
		if len(restarts) > 1 {
			record.Headers = []stream.Header{stage.TextHeader("__debezium.context.runId", restarts)}
		}
		switch {
		case op == "T":
		case op == "?" || dialect == bare:
			record.Value = []byte(op + state)
		case dialect == outbox:
			record.Value = fmt.Appendf(nil, `{"at":%d,"state":%q}`, position, state)
		default:
			record.Value = fmt.Appendf(nil, `{"op":%q,"after":{"state":%q},"source":{%s},"ts_ms":%d}`, op, state, fmt.Sprintf(dialect, position), len(restarts))
		}
		return record
	}
}

var ownFields = Fields("json:source.commit_lsn", "json:source.change_lsn", "json:source.event_serial_no")

var changelogScenarios = map[string]struct {
	rule                    Rule
	dialect, script, passed string
}{
	"a replay":                {Debezium(), postgres, "c1 d2 T c3 | +d2 | +T +c3 | +c1 +d2 +T | +c3 d4 | T", "0 1 2 3 11 12"},
	"rows at one position":    {Debezium(), postgres, "a:c9 b:c9 c:c8 | +a:c9 | +b:c9 +c:c8", "0 1 2"},
	"a tombstone is cut off":  {Debezium(), postgres, "c1 d2 | +d2 | T c3 +d2 +T +c3", "0 1 3 4"},
	"deletes are interleaved": {Debezium(), postgres, "a:d1 b:d2 a:T b:T a:c3 | +a:d1 +b:d2 | +a:T +b:T +a:c3", "0 1 2 3 4"},
	"a delete has expired":    {Debezium(), postgres, "d1@0 T@1 | +d1@10 +T@10", "0 1 2 3"},

	"one position, inserted again": {Debezium(), mysql, "c5 d5 T | c5", "0 1:shared-position 2:after-doubt 3:after-doubt"},
	"one position, locked again": {Debezium(), mysql, "u5=open u5=locked | u5=open u5=locked",
		"0 1:shared-position 2:after-doubt 3:after-doubt"},
	"equal rows":                   {Debezium(), postgres, "c5 | c5", "0 1:shared-position"},
	"equal rows, apart":            {Debezium(), postgres, "a:c5 b:c5 | a:c5", "0 1 2:shared-position"},
	"equal rows, after a restart":  {Debezium(), postgres, "c5 | ++c5 | ++c5", "0 2:shared-position"},
	"equal rows, replayed":         {Debezium(), postgres, "c5 c5 b:u6 | +c5 | +c5 +b:u6", "0 1:shared-position 2"},
	"an insert is replayed twice":  {Debezium(), postgres, "c5 b:u6 | +c5 | +c5 +b:u6", "0 1"},
	"equal rows with no key":       {Debezium(), mysql, ":c5 | :c5 :c6 +:c5", "0 1:shared-position 2"},
	"a truncate from elsewhere":    {Debezium(), postgres, "c5 | +t4 | +c5", "0 1 2:after-doubt"},
	"a truncate goes elsewhere":    {Debezium(), postgres, "--spread t4 c5 b:c6 | +c5 | +b:c6", "0 1 2 3:missing-truncate 4:after-doubt"},
	"a truncate comes back":        {Debezium(), postgres, "--spread t4 c5 b:c6 | +t4 | +c5 +b:c6 b:u7", "0 1 2 6"},
	"a truncate is replayed":       {Debezium(), postgres, "c1 t4 c5 | +c1 +t4 | +c5", "0 1 2"},
	"a truncate follows a doubt":   {Debezium(), postgres, "a:c1 t4 c5 | +b:c2 +t4 | +c5", "0 1 2 3:out-of-order 4:after-doubt 5:after-doubt"},
	"a lone tombstone":             {Debezium(), postgres, "c1 d2 T c3 --gap T", "0 1 2 3 5:lone-tombstone"},
	"a gap after a dropped delete": {Debezium(), postgres, "d2 T c3 +d2 --gap T", "0 1 2 5:lone-tombstone"},
	"a replay from a tombstone":    {Debezium(), postgres, "c1 d2 T c3 | +T | +c3 u4 +c3 +u4", "0 1 2 3 4:lone-tombstone 5:after-doubt 6"},
	"a compacted tombstone":        {Debezium(), postgres, "d2 --gap c3 +d2 | +T +c3", "0 2 4:lone-tombstone 5:after-doubt"},
	"a new default":                {Debezium(), postgres, "c1 u2 | +c1=default | +u2", "0 1 2:shared-position 3:after-doubt"},
	"an unseen old change":         {Debezium(), postgres, "u3 | +u2 | +u3", "0 1:out-of-order 2:after-doubt"},
	"an old replay":                {Debezium(), postgres, "u1@0 u2@90 | +u1@91 | +u2@91", "0 1 2:out-of-order 3:after-doubt"},
	"an unseen old row, no key":    {Debezium(), mysql, ":d2 | +:c1 | +:d2", "0 1:out-of-order 2:after-doubt"},
	"a snapshot is replayed":       {Debezium(), postgres, "a:r5 b:r5 | +a:r5 | +b:r5", "0 1"},
	"no id":                        {Debezium(), postgres, "u2 b:u3 ? | +u2 +b:u3", "0 1 2:no-id 3:after-doubt"},
	"no id and no key":             {Debezium(), postgres, "u2 b:u3 :? | +u2 +b:u3", "0 1 2:no-id 3:after-doubt 4:after-doubt"},

	"observed": {Debezium(), postgres, "--observe d1 T c2 | +d1 +T | +c2 --observe +d1 +T +c2",
		"0 1 2 3:duplicate-of=0 4:duplicate-of=1 5:duplicate-of=2"},
	"observed in part":             {Debezium(), postgres, "--observe u1 u2 +u1 --observe +u2", "0 1 2:duplicate-of=0 3:after-doubt"},
	"observed before a truncate":   {Debezium(), postgres, "--observe u1 t2 +u1 --observe +t2", "0 1 2:duplicate-of=0 3:after-doubt"},
	"an observed truncate":         {Debezium(), postgres, "--observe t1 u2 +t1 --observe +u2", "0 1 2:duplicate-of=0 3:after-doubt"},
	"upgraded":                     {Debezium(), postgres, "--released c1 d2 T c3 d4 --released T c5 +c1 +d2 | +T +c3 +d4 +T +c5", "0 1 2 3 4 5 6"},
	"upgraded at a delete":         {Debezium(), postgres, "--released d2 T c3 +d2 --released +T +c3", "0 1 2"},
	"upgraded, cut off":            {Debezium(), postgres, "--released c1 d2 --released +d2 T c3 +c1 +d2 +T +c3", "0 1 3 4"},
	"upgraded, compacted":          {Debezium(), postgres, "--released d2 --gap c3 --released +d2 +T +c3", "0 2 4 5:after-doubt"},
	"taken back at a delete":       {Debezium(), postgres, "d2 --released T c3 --released +d2 +T +c3", "0 1 2"},
	"upgraded, old delete":         {Debezium(), postgres, "--released c3 --released +d2 +T +c3", "0 1 2 3:after-doubt"},
	"taken back until a tombstone": {Debezium(), postgres, "u1 --released u2 d3 --released T +u2 +d3 +T", "0 1 2 3"},
	"taken back":                   {Debezium(), postgres, "u1 --released u2 +u1 --released +u2 u3 +u1 +u2 +u3", "0 1 4"},
	"upgraded, old change":         {Debezium(), postgres, "--released u3 --released +u2 | +u3", "0 1 2:after-doubt"},
	"upgraded in a position":       {Debezium(), mysql, "--released c5 d5 T --released c5", "0 1 2 3:shared-position"},
	"upgraded, equal rows":         {Debezium(), postgres, "--released c5 --released c5", "0 1:shared-position"},

	"own fields":                                {ownFields, sqlServer, "c1 d2 T c3 | +d2 | +T +c3", "0 1 2 3"},
	"an unknown connector":                      {Fields("json:source.at"), unknown, "c1 d2 T c3 d4 T c5 | +d2 | +T +c3 +d4 +T +c5", "0 1 2 3 4 5 6"},
	"own fields and order":                      {Fields("json:source.lsn"), postgres, "u3 | +u2 | +u3", "0 1:out-of-order 2:after-doubt"},
	"an outbox":                                 {Fields("json:at"), outbox, "c1 d2 T c3 | +d2 | +T +c3", "0 1 2 3"},
	"an outbox's tombstone":                     {Fields("json:at"), outbox, "c1 d2 T c3 | +T | +c3", "0 1 2 3 4 5:no-position"},
	"an old replay, by time":                    {Fields("json:at"), outbox, "u1@0 u2@90 | +u1@0 | +u2@90", "0 1 2:too-old 3:after-doubt"},
	"keys share an id":                          {Fields("json:at"), outbox, "a:u1 b:u1 a:u2 b:u2 | +a:u1 +b:u1 +a:u2 +b:u2", "0 1 2 3"},
	"the id names the row":                      {Fields("json:at"), outbox, "u1=x u1=y | u1=x", "0 1:shared-position 2:after-doubt"},
	"the row comes back":                        {Fields("json:at"), outbox, "u1=x T | u1=x", "0 1 2:no-position"},
	"a field is left out":                       {Fields("json:at", "content-except:state"), outbox, "u1=x u2=x | +u1=y +u2=y", "0 1"},
	"a field is left out, and the id is shared": {Fields("json:at", "content-except:sentAt"), outbox, "u1=x u1=y | u1=x", "0 1:shared-position 2:after-doubt"},
	"turned on":                                 {Fields("json:at"), outbox, "--changelog u1 --changelog u2 | +u1 | +u2", "0 1 2:shared-position 3:after-doubt"},
	"turned off":                                {Fields("json:at"), outbox, "u1 u2 --changelog +u1 +u2", "0 1"},
	"by key":                                    {Fields("key"), bare, "u=x u=x u=y | u=x T | u=x", "0 2 3:no-position 4:after-doubt 5:no-position"},
	"by value":                                  {Fields("value"), bare, "u=x b:u=x u=y | u=x u=x | T", "0 1 2 3:no-position 5:after-doubt"},
}

// loseAll loses the store and the mark's trail, and recovers both from the topics.
func (p *partition) loseAll() error {
	p.mark.Changes = ""
	return p.rebuild()
}

// restoreTrail does what recovery does before a stage goes on.
func (p *partition) restoreTrail() {
	scan := func(_ string, within offsets.Range, visit func(*stream.Record)) error {
		for i := range p.input {
			if offset := p.input[i].Offset; within.Start <= offset && offset < within.End {
				visit(&p.input[i])
			}
		}
		return nil
	}
	if restore := stage.Unseal(New(p.rule, p.options)).Restore; restore != nil {
		state, err := restore(p.mark, stage.Topics{Input: "input", Scan: scan})
		expect.NoError(p.t, err)
		p.mark.StageState = state
	}
}

func newChangelogPartition(t *testing.T, rule Rule, dialect string) *partition {
	p := newPartition(t, rule)
	p.options.Changelog, p.parse = true, changes(dialect)
	return p
}

func TestChangelogScenarios(t *testing.T) {
	for name, test := range changelogScenarios {
		for way, between := range map[string]func(*partition) error{
			"in memory": func(*partition) error { return nil },
			"saved":     func(p *partition) error { return p.store.Save() },
			"rebuilt":   (*partition).loseAll,
		} {
			t.Run(name+"/"+way, func(t *testing.T) {
				p := newChangelogPartition(t, test.rule, test.dialect)
				p.play(test.script, func() {
					if expect.NoError(t, between(p)); p.mark.Changes == "" {
						p.restoreTrail()
					}
				})
				if got := p.passed(); got != test.passed {
					t.Errorf("%s passes %q, want %q", test.script, got, test.passed)
				}
				for reason, count := range p.counts.Doubts {
					if noted := strings.Count(p.passed(), stage.Doubt(reason).String()); int(count) != noted {
						t.Errorf("%d records are counted as %v, and %d noted", count, stage.Doubt(reason), noted)
					}
				}
			})
		}
	}
}

func TestARepeatAfterALostTrailMayBeAnEqualRow(t *testing.T) {
	p := newChangelogPartition(t, Debezium(), postgres)
	if p.play("c5 | c5", func() { p.mark.Changes = "" }); p.passed() != "0 1:shared-position" {
		t.Errorf("passed %q", p.passed())
	}
}

func TestATombstoneIsNoBadRecord(t *testing.T) {
	p := newChangelogPartition(t, Fields("json:at"), outbox)
	p.options.OnBadRecord, p.options.DeadLetterTopic = DeadLetter, "dead"
	p.play("u1 T u2 ? +u2", func() {})
	// The dead letter never reached the sink, so it is no doubt.
	if got := p.passed(); got != "0 1 2" || p.counts.Bad != 1 || len(p.letters) != 1 || string(p.provenance(p.letters[0]).Note) != stage.NoIDNote {
		t.Errorf("passed %q with %+v and the letters %v", got, p.counts, p.letters)
	}
}

func TestTheTombstoneOfARefusedDeletePasses(t *testing.T) {
	p := newChangelogPartition(t, Debezium(), postgres)
	p.options.DeadLetterTopic, p.refusals = "dead", stage.Refusals{{Destination: stage.Output, Offset: 3}: "too large"}
	if p.play("d1 T c2 d3 T", func() {}); p.passed() != "0 1 2 4:lone-tombstone" || len(p.letters) != 1 {
		t.Errorf("passed %q with the letters %v", p.passed(), p.letters)
	}
}

// trial is one seeded history and the settings that it is run with.
type trial struct {
	changetest.Plan
	input  []changetest.Sent
	window time.Duration
	// switched is the setting that is turned on and off on the way, if any.
	switched string
}

func newTrial(seed uint64) trial {
	random := rand.New(rand.NewPCG(seed, 0))
	t := trial{window: Forever, Plan: changetest.Plan{
		Dialect: changetest.Dialect(max(random.IntN(int(changetest.Dialects)+2)-2, random.IntN(2))),
		Records: 10 + random.IntN(60), Keys: 1 + random.IntN(3), StartMs: epochMs, Awkward: random.IntN(3) > 0,
	}}
	preset := t.Dialect.Fields() == nil
	switch n := random.IntN(4); {
	case n == 0 && t.Awkward:
		t.window = time.Duration(2+random.IntN(15)) * 100 * time.Millisecond
	case n == 1 && t.Awkward:
		t.switched = "--observe"
	case n == 1 && preset:
		t.switched = "--released"
	}
	t.Compacted = t.Awkward && preset && random.IntN(2) == 0
	t.input = changetest.History(random, t.Plan)
	return t
}

// run cuts the input into batches that the seed picks, and fails between them if told to.
func (c trial) run(t *testing.T, seed uint64, failing bool) *partition {
	rule := Debezium()
	if fields := c.Dialect.Fields(); fields != nil {
		rule = Fields(fields...)
	}
	p, random := newChangelogPartition(t, rule, ""), rand.New(rand.NewPCG(seed, 1))
	if p.options.Window = c.window; c.Awkward {
		p.mark.Partitions = 2
	}
	for next := 0; next < len(c.input); {
		var records []stream.Record
		for end := min(next+1+random.IntN(12), len(c.input)); next < end; next++ {
			if record := c.input[next]; !record.Removed {
				record.Offset = int64(next)
				records = append(records, record.Record)
			}
		}
		p.process(records, int64(next))
		if random.IntN(3) == 0 && c.switched != "" {
			p.play(c.switched, func() {})
		}
		switch failure := random.IntN(4); {
		case failing && failure == 0:
			expect.NoError(t, p.loseAll())
		case failing && failure == 1:
			expect.NoError(t, p.store.Save())
		}
		if p.mark.Changes == "" {
			p.restoreTrail()
		}
	}
	return p
}

// CHANGELOG_SEEDS sets the number of histories.
func TestASinkOnTheOutputEndsAsOneOnTheInput(t *testing.T) {
	seeds, err := strconv.ParseUint(os.Getenv("CHANGELOG_SEEDS"), 10, 64)
	if err != nil {
		seeds = 600
	}
	var counts stage.Counts
	for seed := uint64(1); seed <= seeds && !t.Failed(); seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			c := newTrial(seed)
			p := c.run(t, seed, true)
			counts.Add(p.counts)
			passed := func(i int) bool {
				return slices.ContainsFunc(p.output, func(r stream.Record) bool { return r.Offset == int64(i) })
			}
			err := changetest.Check(c.input, passed)
			if err == nil && !c.Awkward && c.Dialect <= changetest.Envelope {
				// The release repeats a tombstone while a later delete lacks its own.
				err = changetest.CheckNoRepeat(c.input, func(i int) bool {
					return slices.ContainsFunc(p.output, func(r stream.Record) bool { return r.Offset == int64(i) && len(p.provenance(r).Note) > 0 })
				})
			}
			// A store that the release has rebuilt lacks the facts of the changelog rules.
			if calm := c.run(t, seed, false).passed(); err == nil && c.switched != "--released" && calm != p.passed() {
				err = fmt.Errorf("without failures it passes %s", calm)
			}
			if err != nil {
				t.Errorf("%v\n%+v, window %v %s; passed %s", err, c.Plan, c.window, c.switched, p.passed())
				for i, record := range c.input {
					t.Log(i, passed(i), record.TimestampMs-epochMs, record)
				}
			}
		})
	}
	if slices.Contains(counts.Doubts[:], 0) || counts.Duplicates == 0 {
		t.Errorf("the histories miss a verdict: %+v", counts)
	}
}

func FuzzParseTrail(f *testing.F) {
	f.Add((&trail{7, []trace{{Key: 1, Spot: 2, MayDelete: true}, {Run: 3}}}).String())
	f.Fuzz(func(t *testing.T, text string) {
		parsed := parseTrail(text)
		if again := parseTrail(parsed.String()); again.next != parsed.next || !slices.Equal(again.records, parsed.records) || len(parsed.records) > trailRecords {
			t.Errorf("%q gives %v and then %v", text, parsed, again)
		}
	})
}
