package admin

import (
	"errors"
	"reflect"
	"testing"
	"time"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/offsets"
)

func TestWhatAnEntrySays(t *testing.T) {
	m := mark.New(mark.Identity{}, offsets.Position{Input: 20}, 100)
	m.Input, m.FirstClock, m.Clock, m.Learned.Range = 30, 1000, 1200, offsets.Range{Start: 10, End: 20}
	at := func(ms int64) time.Time { return time.UnixMilli(ms).UTC() }
	live := func(how How, offset int64) Sighting {
		return Sighting{How: how, Offset: offset, Since: at(1150), Until: at(1250)}
	}
	for entry, want := range map[store.Entry]Sighting{
		{Offset: 20, Clock: 1150}:              live(Passed, 20),
		{Offset: 19, Clock: 1150}:              live(Learned, 19),
		{Offset: 9, Clock: 1150}:               live(PassedOrLearned, 9),
		{Offset: store.Preloaded, Clock: 1150}: live(Preloaded, -1),
		{Offset: store.TakenIn, Clock: 1150}:   live(TakenIn, -1),
		{Offset: store.Forgotten, Clock: 1150}: {How: Forgotten, Offset: -1, Since: at(1150), Expired: true},
		{Offset: 21, Clock: 1100}:              {How: Passed, Offset: 21, Since: at(1100), Expired: true},
		{Offset: 21, Clock: offsets.NoClock}:   {How: Passed, Offset: 21, Since: at(1000), Expired: true},
	} {
		if got := sight(0, entry, &m); got != want {
			t.Errorf("%+v gives %+v, want %+v", entry, got, want)
		}
	}
	m.Rebased = 1160
	if got := sight(0, store.Entry{Offset: 25, Clock: 1150}, &m); !got.MayBeEarlierInput || got.How != PassedOrLearned {
		t.Errorf("an id from before a new input gives %+v", got)
	}
	if got := sight(0, store.Entry{Offset: 25, Clock: 1170}, &m); got.MayBeEarlierInput || got.How != Passed {
		t.Errorf("an id from after a new input gives %+v", got)
	}
}

func TestAPartitionThatFailsOnePartOfALookupAnswersNone(t *testing.T) {
	searched := []Coverage{{Partition: 0, Searched: true}, {Partition: 1, Searched: true}}
	lost := []Coverage{searched[0], {Partition: 1, Note: "not owned"}}
	// A worker of an earlier release does not say how.
	onBoth := []IDResult{{Sightings: []Sighting{{Partition: 0}, {Partition: 1}}}}
	all := answers{}
	for i, partitions := range [][]Coverage{searched, lost, searched} {
		all.add(LookupResult{IDs: onBoth, Partitions: partitions}, i)
	}
	id := IDResult{Remembered: true, Sightings: []Sighting{{How: Passed}}}
	if got := all.result(3); !reflect.DeepEqual(got, LookupResult{IDs: []IDResult{id, id, id}, Partitions: lost}) {
		t.Errorf("got %+v", got)
	}
	if open := all.open([]int32{0, 1}); !reflect.DeepEqual(open, []int32{1}) {
		t.Errorf("the cluster would be asked for %v", open)
	}
}

func TestADoubtfulAnswerStandsOnlyIfTheClusterHasNone(t *testing.T) {
	doubtful := answer{Coverage: Coverage{Searched: true, Note: "behind"}}
	for _, c := range []struct {
		cluster answer
		want    Coverage
	}{
		{answer{Coverage: Coverage{Searched: true, Position: 7}}, Coverage{Searched: true, Position: 7}},
		{notBuilt(0, errors.New("denied")), Coverage{Searched: true, Note: "behind; no store can be built from the cluster: denied"}},
		{notBuilt(0, errNotStarted), Coverage{Note: errNotStarted.Error()}},
	} {
		all := answers{0: doubtful}
		if all.improve(c.cluster); all[0].Coverage != c.want {
			t.Errorf("got %+v, want %+v", all[0].Coverage, c.want)
		}
	}
}
