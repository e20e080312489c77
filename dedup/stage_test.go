package dedup

import (
	"fmt"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/internal/store/memdb"
	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/internal/testkit/registrytest"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// Second 0 of a script is epochMs, and the wall clock stands a day later.
const epochMs, wallMs = 1_700_000_000_000, epochMs + 24*60*60*1000

// partition drives a stage as a task would, without Kafka.
type partition struct {
	t       *testing.T
	rule    Rule
	options Options
	store   *store.Store
	mark    mark.Mark
	// input has what was processed; output and letters, what was sent.
	input, output, letters []stream.Record
	counts                 stage.Counts
	// released has the partition run by the release that had no changelog rules.
	released bool
	// parse makes a record of a word of a script.
	parse    func(string) stream.Record
	refusals stage.Refusals
}

func newPartition(t *testing.T, rule Rule) *partition {
	p := &partition{t: t, rule: rule, parse: scripted, options: Options{Window: 10 * time.Second}, mark: mark.New(mark.Identity{}, offsets.Position{}, 10_000)}
	expect.NoError(t, p.rebuild())
	return p
}

// rebuild replaces the store and the clock by what the output says.
func (p *partition) rebuild() error {
	horizon := p.mark.Horizon()
	db, err := new(memdb.Dir).Open()
	expect.NoError(p.t, err)
	p.store, err = store.Open(db, store.NewMemory(1<<20, 1<<20).Share())
	expect.NoError(p.t, err)
	p.t.Cleanup(p.store.Close)
	p.mark.Clock, p.mark.FirstClock = offsets.NoClock, offsets.NoClock
	stage := p.stage(stage.Unseal(New(p.rule, p.options)))
	for _, record := range p.output {
		header := p.provenance(record)
		record.Headers = record.Headers[:len(record.Headers)-1]
		if p.mark.Tick(header.Clock); header.Clock <= horizon {
			continue
		}
		if err := stage.Remember(&record, &header); err != nil {
			return err
		}
	}
	return p.store.Apply(p.mark)
}

func (p *partition) provenance(record stream.Record) offsets.Provenance {
	header := offsets.Provenance{Pipeline: "test"}
	expect.NoError(p.t, mark.ParseHeader(&header, record.Header(offsets.HeaderName)))
	return header
}

func (p *partition) stage(definition stage.Definition) stage.Stage {
	if p.released {
		return &releasedStage{ids: definition.IDs, store: p.store}
	}
	made, err := definition.New(p.store)
	expect.NoError(p.t, err)
	return made
}

// batch gives the records the next offsets, and processes them.
func (p *partition) batch(records ...stream.Record) {
	for i := range records {
		records[i].Offset = p.mark.Input + int64(i)
	}
	p.process(records, p.mark.Input+int64(len(records)))
}

func (p *partition) process(records []stream.Record, next int64) {
	spec := &stage.Spec{Name: "test", Definition: stage.Unseal(New(p.rule, p.options))}
	expect.NoError(p.t, spec.Err)
	p.mark.SetWindow(spec.WindowMs)
	effects := stage.NewEffects(spec, 0, &p.mark)
	effects.Refusals = p.refusals
	expect.NoError(p.t, stage.Step(p.stage(spec.Definition), &stage.Input{Mark: p.mark, Records: records, WallMs: wallMs}, effects))
	p.mark.Advance(&effects.Progress)
	p.mark.Input, p.input = next, append(p.input, records...)
	p.counts.Add(effects.Counts)
	p.letters = append(p.letters, effects.Records[stage.DeadLetters]...)
	p.output = append(p.output, effects.Records[stage.Output]...)
	expect.NoError(p.t, p.store.Apply(p.mark))
}

// passed lists the source offsets in the output, each with its note unless that is
// "change", and with only the reason of a doubt.
func (p *partition) passed() string {
	var words []string
	for _, record := range p.output {
		note := strings.NewReplacer(stage.ChangeNote, "", stage.DoubtNote, "").Replace(string(p.provenance(record).Note))
		words = append(words, strings.TrimSuffix(fmt.Sprintf("%d:%s", record.Offset, note), ":"))
	}
	return strings.Join(words, " ")
}

// play runs a script whose words are KEY[=VALUE][@SECONDS], or settings that
// start with "--". A setting and "|" end a batch, after which between is called;
// "--gap" also leaves an offset empty.
func (p *partition) play(script string, between func()) {
	var records []stream.Record
	for word := range strings.FieldsSeq(script + " |") {
		if word != "|" && !strings.HasPrefix(word, "--") {
			records = append(records, p.parse(word))
			continue
		}
		p.batch(records...)
		between()
		records = nil
		if window, err := time.ParseDuration(strings.TrimPrefix(word, "--window=")); err == nil {
			p.options.Window = window
		}
		switch word {
		case "--observe":
			p.options.Observe = !p.options.Observe
		case "--changelog":
			p.options.Changelog = !p.options.Changelog
		case "--released":
			p.released = !p.released
		case "--spread":
			p.mark.Partitions = 2
		case "--gap":
			p.mark.Input++
		}
	}
}

func scripted(word string) stream.Record {
	word, at, _ := strings.Cut(word, "@")
	key, value, hasValue := strings.Cut(word, "=")
	seconds, _ := strconv.ParseInt(at, 10, 64) // What is left out is 0.
	record := stream.Record{Key: []byte(key), Value: []byte(value), TimestampMs: epochMs + 1000*seconds}
	if at == "none" {
		record.TimestampMs = stream.NoTimestamp
	}
	if !hasValue {
		record.Value = nil
	}
	return record
}

var scenarios = map[string]struct {
	rule           Rule
	script, passed string
}{
	"batch":        {Fields("key"), "A | A B C C", "0 2 3"},
	"null-ids":     {Fields("json:id"), `={"id":null} ={"id":null} ={} | ={} ={"id":""} ={"id":""} = | =`, "0 1 2 3 4 5 6 7"},
	"composite":    {Fields("key", "value"), "a#b=c a=b#c | a=b#c", "0 1"},
	"no-timestamp": {Fields("key"), "A@none | A@none | B@0 A@5 | A@10", "0 2 4"},
	"future":       {Fields("key"), "--window=60s A@0 X@31536000 | A@1 B@2 X@3", "0 1 3"},
	"steady":       {Fields("key"), "A@0 A@6 | A@12 | A@18", "0 2"},
	"observed":     {Fields("key"), "--observe A@0 A@6 --observe A@12 | A@18 --observe A@19", "0 1:duplicate-of=0 2 4:duplicate-of=2"},
	"expiry":       {Fields("key"), "A@0 | A@11 A@20 | A@21", "0 1 3"},
	"lengthen":     {Fields("key"), "A@0 B@20 --window=60s A@21 | B@79 B@80", "0 1 2 4"},
	"shorten":      {Fields("key"), "--window=60s A@0 B@15 C@20 --window=10s A@21 B@21 --window=60s B@40", "0 1 2 3"},
	"function":     {Func("first", func(r stream.Record) []byte { return r.Key[:1] }), "A1 | A2 B1", "0 2"},
}

func TestScenarios(t *testing.T) {
	for name, test := range scenarios {
		for way, between := range map[string]func(*partition) error{
			"in memory": func(*partition) error { return nil },
			"saved":     func(p *partition) error { return p.store.Save() },
			"rebuilt":   (*partition).rebuild,
		} {
			t.Run(name+"/"+way, func(t *testing.T) {
				p := newPartition(t, test.rule)
				p.play(test.script, func() { expect.NoError(t, between(p)) })
				if got := p.passed(); got != test.passed {
					t.Errorf("%s passes %q, want %q", test.script, got, test.passed)
				}
			})
		}
	}
}

func TestSignsOfAChangelogAreCounted(t *testing.T) {
	for name, test := range map[string]struct {
		rule              Rule
		script            string
		tombstones, stale int64
	}{
		"a tombstone is dropped": {Fields("key"), "A=1 A", 1, 0},
		"a tombstone has no id":  {Fields("value"), "A=1 A =", 1, 0},
		"an old replay":          {Fields("value"), "A=free@0 A=paid@90 | A=free@0 A=paid@90", 0, 1},
		"late within the window": {Fields("value"), "A=1@0 A=2@20 A=3@11 A=4@none A=2@0", 0, 0},
	} {
		p := newPartition(t, test.rule)
		if p.play(test.script, func() {}); p.counts.Tombstones != test.tombstones || p.counts.Stale != test.stale {
			t.Errorf("%s: got %+v", name, p.counts)
		}
	}
}

func TestRebuildNeverGuessesAboutAnUnknownSchema(t *testing.T) {
	ruleOn := func(schemas *registrytest.Registry) Rule {
		server := httptest.NewServer(schemas)
		t.Cleanup(server.Close)
		return Fields("avro").WithSchemas(Schemas{Registry: server.URL, UnknownIsBad: true})
	}
	record := stream.Record{Value: []byte("\x00\x00\x00\x00\x01\x02A")}
	empty, full := new(registrytest.Registry), new(registrytest.Registry)
	full.Register("a", registrytest.Schema{Text: `"string"`})

	p := newPartition(t, ruleOn(empty))
	p.batch(record)
	expect.NoError(t, p.rebuild())
	p.rule = ruleOn(full)
	expect.NoError(t, p.rebuild())
	p.batch(slices.Repeat([]stream.Record{record}, 2)...)
	if got := p.passed(); got != "0:unknown-schema 1" {
		t.Errorf("got %q", got)
	}
	p.rule = ruleOn(empty)
	if err := p.rebuild(); err == nil {
		t.Error("a rebuild went on without the id of offset 1")
	}
}

func TestFaultySettingsAreReported(t *testing.T) {
	for want, st := range map[string]stream.Stage{
		"no id rule":              New(Rule{}, Options{}),
		"needs a name":            New(Func("", nil), Options{}),
		"set a schema registry":   New(Fields("avro:id"), Options{}),
		"must be a URL":           New(Debezium().WithSchemas(Schemas{Registry: "registry"}), Options{}),
		"at least 1ms":            New(CloudEvents(), Options{Window: -1}),
		"not a policy":            New(CloudEvents(), Options{OnBadRecord: "drop"}),
		"set a dead-letter topic": New(CloudEvents(), Options{OnBadRecord: DeadLetter}),
	} {
		if err := stage.Unseal(st).Err; err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
