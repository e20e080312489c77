package verify

import (
	"bytes"
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"

	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/testkit/registrytest"
	"example.com/kafka-dedup/stream"
)

func (s *scene) sendValues(values ...string) {
	for _, value := range values {
		s.append("in", stream.Record{Value: []byte(value), TimestampMs: epochMs})
	}
}

// rewriteLetters gives each dead letter another error text, and this note.
func (s *scene) rewriteLetters(reason, note string) {
	s.rewrite("dead", func(letters records) records {
		for _, letter := range letters {
			letter.Headers[0] = stage.TextHeader(stage.ErrorHeader, reason)
			provenance := &letter.Headers[len(letter.Headers)-1]
			fields := bytes.Split(provenance.Value, []byte(";"))[:7]
			provenance.Value = bytes.TrimSuffix(bytes.Join(append(fields, []byte(note)), []byte(";")), []byte(";"))
		}
		return letters
	})
}

func TestADeadLetterIsJudgedByItsNoteAndNotByItsWording(t *testing.T) {
	schemas := new(registrytest.Registry)
	server := httptest.NewServer(schemas)
	defer server.Close()
	s := newScene(t)
	s.rule = dedup.Fields("avro:id").WithSchemas(dedup.Schemas{Registry: server.URL, UnknownIsBad: true})
	s.options.OnBadRecord, s.options.DeadLetterTopic = dedup.DeadLetter, "dead"
	s.sendValues("\x00\x00\x00\x00\x01\x02A")
	s.run("")
	s.rewriteLetters("reworded", stage.UnknownSchemaNote)
	s.expectGaps("")
	s.rewriteLetters("reworded", "")
	s.expectGaps("")

	schemas.Register("in-value", registrytest.Schema{Text: `{"type":"record","name":"O","fields":[{"name":"id","type":"string"}]}`})
	s.expectGaps("", whyMaybeUnknown)
	s.rewriteLetters("reworded", stage.UnknownSchemaNote)
	s.expectGaps("")
	s.rewriteLetters("the registry does not know the record's schema", stage.NoIDNote)
	s.expectGaps("lost 0")
}

func TestALetterWithNoNoteNeedsACauseToo(t *testing.T) {
	s := newScene(t)
	s.rule, s.options.OnBadRecord, s.options.DeadLetterTopic = dedup.Fields("json:id"), dedup.DeadLetter, "dead"
	s.sendValues("{}", "{}")
	s.run("")
	// The first release could not read NaN, but could read the second.
	values := []string{`{"id":"A","temp":NaN}`, `{"id":"B"}`}
	for _, topic := range []string{"in", "dead"} {
		s.rewrite(topic, func(r records) records {
			r[0].Value, r[1].Value = []byte(values[0]), []byte(values[1])
			return r
		})
	}
	s.rewriteLetters("no usable id", "")
	s.expectGaps("lost 1")
}

func TestARecordThatHadNoIDOnceMayHavePassedTwice(t *testing.T) {
	s := newScene(t)
	s.rule = dedup.Fields("json:id")
	s.sendValues(`{"id":"A","temp":NaN}`, `{"id":"A","temp":NaN}`, `{"id":"A"}`, `{"id":"A"}`)
	s.run("")
	s.expectGivenUp("", "")
	s.append("out", s.forge(1, 0, ""), s.forge(2, 0, ""))
	s.expectGivenUp("", "earlier-release")
	s.append("out", s.forge(3, 0, ""))
	s.expectGivenUp("repeated 3", "earlier-release")
}

func convertedChange(position, value int) []byte {
	return fmt.Appendf(nil, `{"specversion":"1.0","source":"/debezium/postgresql/shop","id":"name:shop;lsn:%[1]d",`+
		`"iodebeziumop":"u","iodebeziumconnector":"postgresql","iodebeziumlsn":"%[1]d","data":{"after":{"v":%[2]d}}}`, position, value)
}

func TestRowsWithNoKeyHadAnIDOnce(t *testing.T) {
	s := newScene(t)
	s.rule = dedup.CloudEvents()
	for row := range 2 {
		s.sendValues(strings.Replace(string(convertedChange(7, row)), `op":"u"`, `op":"c"`, 1))
	}
	s.run("")
	s.expectGivenUp("", "doubt=no-id")
	s.rewrite("out", func(records) records { return records{s.forge(0, 0, "")} })
	mark := s.mark()
	mark.Changes = ""
	s.commit(mark)
	s.expectGivenUp("", "earlier-release")
}

func TestOrdinaryCloudEventsMayLieAmongChanges(t *testing.T) {
	s := newScene(t)
	s.rule = dedup.CloudEvents()
	for i, id := range []string{"A", "A", "B", "A"} {
		s.append("in", stream.Record{Key: []byte("row"), Value: convertedChange(i/2+1, 0), TimestampMs: epochMs})
		s.sendValues(fmt.Sprintf(`{"specversion":"1.0","source":"/mail","id":%q,"data":%d}`, id, i))
	}
	s.run("")
	s.expectGaps("")
	s.rewrite("out", without(len(s.read("out"))-1))
	s.expect("lost 5")
}

func TestAReplayedTombstoneAmongCloudEventsIsNotLost(t *testing.T) {
	s := newScene(t)
	s.rule = dedup.CloudEvents()
	deleted := bytes.Replace(convertedChange(1, 0), []byte(`op":"u"`), []byte(`op":"d"`), 1)
	for _, value := range [][]byte{deleted, nil, deleted, nil} {
		s.append("in", stream.Record{Key: []byte("row"), Value: value, TimestampMs: epochMs})
	}
	s.run("")
	if s.expectGaps(""); s.summary.Partitions[0].Duplicates != 2 {
		t.Errorf("got %+v", s.summary)
	}
}

func TestRowsThatHadOneIDOnceAreListedIfTheyWereDropped(t *testing.T) {
	s := newScene(t)
	s.rule = dedup.CloudEvents()
	for row, position := range []int{7, 7, 8} {
		s.append("in", stream.Record{Key: fmt.Append(nil, row), TimestampMs: epochMs, Value: convertedChange(position, row)})
	}
	s.run("")
	s.expectGivenUp("", "")
	s.rewrite("out", without(1))
	s.expect("lost 1")
	// The first release leaves no note, and nothing in the mark.
	s.rewrite("out", func(records) records { return records{s.forge(0, 0, ""), s.forge(2, 0, "")} })
	mark := s.mark()
	mark.Changes = ""
	s.commit(mark)
	s.expectGivenUp("", "earlier-release")
	s.rewrite("out", without(1))
	s.expect("lost 2")
}
