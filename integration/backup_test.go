package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"example.com/kafka-dedup/integration/internal/harness"
	"example.com/kafka-dedup/internal/testkit/testservers"
	"example.com/kafka-dedup/offsets"
)

const restoring = "partition=0 from=backup size="

// backedUp returns a pinned pipeline of one partition, and its backups' directory.
func backedUp(t *testing.T) (*harness.Pipeline, string) {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "backups")
	return harness.New(t, 1).Pinned().With("--backup-to", "file://"+dir), dir
}

type backupEntry struct {
	Name             string
	Mark             offsets.Position
	Bytes, SentBytes int64
	Kept             bool
}

func backUpNow(t *testing.T, p *harness.Pipeline) backupEntry {
	t.Helper()
	return resultOf[struct{ Partitions []backupEntry }](t, p, "backup").Partitions[0]
}

// expectBackups checks the input offsets of the backups, and returns those.
func expectBackups(t *testing.T, p *harness.Pipeline, want ...int64) []backupEntry {
	t.Helper()
	backups := resultOf[struct{ Backups []backupEntry }](t, p, "backup list").Backups
	if !slices.EqualFunc(backups, want, func(b backupEntry, input int64) bool { return b.Mark.Input == input }) {
		t.Fatalf("the backups are %+v, want them at input offsets %v", backups, want)
	}
	return backups
}

// forgetTopics leaves only a store or a backup to remember the ids so far. It
// keeps the last record of the output, which shows where to resume.
func forgetTopics(p *harness.Pipeline) {
	output := p.Read(p.Output)
	p.DeleteRecords(p.Output, 0, output[len(output)-1].Offset)
	p.DeleteRecords(p.Input, 0, p.Ends(p.Input)[0])
}

func TestStaleBackupIsCaughtUp(t *testing.T) {
	t.Parallel()
	for name, create := range map[string]func(*testing.T) *harness.Pipeline{
		"directory": func(t *testing.T) *harness.Pipeline {
			p, _ := backedUp(t)
			return p
		},
		"s3": func(t *testing.T) *harness.Pipeline {
			p := harness.New(t, 1).Pinned().With("--backup-to", "s3://"+testservers.S3Bucket+"/stale")
			p.Env = testservers.StartS3(t).Env()
			return p
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := create(t)
			worker := p.Start()
			sendAndWait(p, "A")
			backUpNow(t, p)
			sendAndWait(p, "B")
			worker.Kill()
			expectBackups(t, p, 1)
			p.LoseDisk()
			forgetTopics(p)
			p.Send("A B C")
			p.RunToEnd().WaitLog(restoring)
			expectKeys(t, p, "B C")
		})
	}
}

func TestZombieDamagesNoBackup(t *testing.T) {
	t.Parallel()
	p, _ := backedUp(t)
	p = p.With("--backup-keep", "1")
	zombie := p.Start("--backup-every", "200ms")
	sendAndWait(p, "A")
	zombie.WaitLog("backed up", "position=1").Signal(syscall.SIGSTOP)
	p.Send("B -")
	p.Elsewhere().RunToEnd()
	zombie.Signal(syscall.SIGCONT).WaitExit(3)
	if late := backUpNow(t, p); late.Kept {
		t.Errorf("the zombie's backup was kept: %+v", late)
	}
	expectBackups(t, p, 3)
	p.Expect("A B -")

	forgetTopics(p)
	p.Send("B A C")
	p.Elsewhere().RunToEnd().WaitLog(restoring)
	expectKeys(t, p, "- C")
}

// ownFile returns a table file that only the first of two backups names.
func ownFile(t *testing.T, dir string, backups []backupEntry) string {
	t.Helper()
	older, err := os.ReadFile(filepath.Join(dir, backups[1].Name))
	harness.Must(t, err)
	paths, err := filepath.Glob(filepath.Join(dir, filepath.Dir(backups[0].Name), "*.sst"))
	harness.Must(t, err)
	at := slices.IndexFunc(paths, func(path string) bool { return !strings.Contains(string(older), filepath.Base(path)[:32]) })
	if at < 0 {
		t.Fatalf("the older backup names all of %v", paths)
	}
	return paths[at]
}

func TestDamagedBackupGivesWayToTheOlder(t *testing.T) {
	t.Parallel()
	p, dir := backedUp(t)
	worker := p.Start("--backup-keep", "2")
	for i := range 20 {
		sendAndWait(p, fmt.Sprint("id", i))
		backUpNow(t, p)
	}
	worker.Stop()
	path := ownFile(t, dir, expectBackups(t, p, 20, 19))
	content, err := os.ReadFile(path)
	harness.Must(t, err)
	content[0]++
	harness.Must(t, os.WriteFile(path, content, 0o600))

	p.LoseDisk()
	forgetTopics(p)
	p.Send("id0 id18 id19 new")
	p.RunToEnd().WaitLog("a backup is damaged", "checksum").WaitLines(2, restoring)
	expectKeys(t, p, "id19 new")
}

func TestBackupOfAStoppedWorkerIsIncremental(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 1)
	p.Produce(p.Traffic(1).Next(20_000)...)
	p.RunToEnd()
	p.Command("backup").WaitExit(2).WaitLog("--backup-to")
	p = p.With("--backup-to", t.TempDir())
	first := backUpNow(t, p)
	p.Send("A")
	p.RunToEnd().WaitLog("backed up")
	if again := backUpNow(t, p); first.SentBytes != first.Bytes || again.SentBytes > first.Bytes/4 {
		t.Errorf("the first backup is %+v and a later one %+v", first, again)
	}
	p.Elsewhere().Command("backup").WaitExit(1).WaitLog("holds no store")
}

func TestRepartitionedPipelineIsBackedUp(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 1).With("--repartition", "--backup-to", t.TempDir())
	p.Send("A B")
	p.RunToEnd().WaitLog("backed up")
	p.LoseDisk()
	expectRebuild(t, p, "planned backup", "--dry-run")
	p.Send("A C")
	p.RunToEnd().WaitLog(restoring)
	expectKeys(t, p, "A B C")
}

func TestABackupIsTheLastTraceOfAPartition(t *testing.T) {
	t.Parallel()
	p, _ := backedUp(t)
	worker := p.Start()
	sendAndWait(p, "A")
	backUpNow(t, p)
	sendAndWait(p, "-")
	worker.Stop()
	p.Expect("A -")
	p.LoseDisk()
	p.DeleteGroup()
	p.DeleteRecords(p.Output, 0, p.Ends(p.Output)[0])
	p.Start().WaitExit(3).WaitLog(string(offsets.OutputDeleted))

	p.Command("resolve", "--yes").WaitExit(0)
	p.Send("A B")
	p.RunToEnd()
	expectKeys(t, p, "- B")
}
