package formats

import (
	"strings"
	"testing"

	"example.com/kafka-dedup/integration/internal/harness"
	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
)

// sharedMark is what a running process had committed. The sets in testdata cannot
// have one, since a clean stop leaves version 1.
const sharedMark = `dedup/2 {"shared":"ipmhf5pabkmfsl2xmn5d","inputId":"58FRV76xSoa/PSkWsEsRXw","outputId":"TAnOjPObRhWbUJXlzMdFvg","rule":"2c70e12b7a0646f9","partitions":1,"input":4,"output":3,"ruleName":"key","origin":{"input":0,"output":0},"life":1798554210022,"tallies":[{"from":0,"at":1798550605000,"n":3}],"marker":true,"sent":{"start":0,"end":3},"clock":1798550605000,"firstClock":1798550605000,"windows":[{"from":0,"length":9223372036854775807,"floor":-2}],"owner":"vm:29765/3ypzbagx/1","committed":1798554210229}`

// If this fails, a producer that an earlier build has left running would not be fenced.
func TestAMarkOfVersion2StillNamesItsProducer(t *testing.T) {
	commit := mark.Commit{Offset: 4, Metadata: sharedMark}
	if got := commit.Shared(); got != "ipmhf5pabkmfsl2xmn5d" {
		t.Errorf("the mark names the producer %q", got)
	}
	if id := kafka.SharedID("name", "x"); id != "name-shared-x" {
		t.Errorf("the producer x of the pipeline name has the id %s", id)
	}
	m, err := mark.Parse(sharedMark)
	harness.Must(t, err)
	if m.Input != 4 || m.Output != 3 || m.Rule != "2c70e12b7a0646f9" {
		t.Errorf("the mark reads as %v", m)
	}
	if handedOver := m.Commit(); !strings.HasPrefix(handedOver.Metadata, "dedup/1 ") || strings.Contains(handedOver.Metadata, "shared") {
		t.Errorf("it would be handed over as %s", handedOver.Metadata)
	}
}
