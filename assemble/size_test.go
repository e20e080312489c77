package assemble_test

import (
	"fmt"
	"strings"
	"testing"

	"example.com/kafka-dedup/assemble"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/internal/store/memdb"
	"example.com/kafka-dedup/stream"
)

// bare is one partition's stage with no worker around it, so that steps can be seen.
type bare struct {
	t     *testing.T
	stage stage.Stage
	mark  mark.Mark
	out   *stage.Effects
}

func newBare(t *testing.T, memory *store.Memory) *bare {
	db, err := (&memdb.Dir{}).Open()
	if err != nil {
		t.Fatal(err)
	}
	held, err := store.Open(db, memory.Share())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(held.Close)
	spec := &stage.Spec{Definition: stage.Unseal(byHeaders(assemble.Options{}))}
	b := &bare{t: t}
	if b.stage, err = spec.New(held); err != nil {
		t.Fatal(err)
	}
	b.mark.Holding.On = true
	b.mark.Windows = []mark.Window{{LengthMs: spec.WindowMs}}
	b.out = stage.NewEffects(spec, 0, &b.mark)
	return b
}

// step returns how many records went out.
func (b *bare) step(in stage.Input) int {
	in.Mark = b.mark
	if err := stage.Step(b.stage, &in, b.out); err != nil {
		b.t.Fatal(err)
	}
	b.mark.Advance(&b.out.Progress)
	return len(b.out.Records[stage.Output])
}

func firstPart(offset int64, total, bytes int) stream.Record {
	return stream.Record{Offset: offset, Key: fmt.Append(nil, offset), Value: make([]byte, bytes), Headers: []stream.Header{
		stage.TextHeader("part", "1"), stage.TextHeader("total", fmt.Sprint(total)),
	}}
}

func TestPartitionsTakeTurnsWithLargeMessages(t *testing.T) {
	memory := store.NewMemory(0, 0).WithRoom(12 << 20)
	one, other := newBare(t, memory), newBare(t, memory)
	smallThenLarge := []stream.Record{firstPart(0, 1, 10), firstPart(1, 1, 2<<20)}
	if sent := one.step(stage.Input{Records: smallThenLarge}); sent != 2 {
		t.Fatalf("the first partition sent %d", sent)
	}
	if sent := other.step(stage.Input{Records: smallThenLarge}); sent != 1 || !other.out.Unfinished || other.mark.Input != 1 || other.out.Counts.In != 1 {
		t.Fatalf("the other sent %d and stands at %d; it should wait at the large one", sent, other.mark.Input)
	}
	one.step(stage.Input{})
	if sent := other.step(stage.Input{Records: smallThenLarge[1:]}); sent != 1 || other.out.Unfinished || other.mark.Input != 2 {
		t.Fatalf("with the room free, the other sent %d and stands at %d", sent, other.mark.Input)
	}
}

func TestListsOfMissingPartsFillAStep(t *testing.T) {
	const messages = 100
	b := newBare(t, store.NewMemory(0, 0))
	for offset := range int64(messages) {
		b.step(stage.Input{Records: []stream.Record{firstPart(offset, assemble.MaxParts, 1)}})
	}
	b.mark.NoteRead(0)
	for left := messages; left > 0; {
		sent := b.step(stage.Input{CaughtUpMs: 10 * timeout.Milliseconds()})
		if left -= sent; sent == 0 || sent > 25 {
			t.Fatalf("a step sent %d lists of 49 KB, with %d to go", sent, left)
		}
	}
}

func TestAMessageWithHugeHeadersIsNotLoadedWhole(t *testing.T) {
	const total = 90
	j := newJoiner(t, assemble.Options{})
	ballast := stage.TextHeader("ballast", strings.Repeat("x", 800_000))
	for number := 1; number <= total; number++ {
		record := j.part("A", number, total, "a")
		record.Headers = append(record.Headers, ballast)
		j.Pipe(record)
	}
	j.expectError(j.expect(output, ":failed")[0], "keys and headers of its parts take more than 64 MiB")
}

func TestAMergeThatPanicsFailsOneMessage(t *testing.T) {
	j := newJoiner(t, assemble.Options{Merge: func(message assemble.Message) ([]byte, error) {
		return message.Parts[1].Value, nil
	}})
	j.send("A1/2 A2/2 B1/1 C1/2 C2/2")
	failed := j.expect(output, "a2 b1:failed c2")[1]
	for _, want := range []string{"Merge panicked", "input offset 2", "index out of range", "size_test.go"} {
		j.expectError(failed, want)
	}
	j.LoseDisk()
	j.send("B1/1 D1/2 D2/2")
	j.expect(output, "d2")
}
