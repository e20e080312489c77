package integration

import (
	"testing"

	"example.com/kafka-dedup/integration/internal/harness"
)

func (s *secured) testGrowthNamesWhatIsLacking(t *testing.T) {
	p := s.withSCRAM(t, s.New(t, 1))
	s.grant(t, p.Name, documentedACLs(t, p, "Always")...)
	ids, topic := idRange(0, 10), p.Name+"-state"
	sendHashed(t, p, harness.Epoch, ids...)
	p.RunToEnd()
	p.Grow(2, p.Input)
	shown := p.Command("resolve", "--dry-run").WaitExit(0)
	for _, want := range []string{"passes once more", "they need state topic " + topic, "give 2 partitions to " + p.Output} {
		expectPrinted(t, shown, want)
	}
	for _, operation := range []string{"Create", "Read", "Write", "Delete", "DescribeConfigs"} {
		s.grant(t, p.Name, acl{operation, "Topic", topic, false})
	}
	p.Command("resolve", "--yes").WaitExit(1).WaitLog("nothing was changed", "Alter")
	s.grant(t, p.Name, acl{"Alter", "Topic", p.Output, false})
	p.Command("resolve", "--yes").WaitExit(0)
	sendHashed(t, p, harness.Epoch, ids...)
	p.RunToEnd()
	expectIDs(t, p, ids...)
}
