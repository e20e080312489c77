//go:build soak

package integration

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"example.com/kafka-dedup/integration/internal/harness"
	"example.com/kafka-dedup/internal/stall"
)

func TestSoakStateWithoutPermissions(t *testing.T) {
	t.Parallel()
	s := startSecured(t)
	for name, test := range map[string]func(*testing.T){
		"trimming":  s.testARevokedDeleteIsAStall,
		"retention": s.testShortRetentionWithoutStateTopic,
		"edits":     s.testEditsNeedTheStateTopic,
		"growth":    s.testGrowthNeedsTheStateTopic,
		"namesake":  s.testAnotherTopicHasTheDefaultName,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
}

func (s *secured) testARevokedDeleteIsAStall(t *testing.T) {
	p, topic := withState(impatient(s.withoutStateACLs(t)))
	p.SetWindow(10 * time.Second)
	acls := documentedACLs(t, p, withStateRows)
	s.grant(t, p.Name, acls...)
	process := p.Start().WaitLog(harness.Running)
	s.revoke(t, p.Name, acls[slices.IndexFunc(acls, func(a acl) bool { return a.operation == "Delete" })])
	expireUntil(t, p, func() bool { return len(process.Lines("cannot be trimmed")) > 0 })
	awaitStall(t, process, stall.Trim, "Delete on Topic "+topic)
	siteOf(t, process).await("readyz", http.StatusOK)

	start := p.Starts(topic)[0]
	s.grant(t, p.Name, acls...)
	expireUntil(t, p, func() bool { return p.Starts(topic)[0] > start })
	siteOf(t, process).awaitMetricsWithout("dedup_stalled_seconds")
	process.Stop()
	p.Check()
}

func (s *secured) testShortRetentionWithoutStateTopic(t *testing.T) {
	p := s.withoutStateACLs(t)
	p.CreateTopic(p.Output, "retention.bytes=1000000000", "retention.ms=-1", "max.message.bytes=2000000")
	p.Send("A B A")
	expectFindings(t, p, 0, "warning:retention warning:state-topic")
	p.RunToEnd().WaitLog("level=WARN", "there can be no state topic", "Write on Topic "+p.Name+"-state")
	p.Expect("A B")
}

func (s *secured) testAnotherTopicHasTheDefaultName(t *testing.T) {
	for _, records := range []int{1, 300} {
		for _, operation := range []string{"Describe", "Read"} {
			p := s.withoutStateACLs(t)
			namesake := *p
			namesake.Input = p.Name + "-state"
			p.CreateTopic(namesake.Input)
			sendHashed(t, &namesake, time.Now(), idRange(0, records)...)
			s.grant(t, p.Name, acl{operation, "Topic", namesake.Input, false})
			p.Send("A B A")
			p.RunToEnd()
			p.Expect("A B")
		}
	}
}

func (s *secured) testEditsNeedTheStateTopic(t *testing.T) {
	p := s.withoutStateACLs(t)
	p.Send("A B")
	p.RunToEnd()
	acls := documentedACLs(t, p, withStateRows)
	p.Command("forget", "--yes", "A").WaitExit(1).WaitLog("permission denied", acls[0].String())
	expectNoStateTopic(t, p)

	// Another user may edit, and the pipeline then needs the permissions too.
	operator := p.Elsewhere()
	operator.Brokers, operator.Flags = s.New(t, 1).Brokers, []string{"--id", "key"}
	operator.Env = nil
	edit(t, operator, "forget", "B")
	p.Send("A B")
	expectPrinted(t, p.Command("check").WaitExit(1), "lacks "+acls[0].String())
	p.Start().WaitExit(1).WaitLog("dedup: ", "permission denied", acls[0].String())

	s.grant(t, p.Name, acls...)
	p.RunToEnd()
	edit(t, p, "forget", "A")
	edit(t, p, "remember", "--ids-from", fileOfIDs(t, "C\n"))
	p.Send("A B C")
	p.RunToEnd()
	expectKeys(t, p, "A B B A")
}

func (s *secured) testGrowthNeedsTheStateTopic(t *testing.T) {
	p := s.withSCRAM(t, s.New(t, 1))
	s.grant(t, p.Name, append(documentedACLs(t, p, "Always"), acl{"Alter", "Topic", p.Output, false})...)
	ids := idRange(0, 20)
	sendHashed(t, p, time.Now(), ids...)
	p.RunToEnd()
	p.Grow(2, p.Input)
	expectPrinted(t, p.Command("resolve", "--dry-run").WaitExit(0), "once more")

	s.grant(t, p.Name, documentedACLs(t, p, withStateRows)...)
	p.Command("resolve", "--yes").WaitExit(0)
	sendHashed(t, p, time.Now(), ids...)
	p.RunToEnd()
	expectIDs(t, p, ids...)
}
