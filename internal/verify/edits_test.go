package verify

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/semaphore"

	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/recovery"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/internal/store/memdb"
	"example.com/kafka-dedup/internal/task"
	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/offsets"
)

// withState gives a scene the state topic "p-state".
func (s *scene) withState() *scene {
	s.spec.StateTopic = "p-state"
	s.CreateTopic("p-state", s.partitions, kafka.Config{})
	return s
}

// edit changes the ids of partition 0. "A@5" is the id A with the clock 5 s.
func (s *scene) edit(kind mark.EditKind, script string) { s.editOn(s.state(), kind, script) }

func (s *scene) editOn(state *recovery.Partition, kind mark.EditKind, script string) {
	s.t.Helper()
	piece := store.Piece{Done: 1}
	for word := range strings.FieldsSeq(script) {
		id, at, _ := strings.Cut(word, "@")
		clock, _ := time.ParseDuration(at + "s")
		entry := store.Entry{Digest: must(s.spec.Digest([]string{id}))(s.t), Offset: store.Preloaded, Clock: epochMs + clock.Milliseconds()}
		if kind == mark.TakeIn {
			entry.Offset = store.TakenIn
		}
		piece.IDs = append(piece.IDs, entry)
	}
	state.Disk = new(memdb.Dir)
	editor := task.New(state, task.Options{Until: task.NoEnd, Rebuilds: semaphore.NewWeighted(1)})
	must(editor.Edit(s.t.Context(), task.Edit{
		Kind: kind, WallMs: s.wallMs.Add(1), Piece: func(*store.Store, uint64) (store.Piece, error) { return piece, nil },
	}))(s.t)
}

func (s *scene) partition(number int32) *recovery.Partition {
	state := s.state()
	state.Number = number
	return state
}

// expectEdits wants the edits of the latest expect, as in "forget 2 at 3", with a question mark if not checked.
func (s *scene) expectEdits(want string) {
	s.t.Helper()
	var got []string
	for _, e := range s.summary.Edits {
		got = append(got, fmt.Sprint(e.Kind, " ", e.IDs, " at ", e.Offset, map[bool]string{false: "?"}[e.Checked]))
	}
	if strings.Join(got, ", ") != want {
		s.t.Fatalf("the edits are %q, want %q", got, want)
	}
}

// insert puts the copy of an input record at an index of the output.
func (s *scene) insert(index, offset int) {
	s.rewrite("out", func(r records) records { return slices.Insert(r, index, s.forge(offset, 0, "")) })
}

func editedScene(t *testing.T) *scene {
	s := newScene(t).withState()
	s.run("A B A")
	s.edit(mark.Forget, "A Z")
	s.edit(mark.Remember, "C D")
	s.run("A B C A E") // The output has offsets 0, 1, 3 and 7.
	return s
}

func TestEditsAreObeyedAndListed(t *testing.T) {
	s := editedScene(t)
	s.expectGaps("")
	s.expectEdits("forget 1 at 3, remember 2 at 3")
	var text, data strings.Builder
	expect.NoError(t, NewTextPrinter(&text).End(s.summary, nil))
	for _, want := range []string{"in/0, before offset 3, at 2023-11-15T22:13:20Z: forget: 1 id forgotten\n", "remember: 2 ids preloaded\n", "none lost", "edits listed above"} {
		if !strings.Contains(text.String(), want) {
			t.Errorf("%q is not in\n%s", want, &text)
		}
	}
	var parsed struct {
		Edits    []Edit
		Complete bool
	}
	expect.NoError(t, NewJSONPrinter(&data).End(s.summary, nil))
	if err := json.Unmarshal([]byte(data.String()), &parsed); err != nil || !parsed.Complete || !slices.Equal(parsed.Edits, s.summary.Edits) {
		t.Errorf("%v in %s", err, &data)
	}

	s.loseOffsets()
	s.expectGaps("")
	s.expectEdits("forget 1 at 3, remember 2 at 3")
}

func TestFaultsBesideEditsAreFound(t *testing.T) {
	for want, plant := range map[string]func(*scene){
		"repeated 2": func(s *scene) { s.insert(2, 2) }, // Before it was forgotten.
		"repeated 4": func(s *scene) { s.insert(3, 4) }, // It was not forgotten.
		"repeated 5": func(s *scene) { s.insert(3, 5) }, // It was preloaded.
		"repeated 6": func(s *scene) { s.insert(3, 6) }, // A forgotten id passes only once.
		"lost 3":     func(s *scene) { s.rewrite("out", without(2)) },
		"lost 7":     func(s *scene) { s.rewrite("out", without(3)) },
	} {
		t.Run(want, func(t *testing.T) {
			s := editedScene(t)
			plant(s)
			s.expectGaps(want)
		})
	}
}

func TestAPreloadExcusesNoDropOutsideItsTime(t *testing.T) {
	s := newScene(t).withState()
	s.run("A@0 B@1")
	s.rewrite("out", func(r records) records { return r })
	m := s.mark()
	m.Output, m.Marker, m.Sent = s.bounds("out").End, false, nil
	s.send("C@2")
	m.Input++
	s.commit(m)
	s.edit(mark.Remember, "C@3 D@3")
	s.run("D@12 D@13")
	s.expectGaps("lost 2")
	s.rewrite("out", without(2))
	s.expectGaps("lost 2, lost 4")
}

func TestAPreloadedIDMayPassOnceItHasExpired(t *testing.T) {
	s := newScene(t).withState()
	s.edit(mark.Remember, "A@0 B@0")
	s.run("A@9 A@10 B@11")
	if s.expect(""); s.mark().Clock != epochMs+11_000 {
		t.Errorf("the last record has not passed: %+v", s.mark())
	}
}

func TestEditsWhoseEntriesAreGone(t *testing.T) {
	for name, lose := range map[string]func(*scene){
		"trimmed": func(s *scene) { expect.NoError(t, s.DeleteBefore("p-state", 0, s.bounds("p-state").End)) },
		"deleted": func(s *scene) { s.DeleteTopic("p-state") },
		"created again": func(s *scene) {
			s.DeleteTopic("p-state")
			s.withState()
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := editedScene(t)
			s.run("F@30 G@30 G@30")
			lose(s)
			s.expectGaps("", whyEditsGone, whyMaybeForgotten, whyMaybeAdded)
			s.expectEdits("forget 1 at 3?, remember 2 at 3?")
			// The ids of those edits have expired by now.
			s.rewrite("out", func(r records) records { return append(without(4)(r), s.forge(10, 30, "")) })
			s.expect("lost 8, repeated 10")
		})
	}
}

func TestAForgetThatIsGoneExcusesNoLoss(t *testing.T) {
	s := newScene(t).withState()
	s.run("A B")
	s.edit(mark.Forget, "A")
	s.run("A C")
	expect.NoError(t, s.DeleteBefore("p-state", 0, s.bounds("p-state").End))
	s.run("D D")
	s.rewrite("out", func(r records) records { return append(without(3)(r), s.forge(5, 0, "")) })
	s.expectGaps("lost 3, repeated 5", whyEditsGone, whyMaybeForgotten)
}

func TestMoreEditsThanAMarkLists(t *testing.T) {
	s := newScene(t).withState()
	for range 4 {
		s.run("A")
		s.edit(mark.Forget, "A")
	}
	s.expectGaps("")
	s.expectEdits("forget 1 at 1, forget 1 at 2, forget 1 at 3, forget 1 at 4")
	s.DeleteTopic("p-state")
	s.expect("")
	s.expectEdits("earlier 0 at 1?, forget 1 at 2?, forget 1 at 3?, forget 1 at 4?")
}

func TestEditsAcrossPartitions(t *testing.T) {
	s := newScene(t)
	s.grow(2)
	s.withState().run("A B C")
	s.edit(mark.Forget, "A")
	s.editOn(s.partition(1), mark.TakeIn, "B")
	s.runOn(1, "B D")
	s.expectGaps("")
	s.expectEdits("forget 1 at 3, take-in 1 at 0")
	s.runOn(1, "A")
	s.expectGaps("", whyForgottenElsewhere)
	s.runOn(1, "C")
	s.expectGaps("repeated 3", whyForgottenElsewhere)
}

func TestEditsBehindARepartition(t *testing.T) {
	s := newShuffleScene(t)
	s.withState()
	s.receiver.StateTopic = s.spec.StateTopic
	edit := func(kind mark.EditKind, ids string) {
		state := s.state()
		state.Cluster, state.Spec = s.clientOf(&s.receiver), &s.receiver
		s.editOn(state, kind, ids)
	}
	s.route(0, "A B")
	s.route(1, "B")
	s.receive()
	edit(mark.Forget, "A B")
	edit(mark.Remember, "C@86400")
	s.route(1, "A C A D")
	s.receive()
	s.expectGaps("")
	s.expectEdits("forget 2 at 5, remember 1 at 5")
	s.DeleteTopic("p-state")
	s.expectGaps("", whyEditsGone, whyEditsGone, whyMaybeForgotten, whyMaybeAdded)
}

func (s *scene) randomEdit(random *rand.Rand, nowMs int64) {
	var ids []string
	for range 8 {
		ids = append(ids, fmt.Sprintf("%d@%d", random.IntN(25), (nowMs-epochMs)/1000))
	}
	s.edit([]mark.EditKind{mark.Forget, mark.Forget, mark.Remember, mark.TakeIn}[random.IntN(4)], strings.Join(ids, " "))
}

func (s *scene) runThroughStops() {
	for s.try() != nil {
		s.resolve()
	}
}

// meetStateTrouble comes between two runs of a pipeline with a state topic.
func (s *scene) meetStateTrouble(random *rand.Rand) {
	switch roll := random.IntN(12); roll {
	case 0, 1:
		bounds := s.bounds("p-state")
		expect.NoError(s.t, s.DeleteBefore("p-state", 0, bounds.Start+random.Int64N(bounds.Len()+1)))
	case 2, 3:
		topic := []string{"p-state", "out"}[roll-2]
		config := must(s.Client("p", "in").Config(s.t.Context(), topic))(s.t)
		s.DeleteTopic(topic)
		s.CreateTopic(topic, 1, config)
	case 4, 5, 6, 7:
		s.meetTrouble(random)
	}
}

// seeds is how many random histories a test tries.
const seeds = 120

func TestAnyHonestHistoryWithAStateTopicRaisesNoAlarm(t *testing.T) {
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			s, random, nowMs := newScene(t).withState(), rand.New(rand.NewPCG(seed, 7)), int64(epochMs)
			s.spec.Start = []stage.Start{{}, {}, {Latest: true, Learn: true}}[random.IntN(3)]
			s.rule = dedup.Fields([]string{"key", "value"}[random.IntN(2)])
			s.wallMs.Store(epochMs)
			compacted := []string{"out", "in"}[:seed%3]
			for _, topic := range compacted {
				expect.NoError(t, s.Configure(topic, kafka.Config{"cleanup.policy": "compact"}))
			}
			for range 6 {
				s.changeSettings(random)
				s.keyedTraffic(random, &nowMs, 30)
				s.wallMs.Store(max(s.wallMs.Load()+1, nowMs))
				s.runThroughStops()
				if random.IntN(2) == 0 {
					s.randomEdit(random, nowMs)
				}
				for _, topic := range compacted {
					if random.IntN(2) == 0 {
						must(s.Compact(topic, 0))(t)
					}
				}
				s.expect("")
				if seed%2 == 0 {
					s.meetStateTrouble(random)
				}
			}
		})
	}
}

func TestAnyOneLossBesideEditsIsFound(t *testing.T) {
	for seed := range uint64(30) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			s, random, nowMs := newScene(t).withState(), rand.New(rand.NewPCG(seed, 8)), int64(epochMs)
			for range 4 {
				s.traffic(random, &nowMs, 40, false)
				s.run("")
				s.randomEdit(random, nowMs)
			}
			s.expectGaps("")
			header, all := offsets.Provenance{Pipeline: "p"}, s.read("out")
			victim := random.IntN(len(all))
			expect.NoError(t, takeOwnHeader(&all[victim], &header))
			s.rewrite("out", without(victim))
			s.expect(fmt.Sprint("lost ", header.Offset))
		})
	}
}
