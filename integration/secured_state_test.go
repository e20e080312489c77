package integration

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/kafka-dedup/integration/internal/harness"
	"example.com/kafka-dedup/internal/stall"
)

const withStateRows = "With a state topic"

// withoutStateACLs returns a pinned pipeline whose user has only the ACLs that are always needed.
func (s *secured) withoutStateACLs(t *testing.T, inputSettings ...string) *harness.Pipeline {
	t.Helper()
	p := s.withSCRAM(t, s.New(t, 1, inputSettings...)).Pinned()
	s.grant(t, p.Name, documentedACLs(t, p, "Always")...)
	return p
}

func (s *secured) testStateTopicIsTrimmed(t *testing.T) {
	p, topic := withState(impatient(s.withoutStateACLs(t)))
	p.SetWindow(10 * time.Second)
	acls := documentedACLs(t, p, withStateRows)
	refused := p.Start().WaitExit(1)
	for _, a := range acls {
		refused.WaitLog("dedup: ", "permission denied", a.String())
	}
	s.grant(t, p.Name, acls...)
	process, second := p.Start(), 0
	// Each record is a window later than the last, so that all entries before it expire.
	expireUntil := func(done func() bool) {
		t.Helper()
		harness.Eventually(t, func() error {
			second += 20
			if sendAndWait(p, fmt.Sprintf("A@%d", second)); !done() {
				return fmt.Errorf("the state topic starts at %v", p.Starts(topic))
			}
			return nil
		})
	}
	expireUntil(func() bool { return p.Starts(topic)[0] > 0 })
	process.ExpectLines(0, "permission denied")

	s.revoke(t, p.Name, acls[slices.IndexFunc(acls, func(a acl) bool { return a.operation == "Delete" })])
	expireUntil(func() bool { return len(process.Lines("cannot be trimmed")) > 0 })
	awaitStall(t, process, stall.Trim, "Delete on Topic "+topic)
	siteOf(t, process).await("readyz", http.StatusOK)
	start := p.Starts(topic)[0]
	s.grant(t, p.Name, acls...)
	expireUntil(func() bool { return p.Starts(topic)[0] > start })
	siteOf(t, process).awaitWithout("metrics", "dedup_stalled_seconds")
	process.Stop()
	p.Check()
}

func (s *secured) testCompactedInputWithoutStateTopic(t *testing.T) {
	p := s.withoutStateACLs(t, "cleanup.policy=compact")
	p.Send("A B A")
	expectFindings(t, p, 0, "warning:state-topic")
	p.RunToEnd().WaitLog("level=WARN", "the input is compacted, but the output will not be", "Create on Topic "+p.Name+"-state")
	if policy := p.Config(p.Output)["cleanup.policy"]; policy != "delete" {
		t.Errorf("the output has cleanup.policy=%s", policy)
	}
	p.LoseDisk()
	p.Send("B C")
	p.RunToEnd().ExpectLines(0, "permission denied")
	p.Expect("A B C")
}

func (s *secured) testCompactedOutputWithoutStateTopic(t *testing.T) {
	p := s.withoutStateACLs(t)
	p.Send("A B A")
	p.RunToEnd()
	p.SetConfig(p.Output, "cleanup.policy", "compact")
	acls := documentedACLs(t, p, withStateRows)
	printed, stopped := p.Command("check").WaitExit(1).Stdout(), p.Start().WaitExit(3)
	for _, a := range acls {
		if stopped.WaitLog("output-compacted", a.String()); !strings.Contains(printed, "lacks "+a.String()) {
			t.Errorf("the check does not name %v:\n%s", a, printed)
		}
	}
	expectPrinted(t, p.Command("status").WaitExit(0), "output-compacted")

	s.grant(t, p.Name, acls...)
	expectFindings(t, p, 0, "")
	p.Send("B C")
	p.RunToEnd()
	p.Expect("A B C")
	expectPrinted(t, p.Command("status").WaitExit(0), hasAllIDs)
}

func (s *secured) testShortRetentionWithoutStateTopic(t *testing.T) {
	p := s.withoutStateACLs(t)
	p.CreateTopic(p.Output, "retention.bytes=1000000000", "retention.ms=-1", "max.message.bytes=2000000")
	p.Send("A B A")
	expectFindings(t, p, 0, "warning:retention warning:state-topic")
	p.RunToEnd().WaitLog("level=WARN", "there can be no state topic", "Write on Topic "+p.Name+"-state")
	p.Expect("A B")
}
