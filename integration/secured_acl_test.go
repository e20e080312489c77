package integration

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"example.com/kafka-dedup/integration/internal/harness"
)

type acl struct {
	operation, resource, name string
	prefixed                  bool
}

// String is how dedup must name the ACL.
func (a acl) String() string { return fmt.Sprintf("%s on %s %s", a.operation, a.resource, a.name) }

// documentedACLs reads the manual's table: the rows whose last column holds needed.
func documentedACLs(t *testing.T, p *harness.Pipeline, needed string) (acls []acl) {
	t.Helper()
	page, err := os.ReadFile("../docs/configuration.md")
	harness.Must(t, err)
	_, table, _ := strings.Cut(string(page), "| Resource | Name | Operations | Needed |\n|---|---|---|---|\n")
	table, _, _ = strings.Cut(table, "\n\n")
	names := strings.NewReplacer("INPUT", p.Input, "OUTPUT", p.Output, "SIDE", p.Name+"-side", "STATE", p.Name+"-state", "NAME", p.Name, "`", "")
	for row := range strings.Lines(table) {
		cells := strings.Split(strings.Trim(row, "| \n"), " | ")
		name, prefixed := strings.CutSuffix(names.Replace(cells[1]), ", prefixed")
		for operation := range strings.SplitSeq(cells[2], ", ") {
			if strings.Contains(cells[3], needed) {
				acls = append(acls, acl{operation, cells[0], name, prefixed})
			}
		}
	}
	if len(acls) == 0 {
		t.Fatal("docs/configuration.md has no table of ACLs")
	}
	return acls
}

// everything returns a variant that needs each row of the table.
func everything(p *harness.Pipeline) *harness.Pipeline {
	return p.With("--repartition", "--duplicates-topic", p.Name+"-side", "--state-topic", p.Name+"-state")
}

func (a acl) binding(t *testing.T, user string) *kadm.ACLBuilder {
	operation, err := kmsg.ParseACLOperation(a.operation)
	harness.Must(t, err)
	b := kadm.NewACLs().Allow("User:" + user).AllowHosts("*").Operations(operation).ResourcePatternType(kadm.ACLPatternLiteral)
	if a.prefixed {
		b.ResourcePatternType(kadm.ACLPatternPrefixed)
	}
	return map[string]func(...string) *kadm.ACLBuilder{"Topic": b.Topics, "Group": b.Groups, "TransactionalId": b.TransactionalIDs}[a.resource](a.name)
}

// grant returns once the broker applies the ACLs, which it does in order.
func (s *secured) grant(t *testing.T, user string, acls ...acl) {
	t.Helper()
	for _, a := range acls {
		results, err := s.Admin.CreateACLs(harness.Context(t), a.binding(t, user))
		harness.Must(t, err)
		harness.Must(t, results[0].Err)
	}
	s.waitACL(t, user, acls[len(acls)-1], 1)
}

func (s *secured) revoke(t *testing.T, user string, a acl) {
	t.Helper()
	_, err := s.Admin.DeleteACLs(harness.Context(t), a.binding(t, user))
	harness.Must(t, err)
	s.waitACL(t, user, a, 0)
}

func (s *secured) waitACL(t *testing.T, user string, a acl, count int) {
	t.Helper()
	harness.Eventually(t, func() error {
		results, err := s.Admin.DescribeACLs(harness.Context(t), a.binding(t, user))
		if err == nil && len(results[0].Described) != count {
			return fmt.Errorf("the broker has %v %d times, want %d", a, len(results[0].Described), count)
		}
		return err
	})
}

func (s *secured) testDocumentedACLsAreEnough(t *testing.T) {
	for needed, variant := range map[string]func(*harness.Pipeline) *harness.Pipeline{
		"Always": func(p *harness.Pipeline) *harness.Pipeline { return p },
		"":       everything,
	} {
		t.Run("rows"+needed, func(t *testing.T) {
			t.Parallel()
			p := variant(s.withSCRAM(t, s.New(t, 1))).With("--backup-to", t.TempDir())
			s.grant(t, p.Name, documentedACLs(t, p, needed)...)
			p.Send("A B A")
			for _, command := range []string{"check", "run --exit-at-end", "check", "status", "verify", "backup", "rebuild", "resolve --yes"} {
				if denials := p.Command(command).WaitExit(0).ExpectLines(0, mayNotShare).Lines("permission denied"); len(denials) > 0 {
					t.Errorf("%s logs %s", command, denials)
				}
			}
			if records := len(p.Read(p.Output)); records != 2 {
				t.Errorf("the output has %d records, want 2", records)
			}
			p.Command("lookup", "A").WaitExit(0)
			p.Command("reset", "--yes").WaitExit(0)
		})
	}
}

const mayNotShare = "may not use a shared producer"

func (s *secured) testLiteralTransactionalIDs(t *testing.T) {
	p := s.withSCRAM(t, s.New(t, 2))
	onID := func(suffix string, prefixed bool) acl {
		return acl{"Write", "TransactionalId", p.Name + suffix, prefixed}
	}
	expectCheck := func(status, warnings int, flags ...string) *harness.Process {
		t.Helper()
		check := p.Command("check", flags...).WaitExit(status)
		if strings.Count(check.Stdout(), mayNotShare) != warnings {
			t.Errorf("the check with %q should have %d warnings about sharing:\n%s", flags, warnings, check.Stdout())
		}
		return check
	}
	acls := slices.DeleteFunc(documentedACLs(t, p, "Always"), func(a acl) bool { return a.prefixed })
	s.grant(t, p.Name, append(acls, onID("-0", false))...)
	expectPrinted(t, expectCheck(1, 0), "lacks "+onID("-", true).String())
	s.grant(t, p.Name, onID("-1", false))
	expectCheck(0, 1)
	expectCheck(0, 0, "--transactions", "per-partition")

	process := p.Start()
	p.Send("A/0 A/0 B/1")
	p.Expect("A/0 B/1")
	expectCheck(0, 1)
	expectCheck(0, 0, "--partitions", "0-1")
	p.Send("A/0 -/0 -/1")
	p.Expect("A/0 -/0 B/1 -/1")
	process.Stop().ExpectLines(1, mayNotShare).ExpectLines(2, harness.Running).ExpectLines(0, retrying)
	process.ExpectLines(0, "librdkafka").ExpectLines(0, "Kafka reports an error").ExpectLines(0, "level=ERROR")

	// What the warning asks for is enough. Once a mark names a shared producer, it is needed.
	s.grant(t, p.Name, onID("-shared-", true))
	expectCheck(0, 0)
	process = p.Start()
	p.WaitProducers()
	process.Kill()
	s.revoke(t, p.Name, onID("-shared-", true))
	expectCheck(1, 0, "--transactions", "per-partition")
}

func (s *secured) testEachMissingACLIsNamed(t *testing.T) {
	for i, row := range documentedACLs(t, &harness.Pipeline{Name: "name", Input: "input", Output: "output"}, "") {
		t.Run(row.String(), func(t *testing.T) {
			t.Parallel()
			p := everything(s.withSCRAM(t, s.New(t, 1)))
			acls := documentedACLs(t, p, "")
			missing := acls[i].String()
			s.grant(t, p.Name, slices.Delete(acls, i, i+1)...)
			p.Start().WaitExit(1).WaitLog("dedup: ", "permission denied", missing)
			printed := p.Command("check").WaitExit(1).Stdout()
			if !strings.Contains(printed, "lacks "+missing+"\n") || strings.Count(printed, "lacks") != 1 || strings.Contains(printed, "Timed out") {
				t.Errorf("the check does not name %s alone:\n%s", missing, printed)
			}
		})
	}
}

func (s *secured) testRevokedACLIsWaitedFor(t *testing.T) {
	for i, row := range documentedACLs(t, &harness.Pipeline{Name: "name", Input: "input", Output: "output"}, "Always") {
		if row.operation != "Write" && row.String() != "Read on Topic input" && row.resource != "Group" {
			continue // A worker that is running does not need it.
		}
		t.Run(row.String(), func(t *testing.T) {
			t.Parallel()
			p := s.withSCRAM(t, s.New(t, 1))
			acls := documentedACLs(t, p, "Always")
			s.grant(t, p.Name, acls...)
			p.Send("A")
			process := p.Start()
			p.WaitCaughtUp()
			s.revoke(t, p.Name, acls[i])
			p.Send("A B")
			process.WaitLog("level=WARN", acls[i].String())
			s.grant(t, p.Name, acls[i])
			p.Expect("A B")
			process.Stop()
		})
	}
}
