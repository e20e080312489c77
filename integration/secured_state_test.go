package integration

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"example.com/kafka-dedup/integration/internal/harness"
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
	p, topic := withState(s.withoutStateACLs(t))
	p.SetWindow(10 * time.Second)
	acls := documentedACLs(t, p, withStateRows)
	refused := p.Start().WaitExit(1)
	for _, a := range acls {
		refused.WaitLog("dedup: ", "permission denied", a.String())
	}
	s.grant(t, p.Name, acls...)
	process := p.Start()
	expireUntil(t, p, func() bool { return p.Starts(topic)[0] > 0 })
	process.Stop().ExpectLines(0, "permission denied")
	p.Check()
}

// expireUntil sends records that are 20 s apart, which lets the ids of a shorter window expire.
func expireUntil(t *testing.T, p *harness.Pipeline, done func() bool) {
	t.Helper()
	harness.Eventually(t, func() error {
		if sendAndWait(p, fmt.Sprintf("A@%d", 20*len(p.Sent()))); !done() {
			return errors.New("the expiry has not had its effect")
		}
		return nil
	})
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
