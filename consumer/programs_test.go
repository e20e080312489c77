package consumer_test

import (
	"database/sql"
	"fmt"
	"math/rand/v2"
	"net"
	"net/textproto"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/internal/testkit/testservers"
)

// programs is the directory that the examples are built into.
var programs string

var buildPrograms = sync.OnceValue(func() error {
	output, err := exec.Command("go", "build", "-ldflags=-s -w", "-o", programs, "../examples/mailer", "../examples/ledger", "../examples/pool").CombinedOutput()
	if err != nil {
		return fmt.Errorf("%w: %s", err, output)
	}
	return nil
})

func (f *fixture) program(name string, environment []string, arguments ...string) *testservers.Process {
	f.Helper()
	expect.NoError(f, buildPrograms())
	command := exec.Command(filepath.Join(programs, name), arguments...)
	command.Env = environment
	return testservers.Start(f, command)
}

func (f *fixture) flags(more ...string) []string {
	return append(more, "-brokers", cluster.Brokers(), "-topic", f.topic, "-group", f.config.Group)
}

// mailServer speaks enough SMTP to note who gets a mail.
type mailServer struct {
	net.Listener
	refuseBob atomic.Bool
	delivered journal[string]
}

func startMailServer(t *testing.T) *mailServer {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	expect.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	server := &mailServer{Listener: listener}
	go func() {
		for connection, err := listener.Accept(); err == nil; connection, err = listener.Accept() {
			go server.serve(textproto.NewConn(connection))
		}
	}()
	return server
}

func (s *mailServer) serve(c *textproto.Conn) {
	defer c.Close()
	for reply, to := "220 ready", ""; c.PrintfLine("%s", reply) == nil; {
		line, err := c.ReadLine()
		reply = "250 done"
		switch {
		case err != nil:
			return
		case strings.HasPrefix(line, "RCPT TO:<"):
			if to, _, _ = strings.Cut(line[len("RCPT TO:<"):], "@"); to == "bob" && s.refuseBob.Load() {
				reply = "550 no such mailbox"
			}
		case line == "DATA" && c.PrintfLine("354 go on") == nil:
			if _, err := c.ReadDotBytes(); err == nil {
				s.delivered.add(to)
			}
		case line == "QUIT":
			reply = "221 bye"
		}
	}
}

func TestProgramMailerSendsOnlyTheFailedMailsAfterAReset(t *testing.T) {
	f := parallel(t, 1)
	f.create(f.topic+"-failed", 1, nil)
	for _, name := range []string{"ada", "bob", "cy", "ada"} {
		f.send(producer, f.message(0, "", fmt.Sprintf(`{"id": %q, "to": "%s@example.com", "text": "Hello"}`, name, name)))
	}
	mails := startMailServer(t)
	flags := f.flags("-smtp", mails.Addr().String(), "-redis", testservers.StartRedis(t).Address)
	runThrough := func() []string {
		mailer := f.program("mailer", nil, flags...)
		f.awaitCommitted(0, 4)
		expect.NoError(t, mailer.Stop(syscall.SIGTERM))
		return slices.Sorted(slices.Values(mails.delivered.all()))
	}
	mails.refuseBob.Store(true)
	expect.Equal(t, "mails with the bug", runThrough(), []string{"ada", "cy"})

	mails.refuseBob.Store(false)
	_, err := f.outsider().CommitOffsets(f.at(0, 0))
	expect.NoError(t, err)
	expect.Equal(t, "the offset after the reset", f.committed(0), 0)
	expect.Equal(t, "mails after the replay", runThrough(), []string{"ada", "bob", "cy"})
}

// bank sends transfers, and knows the balances that they must give.
type bank struct {
	*fixture
	db       *sql.DB
	random   *rand.Rand
	balances map[string]int64
	sent     int
}

func (b *bank) transfer() {
	messages := make([]*kafka.Message, 100)
	for i := range messages {
		from, to, cents := fmt.Sprint(b.random.IntN(9)), fmt.Sprint(b.random.IntN(9)), b.random.Int64N(1e6)
		b.balances[from] -= cents
		b.balances[to] += cents
		messages[i] = b.message(int32(i%4), "", fmt.Sprintf(`{"from": %q, "to": %q, "cents": %d}`, from, to, cents))
	}
	b.send(producer, messages...)
	b.sent += len(messages)
}

// applied is zero until the table exists.
func (b *bank) applied() (count int) {
	_ = b.db.QueryRow("SELECT sum(next) FROM positions").Scan(&count)
	return count
}

func (b *bank) transferUntilApplied(more int) {
	goal := b.applied() + more
	expect.Eventually(b, "the ledger to move on", func() bool {
		if b.sent < goal+500 {
			b.transfer()
		}
		return b.applied() >= goal
	})
}

// whileWriting holds the ledger up between its balances and its positions,
// and runs an action at that point.
func (b *bank) whileWriting(action func()) {
	tx, err := b.db.Begin()
	expect.NoError(b, err)
	_, err = tx.Exec("SELECT pg_advisory_xact_lock(1)")
	expect.NoError(b, err)
	b.transfer()
	expect.Eventually(b, "the ledger to be held up", func() (waiting bool) {
		expect.NoError(b, b.db.QueryRow("SELECT count(*) > 0 FROM pg_locks WHERE locktype = 'advisory' AND objid = 1 AND NOT granted").Scan(&waiting))
		return waiting
	})
	action()
	expect.NoError(b, tx.Rollback())
}

const holdPositions = `
CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN NEW; END';
CREATE TRIGGER hold BEFORE UPDATE ON positions FOR EACH ROW WHEN (NEW.next > OLD.next) EXECUTE FUNCTION hold()`

func TestProgramLedgerBalancesAfterKills(t *testing.T) {
	f := parallel(t, 4)
	db, url := testservers.StartPostgres(t)
	b := &bank{fixture: f, db: db, random: rand.New(rand.NewPCG(1, 2)), balances: map[string]int64{}}
	start := func() *testservers.Process { return f.program("ledger", nil, f.flags("-database", url)...) }
	first := start()
	b.transferUntilApplied(1000)
	_, err := db.Exec(holdPositions)
	expect.NoError(t, err)
	b.whileWriting(first.Kill)

	second, third := start(), start()
	b.transferUntilApplied(2000)
	b.transfer()
	second.Kill()
	b.transfer()
	expect.Eventually(t, "the ledger to catch up", func() bool { return b.applied() >= b.sent })
	expect.NoError(t, third.Stop(os.Interrupt))

	for account, want := range b.balances {
		var cents int64
		expect.NoError(t, db.QueryRow("SELECT cents FROM balances WHERE account = $1", account).Scan(&cents))
		expect.Equal(t, "account "+account, cents, want)
	}
	expect.Equal(t, "Kafka has an offset", f.committed(0) >= 0, false)
}

var handledLine = regexp.MustCompile(`(?m)^handled (\S+) `)

func TestProgramPoolScalesAndSurvivesAKill(t *testing.T) {
	f := parallel(t, 2)
	environment := []string{
		"BROKERS=" + cluster.Brokers(), "GROUP=" + f.config.Group, "TOPICS= " + f.topic + ",", "WORKERS=4", "WORK=20ms", "SESSION_TIMEOUT_MS=6000",
	}
	var copies []*testservers.Process
	handled := func() (distinct map[string]bool) {
		distinct = map[string]bool{}
		for _, process := range copies {
			for _, match := range handledLine.FindAllStringSubmatch(process.Output(), -1) {
				distinct[match[1]] = true
			}
		}
		return distinct
	}
	sent := 0
	for range 2 {
		process := f.program("pool", environment)
		copies = append(copies, process)
		expect.Eventually(t, "the new copy to work", func() bool {
			if sent-len(handled()) < 200 {
				f.fill(0, 100, 9)
				f.fill(1, 100, 9)
				sent += 200
			}
			return strings.Count(process.Output(), "handled") > 20
		})
	}
	copies[1].Kill()
	f.awaitCommitted(0, int64(sent/2))
	f.awaitCommitted(1, int64(sent/2))
	expect.NoError(t, copies[0].Stop(syscall.SIGTERM))
	expect.Equal(t, "distinct records", len(handled()), sent)
}
