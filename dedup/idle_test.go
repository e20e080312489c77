package dedup

import (
	"testing"

	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/stream"
)

func TestAnIdleStageDropsItsBuffersAndABusyOneKeepsThem(t *testing.T) {
	p := newPartition(t, Fields("key"))
	spec := &stage.Spec{Name: "test", Definition: stage.Unseal(New(p.rule, p.options))}
	s, effects := p.stage(spec.Definition).(*byID), stage.NewEffects(spec, 0, &p.mark)
	steps := func(count int, records ...stream.Record) {
		for range count {
			expect.NoError(t, stage.Step(s, &stage.Input{Mark: p.mark, Records: records, WallMs: wallMs}, effects))
		}
	}
	room := func() [2]bool { return [2]bool{cap(s.found) > 0, cap(effects.Records[stage.Output]) > 0} }
	for _, key := range []string{"a", "b"} {
		record := stream.Record{Key: []byte(key), Value: []byte("1")}
		for range 10 {
			steps(1, record)
			if steps(2); room() != [2]bool{true, true} {
				t.Fatalf("after a pause, the stage and its effects have buffers: %v", room())
			}
		}
		if steps(10); room() != [2]bool{} {
			t.Fatalf("after a silence, the stage and its effects have buffers: %v", room())
		}
	}
}
