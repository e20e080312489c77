package dedup_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
	"example.com/kafka-dedup/streamtest"
)

var (
	byKey   = dedup.Fields("key")
	changed = byKey.Changed("json:v")
	newer   = byKey.Newer("json:v")
	byTime  = byKey.WithTime("json:at", time.Second)
)

// record makes one of a word such as A=x@5. That has the key and the id A, the value x, the time 5 in
// a field, and a counter that always differs. A=- is a tombstone and A=? is no JSON.
func record(d *streamtest.Driver, word string, counter int) stream.Record {
	rest, at, _ := strings.Cut(word, "@")
	key, value, _ := strings.Cut(rest, "=")
	switch value {
	case "-":
		return d.Tombstone(key, "word", word)
	case "?":
		return d.Record(key, "?", "word", word)
	}
	return d.Record(key, fmt.Sprintf(`{"id":%q,"v":%q,"at":%q,"n":%d}`, key, value, at, counter), "word", word)
}

func words(records []stream.Record) string {
	var all []string
	for _, record := range records {
		all = append(all, string(record.Header("word")))
	}
	return strings.Join(all, " ")
}

// play pipes a script, in which +1m lets time pass, and calls between after each record.
func play(d *streamtest.Driver, script string, between func(*streamtest.Driver)) {
	for i, word := range strings.Fields(script) {
		if wait, err := time.ParseDuration(word); err == nil {
			d.Advance(wait)
			continue
		}
		d.Pipe(record(d, word, i))
		between(d)
	}
}

func TestWaysToJudgeHoldThroughFailures(t *testing.T) {
	window := func(length time.Duration) dedup.Options { return dedup.Options{Window: length} }
	lateTo := func(policy dedup.BadRecordPolicy) dedup.Options {
		return dedup.Options{Window: 3 * time.Second, OnLate: policy, DeadLetterTopic: "letters", DuplicatesTopic: "dropped"}
	}
	const offline, big = "B@3600 A@0 A@2 A@5 A@10", "1234567890123456789012345678901234567890"
	for name, c := range map[string]struct {
		rule                            dedup.Rule
		options                         dedup.Options
		input, output, dropped, letters string
	}{
		"changed":            {rule: changed, input: "A=x A=x B=x A=y A=y A=x A=x", output: "A=x B=x A=y A=x"},
		"a tombstone":        {rule: changed, input: "A=x A=- A=- A=x A=x", output: "A=x A=- A=- A=x"},
		"an unreadable one":  {rule: changed, input: "A=x A=? A=x A=x", output: "A=x A=? A=x"},
		"one with no id":     {rule: dedup.Fields("json:id").Changed("json:v"), input: "A=x B=x A=- A=x B=x A=x A=? A=x", output: "A=x B=x A=- A=x A=? A=x"},
		"a heartbeat":        {rule: changed, options: window(time.Minute), input: "A=x +40s A=x +40s A=x +40s A=x", output: "A=x A=x"},
		"no heartbeat":       {rule: changed.Renew(), options: window(time.Minute), input: "A=x +40s A=x +40s A=x A=y +1m A=y", output: "A=x A=y A=y"},
		"newer":              {rule: newer, input: "A=1 A=3 A=2 B=2 A=3 A=4", output: "A=1 A=3 B=2 A=4"},
		"large versions":     {rule: newer, input: "A=9 A=" + big + "1 A=" + big + "0 A=" + big + "2", output: "A=9 A=" + big + "1 A=" + big + "2"},
		"instants":           {rule: newer, input: "A=2030-01-01T12:00:00Z A=2030-01-01T13:00:00+02:00 A=2030-01-01T08:00:00-05:00", output: "A=2030-01-01T12:00:00Z A=2030-01-01T08:00:00-05:00"},
		"no version":         {rule: newer, options: dedup.Options{OnBadRecord: dedup.DeadLetter, DeadLetterTopic: "letters"}, input: "A=2 A= A=v3 A=1", output: "A=2", letters: "A= A=v3"},
		"renew":              {rule: byKey.Renew(), options: window(2 * time.Minute), input: strings.Repeat("A +1m ", 10) + "+1m A=again", output: "A A=again"},
		"offline":            {rule: byTime, options: lateTo(dedup.Pass), input: offline, output: "B@3600 A@0 A@5 A@10", dropped: "A@2"},
		"late are dropped":   {rule: byTime, options: lateTo(dedup.Drop), input: offline, output: "B@3600", dropped: "A@0 A@2 A@5 A@10"},
		"late are letters":   {rule: byTime, options: lateTo(dedup.DeadLetter), input: offline + " A@3597", output: "B@3600 A@3597", letters: "A@0 A@2 A@5 A@10"},
		"old beside recent":  {rule: byTime, options: window(3 * time.Second), input: "A@100 A@0 A@101 A@1", output: "A@100 A@0"},
		"a late change":      {rule: byTime.Changed("json:v"), options: window(3 * time.Second), input: "A=x@100 A=y@0 A=x@101 A=x@102 A=- A=x@102", output: "A=x@100 A=y@0 A=x@101 A=- A=x@102"},
		"renewed by a field": {rule: byTime.Renew(), options: window(3 * time.Second), input: "A@0 A@2 A@4 A@6 A@9", output: "A@0 A@9"},
	} {
		for failure, between := range map[string]func(*streamtest.Driver){
			"none": func(*streamtest.Driver) {}, "abort": (*streamtest.Driver).Abort, "crash": (*streamtest.Driver).Crash,
			"lost disk":   func(d *streamtest.Driver) { d.Commit(); d.LoseDisk() },
			"state topic": func(d *streamtest.Driver) { d.UseStateTopic(); d.Commit(); d.LoseDisk() },
		} {
			t.Run(name+"/"+failure, func(t *testing.T) {
				d := streamtest.New(t, dedup.New(c.rule, c.options))
				play(d, c.input, between)
				for topic, want := range map[string]string{streamtest.Output: c.output, c.options.DuplicatesTopic: c.dropped, c.options.DeadLetterTopic: c.letters} {
					if topic == "" {
						continue
					}
					if got := words(d.ReadTopic(topic)); got != want {
						t.Errorf("topic %s has %q, want %q", topic, got, want)
					}
				}
			})
		}
	}
}

func TestObservingMarksWhatWouldBeDroppedAndRemembersNoneOfIt(t *testing.T) {
	d := streamtest.New(t, dedup.New(byTime.Newer("json:v"), dedup.Options{Window: time.Minute, OnLate: dedup.Drop, Observe: true}))
	play(d, "A=2@100 A=1@101 A=9@0 A=2@102 A=3@103", func(d *streamtest.Driver) { d.Commit(); d.LoseDisk() })
	var notes []string
	for _, record := range d.Read() {
		var header offsets.Provenance
		if err := header.Parse(record.Header(offsets.HeaderName)); err != nil {
			t.Fatal(err)
		}
		notes = append(notes, string(header.Note))
	}
	if want := []string{"", "duplicate-of=0", "late", "duplicate-of=0", ""}; !slices.Equal(notes, want) {
		t.Errorf("the notes are %q, want %q", notes, want)
	}
}

func TestAForgottenIDPassesWhateverItsValue(t *testing.T) {
	for _, rule := range []dedup.Rule{changed, newer} {
		d := streamtest.New(t, dedup.New(rule, dedup.Options{}))
		play(d, "A=5 B=5", (*streamtest.Driver).Commit)
		d.Forget("A")
		d.LoseDisk()
		play(d, "A=5 B=5 A=5", (*streamtest.Driver).Commit)
		if got := words(d.Read()); got != "A=5 B=5 A=5" {
			t.Errorf("under %v the output is %q", rule, got)
		}
	}
}

func TestAnotherWayOfJudgingStops(t *testing.T) {
	rules := []dedup.Rule{byKey, changed, byKey.Changed("json:n"), newer, byKey.Renew(), byTime, byKey.WithTime("json:at", time.Millisecond)}
	for i, before := range rules {
		for j, after := range rules {
			d := streamtest.New(t, dedup.New(before, dedup.Options{}))
			play(d, "A=1@1", (*streamtest.Driver).Commit)
			d.Restart(dedup.New(after, dedup.Options{OnLate: dedup.Drop}))
			if stop := d.Stopped(); (stop == nil) != (i == j) || stop != nil && stop.Cause != offsets.RuleChanged {
				t.Errorf("going from %v to %v gives %v", before, after, stop)
			}
		}
	}
}

func TestTheNameOfARuleReadsWellAndIgnoresTheOrderOfComparedFields(t *testing.T) {
	const want = "key; changed json:a json:b; renew; time json:at in s"
	for _, rule := range []dedup.Rule{byTime.Changed("json:a", "json:b").Renew(), byTime.Renew().Changed("JSON: b").Changed("json:a")} {
		if rule.String() != want {
			t.Errorf("the name is %q, want %q", rule, want)
		}
	}
}

func TestWaysThatMakeNoSenseAreRefused(t *testing.T) {
	forever := dedup.Options{Window: dedup.Forever}
	for _, c := range []struct {
		rule    dedup.Rule
		options dedup.Options
		want    string
	}{
		{changed.Newer("json:n"), dedup.Options{}, "chain two pipelines"},
		{dedup.Debezium().Changed("json:after"), dedup.Options{}, "a changelog has its own rules"},
		{byKey, dedup.Options{Changelog: true, OnLate: dedup.Drop}, "a changelog has its own rules"},
		{byKey.Renew(), forever, "nothing expires"},
		{byTime, forever, "nothing expires"},
		{byKey, dedup.Options{OnLate: dedup.Stop}, "use pass, drop or dead-letter"},
		{byKey, dedup.Options{OnLate: dedup.DeadLetter}, "set a dead-letter topic"},
		{byKey, dedup.Options{OnBadRecord: dedup.Drop}, "use pass, dead-letter or stop"},
		{byKey.Changed(), dedup.Options{}, "at least one field"},
		{byKey.Newer(""), dedup.Options{}, "is not a field"},
		{byKey.WithTime("timestamp", time.Second), dedup.Options{}, "always in milliseconds"},
	} {
		if err := stage.Unseal(dedup.New(c.rule, c.options)).Err; err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

func TestValuesOfTwoPartitionsMerge(t *testing.T) {
	j := stage.Unseal(dedup.New(byTime.Newer("key"), dedup.Options{})).Judging
	valueOf := func(version string, lastMs, latestMs int64) string {
		content, err := j.Newer.Append(nil, &stream.Record{Key: []byte(version)})
		if err != nil {
			t.Fatal(err)
		}
		return j.Pack(stage.Memory{LastMs: lastMs, LatestMs: latestMs, Content: string(content)})
	}
	if got := j.Merge(valueOf("7", 50, 50), valueOf("6", 20, 30)); got != valueOf("7", 20, 50) {
		t.Errorf("the higher version and the latest time are lost in %q", got)
	}
	j = stage.Unseal(dedup.New(changed, dedup.Options{})).Judging
	if got := j.Merge("x", ""); got != "" {
		t.Errorf("the value %q would hide a change on the other partition", got)
	}
}
