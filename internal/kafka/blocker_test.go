package kafka

import (
	"testing"

	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

func TestTheRoutersOfTwoInputsAreToldApart(t *testing.T) {
	for _, c := range []struct {
		asker, author, note string
		own                 bool
	}{{"a", "a", "input=a;ab;0", true}, {"a", "ab", "input=ab;ab;0", false}, {"a", "", "ab;0", true}, {"", "a", "input=a;ab;0", true}} {
		asker := Writer{"p", 1, c.asker}
		_, wrote := asker.Wrote(&stream.Record{Headers: []stream.Header{{Name: []byte(offsets.HeaderName), Value: []byte("1;p;0a;0;1;7;5;" + c.note)}}})
		if aborted := asker.aborted(new(Writer{"p", 1, c.author}.AbortRecord(0))); wrote != c.own || aborted != c.own {
			t.Errorf("%+v: wrote is %v, and aborted %v", c, wrote, aborted)
		}
		if asker.aborted(new(Writer{"p", 10, c.author}.AbortRecord(0))) {
			t.Errorf("%+v: it has taken another partition's record", c)
		}
	}
}
