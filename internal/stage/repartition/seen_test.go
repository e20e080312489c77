package repartition

import (
	"reflect"
	"testing"

	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

func TestOnlyAnAdvanceWithinAGenerationIsNew(t *testing.T) {
	var s seen
	for i, step := range []struct {
		from  origin
		isNew bool
	}{{origin{"", 1, 2, 5}, true}, {origin{"", 1, 2, 5}, false}, {origin{"", 1, 2, 3}, false}, {origin{"", 1, 0, 3}, true}, {origin{"", 2, 2, 0}, true}} {
		if got := s.advance(step.from); got != step.isNew {
			t.Errorf("step %d, %+v: new is %v", i, step.from, got)
		}
	}
}

func TestStoredForms(t *testing.T) {
	want := seen{offsets.Position{Input: 3, Output: 2}, 1, []feed{{unnamed, []source{{7, 5}, {7, 6}}}}}
	if got, err := parseSeen("AwIBBQcGAA"); err != nil || !reflect.DeepEqual(got, want) || want.String() != "AwIBBQcGAA" {
		t.Errorf("read %+v, %v; wrote %s", got, err, want.String())
	}
	if note := (origin{"", 0xab, 3, 17}).appendNote(nil); string(note) != ";via=ab;from=3/17" {
		t.Errorf("the note is %s", note)
	}
	if partition := Route(store.Digest{Lo: 0x1_0005}, 3); partition != 2 {
		t.Errorf("the route is %d", partition)
	}
}

func TestStoredFormsOfAMerge(t *testing.T) {
	const text = "2:AwIB5AwpLAMLAAAABwAMAAAAAAEDAAAACQ"
	want := seen{offsets.Position{Input: 3, Output: 2}, 1, []feed{{keyOf("a"), []source{{7, 5}, {}, {7, 6}}}, {unnamed, []source{{9, 1}}}}}
	if got, err := parseSeen(text); err != nil || !reflect.DeepEqual(got, want) || want.String() != text {
		t.Errorf("read %+v, %v; wrote %s", got, err, want.String())
	}
	if note := (origin{"a", 0xab, 3, 17}).appendNote(nil); string(note) != ";input=a;via=ab;from=3/17" {
		t.Errorf("the note is %s", note)
	}
	// An earlier release takes all up to the first semicolon as the epoch, and so stops at the second.
	if alone, merged := appendStampNote(nil, "", 0xab, 2), appendStampNote(nil, "a", 0xab, 2); string(alone) != "ab;2" || string(merged) != "input=a;ab;2" {
		t.Errorf("the stamps are %s and %s", alone, merged)
	}
}

func TestTheLargestInputFitsInACommit(t *testing.T) {
	var s seen
	for partition := range int32(MaxSources) {
		s.advance(origin{"", 0xffffffff, partition, 1 << 40})
	}
	if size := len(s.String()); size > 2000 {
		t.Errorf("it takes %d of 4,096 characters", size)
	}
}

func FuzzSeen(f *testing.F) {
	f.Add("AwIBBQcGAA")
	f.Add(";via=ab;from=3/17")
	f.Add("2:AwIB5AwpLAMLAAAABwAMAAAAAAEDAAAACQ")
	f.Add(";input=a;via=ab;from=3/17")
	f.Add("1;p;0a;0;3;17;5;input=a;ab;2")
	f.Fuzz(func(t *testing.T, text string) {
		reader := stamp{router: "p"}
		if from, _, err := reader.read(&stream.Record{Headers: []stream.Header{stage.TextHeader(offsets.HeaderName, text)}}); err == nil {
			if again, _ := originOf(from.appendNote(nil)); again != from {
				t.Errorf("the stamp %q gives %+v, and its note %+v", text, from, again)
			}
		}
		if from, ok := originOf([]byte(text)); ok {
			if again, _ := originOf(from.appendNote(nil)); again != from {
				t.Errorf("%q gives %+v, and then %+v", text, from, again)
			}
		}
		if s, err := parseSeen(text); err == nil {
			if again, err := parseSeen(s.String()); err != nil || !reflect.DeepEqual(s, again) {
				t.Errorf("%q gives %+v, and then %+v, %v", text, s, again, err)
			}
		}
	})
}
