package integration

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"example.com/kafka-dedup/integration/internal/harness"
	"example.com/kafka-dedup/internal/testkit/testbroker"
)

const (
	backupFailed = "a backup failed"
	// smallFileBytes is room for a log, but not for a table file of 20,000 ids.
	smallFileBytes = 128 << 10
)

// lostAfterABackup returns a pipeline that has passed "A B", backed its store up
// and lost it, and its backups' directory.
func lostAfterABackup(t *testing.T) (*harness.Pipeline, string) {
	t.Helper()
	p, dir := backedUp(t)
	p.Send("A B")
	p.RunToEnd()
	p.LoseDisk()
	return p, dir
}

func TestFailingTargetStopsNothing(t *testing.T) {
	t.Parallel()
	p, dir := backedUp(t)
	harness.Must(t, os.WriteFile(dir, nil, 0o600))
	worker := p.Start("--backup-every", "200ms").WaitLines(2, backupFailed, "not a directory")
	sendAndWait(p, "A A B")
	p.Command("backup").WaitExit(1).WaitLog("not a directory")
	harness.Must(t, os.Remove(dir))
	worker.WaitLog("backed up", "position=3").Stop()
	p.Expect("A B")
}

func TestUnreachableTargetIsNotEmpty(t *testing.T) {
	t.Parallel()
	p, dir := lostAfterABackup(t)
	forgetTopics(p)
	harness.Must(t, os.Rename(dir, dir+"-unmounted"))
	p.Command("backup list").WaitExit(1).WaitLog("does not exist")
	p.Start("--id", "value").WaitExit(3).WaitLog("rule-changed")
	p.Send("A C")
	worker := p.Start("--exit-at-end").WaitLines(2, "recovery needs the backups")
	harness.Must(t, os.Rename(dir+"-unmounted", dir))
	worker.WaitExit(0)
	expectKeys(t, p, "B C")
}

func TestWholeTopicsDoWithoutTheTarget(t *testing.T) {
	t.Parallel()
	const secret = "top/secret"
	p := withHistory(t).With("--backup-to", fmt.Sprintf("s3://key:%s@bucket/p?region=us-east-1&endpoint=http://%s", secret, testbroker.FreeAddress()))
	p.Env = []string{"AWS_EC2_METADATA_DISABLED=true"}
	p.LoseDisk()
	p.Send("A C")
	worker := p.RunToEnd().WaitLog("rebuilding from the topics instead").WaitLog(backupFailed, "s3://bucket/p")
	if strings.Contains(worker.Log(), secret) {
		t.Error("the log shows the secret")
	}
	p.Expect("A - B C")
}

func TestUnreadableBackupGivesWayToTheTopics(t *testing.T) {
	t.Parallel()
	p, dir := lostAfterABackup(t)
	// The node of a socket lists as an empty file, but cannot be opened.
	path := emptyFileOf(t, dir)
	harness.Must(t, os.Remove(path), syscall.Mknod(path, syscall.S_IFSOCK|0o600, 0))
	p.Send("A C")
	p.RunToEnd().WaitLog(restoring).WaitLog("rebuilding from the topics instead")
	p.Expect("A B C")
}

// emptyFileOf returns the one file of a backup that has no bytes, RocksDB's log.
func emptyFileOf(t *testing.T, dir string) string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(dir, "*", "0", "*", "*.log"))
	if err != nil || len(paths) != 1 {
		t.Fatalf("the backup's logs are %v (%v)", paths, err)
	}
	return paths[0]
}

func TestKillDuringDownloadLeavesNothing(t *testing.T) {
	t.Parallel()
	p, dir := lostAfterABackup(t)
	forgetTopics(p)
	// Reading a pipe that nobody writes to holds the download up.
	path := emptyFileOf(t, dir)
	harness.Must(t, os.Remove(path), syscall.Mkfifo(path, 0o600))
	worker, scratch := p.Start(), filepath.Join(p.StateDir, p.Name, "scratch", "*", "*.sst")
	awaitFile(t, scratch)
	worker.Kill()
	harness.Must(t, os.Remove(path), os.WriteFile(path, nil, 0o600))

	p.Send("A C")
	p.RunToEnd().WaitLog(restoring)
	expectKeys(t, p, "B C")
	expectNoFile(t, scratch)
}

func TestKillDuringUploadLeavesNothing(t *testing.T) {
	t.Parallel()
	p, dir := backedUp(t)
	p.Produce(p.Traffic(2).Next(20_000)...)
	worker := p.Start()
	p.WaitCaughtUp()
	first := backUpNow(t, p)
	// An upload reads its series' manifests once it has begun, and a pipe holds it there.
	series := filepath.Join(dir, filepath.Dir(first.Name))
	pipe := filepath.Join(series, "manifest-pipe.json")
	harness.Must(t, syscall.Mkfifo(pipe, 0o600), os.WriteFile(filepath.Join(series, "half.part"), []byte("half"), 0o600))
	sendAndWait(p, "A")
	command := p.Command("backup")
	awaitFile(t, filepath.Join(series, "writing"))
	sendAndWait(p, "B")
	worker.Kill()
	command.WaitExit(1)
	harness.Must(t, os.Remove(pipe))
	expectBackups(t, p, 20_000)

	p.RunToEnd()
	expectBackups(t, p, 20_002, 20_000)
	for _, pattern := range []string{series + "/writing", series + "/*.part", filepath.Join(p.StateDir, p.Name, "scratch", "*")} {
		expectNoFile(t, pattern)
	}
	p.Check()
}

func awaitFile(t *testing.T, pattern string) {
	t.Helper()
	harness.Eventually(t, func() error {
		if paths, err := filepath.Glob(pattern); len(paths) == 0 {
			return errors.Join(fmt.Errorf("nothing matches %s", pattern), err)
		}
		return nil
	})
}

func expectNoFile(t *testing.T, pattern string) {
	t.Helper()
	if paths, err := filepath.Glob(pattern); len(paths) > 0 || err != nil {
		t.Errorf("%v are left (%v)", paths, err)
	}
}

func TestFullDiskUnderTheStore(t *testing.T) {
	t.Parallel()
	p, _ := backedUp(t)
	worker, traffic := p.Start("--backup-every", "500ms").WaitLog(harness.Running), p.Traffic(3)
	worker.Signal(syscall.SIGSTOP)
	free := worker.FillDisk(smallFileBytes / 4)
	p.Produce(traffic.Next(20_000)...)
	worker.Signal(syscall.SIGCONT).WaitLines(2, "recovering after an error", "the store's disk", "File too large")
	free()
	p.Produce(traffic.Next(2_000)...)
	p.WaitCaughtUp()
	worker.WaitLog("backed up", "position=22000").Stop()
	if lines := worker.Lines("damaged"); len(lines) > 0 {
		t.Errorf("a full disk was taken for damage: %s", lines)
	}
	p.Check()
}

func TestFullDiskUnderTheTarget(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 1).Pinned()
	p.Produce(p.Traffic(4).Next(20_000)...)
	p.RunToEnd()
	// The store's large file is written by now, so only its copy meets the limit.
	dir := t.TempDir()
	p = p.With("--backup-to", dir)
	worker := p.Start().WaitLog(harness.Running)
	free := worker.FillDisk(smallFileBytes)
	p.Command("backup").WaitExit(1).WaitLog("backup target file://"+dir, "file too large")
	sendAndWait(p, "A A")
	expectBackups(t, p)
	expectNoFile(t, filepath.Join(dir, "*", "0", "*", "*.part"))
	free()
	backUpNow(t, p)
	expectBackups(t, p, 20_002)
	if lines := worker.Stop().WaitLog(backupFailed).Lines("recovering after"); len(lines) > 0 {
		t.Errorf("the target disturbed the worker: %s", lines)
	}
	p.Check()
}
