package rocks

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"example.com/kafka-dedup/internal/store"
)

// filesOf returns the process's open files in a directory.
func filesOf(dir Dir) (paths []string) {
	descriptors, _ := filepath.Glob("/proc/self/fd/*")
	for _, descriptor := range descriptors {
		if path, err := os.Readlink(descriptor); err == nil && strings.HasPrefix(path, string(dir)) {
			paths = append(paths, path)
		}
	}
	return paths
}

func TestASuspendedDatabaseHasNoOpenFiles(t *testing.T) {
	d := filled(t, "a")
	if len(filesOf(d.dir)) == 0 {
		t.Error("an open database shows no files")
	}
	if crowdOut(t); len(filesOf(d.dir)) > 0 {
		t.Errorf("suspended: %v", filesOf(d.dir))
	}
}

// withSpareFiles calls do while the process can open only so many more files.
func withSpareFiles(t *testing.T, spare int, do func()) {
	var limit syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 128, Max: limit.Max}))
	defer func() { must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)) }()
	var taken []*os.File
	for file, err := os.Open(os.DevNull); err == nil; file, err = os.Open(os.DevNull) {
		taken = append(taken, file)
	}
	for _, file := range taken[:spare] {
		must(t, file.Close())
	}
	do()
	for _, file := range taken[spare:] {
		must(t, file.Close())
	}
}

func TestAReopeningThatLacksFilesIsNotDamageAndCanBeRepeated(t *testing.T) {
	d := filled(t, "a")
	failures := 0
	for spare := range 20 {
		crowdOut(t)
		var err error
		if withSpareFiles(t, spare, func() { _, _, err = d.Get(nil, []byte("r9")) }); errors.Is(err, store.ErrDamaged) {
			t.Fatalf("with %d files to spare: %v", spare, err)
		} else if err != nil {
			failures++
		}
		expect(t, d, "r9", false)
		expect(t, d, "manifest", true)
	}
	if failures == 0 || failures == 20 {
		t.Errorf("%d reopenings failed", failures)
	}
}

func TestAReopeningThatFailsAfterItsNewManifestCanBeRepeated(t *testing.T) {
	d := filled(t, "a")
	crowdOut(t)
	var limit syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit))
	// This has room for the manifest, and none for the options, which are written last.
	must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 2 << 10, Max: limit.Max}))
	_, _, err := d.Get(nil, manifest)
	must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit))
	if err == nil || errors.Is(err, store.ErrDamaged) {
		t.Errorf("the reopening gave %v", err)
	}
	expect(t, d, "manifest", true)
}
