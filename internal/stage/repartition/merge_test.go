package repartition

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

func merging(inputs ...stage.MergedInput) *stage.Spec {
	return &stage.Spec{
		Name: "p", Input: inputs[0].Name, Merges: true, Merged: func() []stage.MergedInput { return inputs },
		Definition: stage.Unseal(dedup.New(dedup.Fields("key"), dedup.Options{})),
	}
}

func TestAnEntryFollowsItsEpochBetweenTheForms(t *testing.T) {
	var s seen
	for i, step := range []struct {
		from  origin
		isNew bool
	}{
		{origin{"", 1, 0, 5}, true},
		{origin{"b", 2, 0, 3}, true},
		{origin{"a", 1, 0, 5}, false},
		{origin{"a", 1, 0, 6}, true},
		{origin{"b", 2, 0, 3}, false},
		{origin{"", 2, 0, 3}, false},
		{origin{"", 2, 0, 4}, true},
		{origin{"b", 2, 0, 4}, false},
		{origin{"c", 1, 0, 0}, true}, // Two names are never the same input.
		{origin{"a", 1, 0, 6}, false},
		{origin{"a", 3, 0, 0}, true},
	} {
		if got := s.advance(step.from); got != step.isNew {
			t.Errorf("step %d, %+v: new is %v", i, step.from, got)
		}
	}
}

func TestInputsThatAreGoneMakeRoom(t *testing.T) {
	// Every partition has an epoch of its own once its input was recreated.
	for limit, epochStep := range map[int]uint32{2400: 0, 3100: 1} {
		var s seen
		var inputs []stage.MergedInput
		record := func(input string, partition int32) origin {
			return origin{input, 0xf0000000 + uint32(partition)*epochStep, partition, 1 << 40}
		}
		for day := range 3 * MaxFeeds {
			name := fmt.Sprint("day-", day)
			// The first stays, and has no further record.
			if inputs = append(inputs, stage.MergedInput{Name: name}); len(inputs) > MaxFeeds {
				inputs = append(inputs[:1], inputs[2:]...)
			}
			for partition := range int32(MaxSources / MaxFeeds) {
				s.advance(record(name, partition))
			}
			if s.makeRoom(merging(inputs...)); len(s.String()) > limit {
				t.Fatalf("on day %d it takes %d of 4,096 characters", day, len(s.String()))
			}
		}
		for _, input := range inputs {
			if s.advance(record(input.Name, 0)) {
				t.Errorf("input %s is read, and was forgotten", input.Name)
			}
		}
		// With room to spare, an input can come back.
		if s.makeRoom(merging(inputs[0])); s.advance(record(inputs[1].Name, 0)) {
			t.Error("an input was forgotten without need")
		}
	}
}

func TestWhatCannotBeMerged(t *testing.T) {
	many := make([]string, MaxFeeds+1)
	for i := range many {
		many[i] = fmt.Sprint(i)
	}
	for want, inputs := range map[string][]string{
		"":                   {"a", "b"},
		"193 partitions":     {"a", "b", "c"},
		"65 inputs":          many,
		"have the same hash": {"costarring", "liquid"},
	} {
		err := CheckMerge(inputs, map[string]int32{"a": 190, "b": 2, "c": 1})
		if (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func TestAnInputIsNewOnlyIfEveryReceiverShowsIt(t *testing.T) {
	other := &mark.Mark{Identity: mark.Identity{InputID: "other"}}
	having := func(from origin) *mark.Mark {
		var s seen
		s.advance(from)
		return &mark.Mark{Lineage: mark.Lineage{Generation: 1}, StageState: mark.StageState{Seen: s.String()}}
	}
	rebuilt := having(origin{input: "a"})
	rebuilt.Generation = 0
	for name, c := range map[string]struct {
		receiver *mark.Mark
		isNew    bool
	}{
		"another input":            {having(origin{input: "a"}), true},
		"another before the merge": {having(origin{epoch: RouteEpoch(other)}), true},
		"this input":               {having(origin{input: "b"}), false},
		"any before the merge":     {having(origin{epoch: 7}), false},
		"no mark":                  {nil, false},
		"a mark from the output":   {rebuilt, false},
	} {
		if got := NeverReceived("b", []*mark.Mark{having(origin{input: "a"}), c.receiver}, []*mark.Mark{nil, other}); got != c.isNew {
			t.Errorf("%s: new is %v", name, got)
		}
	}
}

func TestASideRecordNamesItsRealInput(t *testing.T) {
	r := &receiver{whole: merging(stage.MergedInput{Name: "a", Hash: "0a"}, stage.MergedInput{Name: "b", Hash: "0b"})}
	for want, routed := range map[string]arrival{
		"c/1/2":             {from: origin{"c", 0, 1, 2}},
		"b/1/2":             {from: origin{"", 0, 1, 2}, hash: "0b"},
		"p-repartition/0/9": {from: origin{"", 0, 1, 2}, hash: "0d"},
	} {
		record := stream.Record{Headers: []stream.Header{stage.TextHeader(stage.SourceHeader, "p-repartition/0/9")}}
		if r.restoreSide(&record, routed); string(record.Headers[0].Value) != want {
			t.Errorf("got %s, want %s", record.Headers[0].Value, want)
		}
	}
}

func TestAMergeCannotBeRenamed(t *testing.T) {
	whole := merging(stage.MergedInput{Name: "a"}, stage.MergedInput{Name: "b"})
	epoch := func(id, salt string) uint32 {
		return RouteEpoch(&mark.Mark{Identity: mark.Identity{InputID: id, Rule: new(Router(*whole, 7)).RuleHash()}, StageState: mark.StageState{Seen: salt}})
	}
	for _, c := range []struct {
		last  origin
		id    string
		stops bool
	}{
		{origin{input: "b", epoch: epoch("id-b", "")}, "", true},
		{origin{epoch: epoch("id-b", "")}, "", true},
		{origin{input: "c", epoch: epoch("id-c", "")}, "", false},
		{origin{input: "b", epoch: epoch(noTopicID, "b")}, noTopicID, true},
		{origin{epoch: epoch(noTopicID, "")}, noTopicID, false},
	} {
		err := checkName(whole, stage.Topics{
			Neighbour: &offsets.Provenance{Pipeline: "old", Note: c.last.appendNote(nil)[1:]},
			ID:        func(topic string) (string, error) { return cmp.Or(c.id, "id-"+topic), nil },
		})
		if (err != nil) != c.stops {
			t.Errorf("%+v gives %v", c, err)
		}
	}
}
