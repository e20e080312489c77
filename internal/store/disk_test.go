package store_test

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/internal/store/rocks"
)

// files returns the contents of the files in a directory that match a pattern.
func files(t *testing.T, dir, pattern string) map[string][]byte {
	paths, err := filepath.Glob(filepath.Join(dir, pattern))
	must(t, err)
	contents := map[string][]byte{}
	for _, path := range paths {
		if filepath.Base(path) != "loading" {
			contents[filepath.Base(path)], err = os.ReadFile(path)
			must(t, err)
		}
	}
	return contents
}

// damages returns a file cut short, zeroed and with single bytes flipped, and nil for a missing one.
func damages(content []byte) [][]byte {
	size := len(content)
	all := [][]byte{nil}
	if size == 0 {
		return all
	}
	all = append(all, content[:0], content[:size*9/10], content[:size-1], make([]byte, size))
	for _, at := range []int{0, size / 5, size * 3 / 4, size * 9 / 10, max(0, size-30), size - 1} {
		flipped := slices.Clone(content)
		flipped[at] ^= 0x10
		all = append(all, flipped)
	}
	return all
}

func TestDamagedFilesNeverGiveAWrongAnswer(t *testing.T) {
	const end = 900
	load := steady{150, 10_000}
	if dir := os.Getenv(childDir); dir != "" {
		outcome, err := examine(rocks.Dir(dir), load, end)
		must(t, err)
		fmt.Println(outcome)
		return
	}
	source := t.TempDir()
	s := open(t, rocks.Dir(source), roomy())
	must(t, load.fill(s, end))
	s.Close()
	whole, outcomes := files(t, source, "*"), map[string]int{}
	for name, content := range whole {
		for kind, damaged := range damages(content) {
			dir, contents := t.TempDir(), maps.Clone(whole)
			contents[name] = damaged
			for name, content := range contents {
				if content != nil {
					must(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
				}
			}
			// Only a new process reads the disk: RocksDB's cache knows the copies for the same files.
			output, err := child(t, dir).CombinedOutput()
			if err != nil {
				t.Errorf("%s, damage %d: %v: %s", name, kind, err, output)
			}
			outcome, _, _ := strings.Cut(string(output), "\n")
			outcomes[outcome]++
		}
	}
	t.Log(outcomes)
	if outcomes["damaged at once"] == 0 || outcomes["damaged later"] == 0 || outcomes["empty"] == 0 {
		t.Errorf("an outcome was not reached: %v", outcomes)
	}
}

// examine fails unless the store is right for its mark or says that it is damaged.
func examine(dir rocks.Dir, load steady, end int64) (outcome string, err error) {
	outcome = "damaged at once"
	s, err := tryOpen(dir, roomy())
	if err == nil {
		err = load.verify(s, end)
		s.Close()
		switch {
		case err != nil:
			outcome = "damaged later"
		case s.Mark() == nil:
			outcome = "empty"
		case position(s) < end:
			outcome = "earlier"
		default:
			outcome = "whole"
		}
	}
	if errors.Is(err, store.ErrDamaged) {
		err = dir.Erase()
	}
	return outcome, err
}

// runFiles counts the table files that are too large to hold only a manifest.
func runFiles(t *testing.T, dir string) (count, bytes int) {
	for _, content := range files(t, dir, "*.sst") {
		if len(content) > 8000 {
			count, bytes = count+1, bytes+len(content)
		}
	}
	return count, bytes
}

func TestDiskUseLevelsOffAsIDsExpire(t *testing.T) {
	load, dir := steady{500, 10_000}, t.TempDir()
	s := open(t, rocks.Dir(dir), roomy())
	for window := int64(1); window <= 10; window++ {
		must(t, load.fill(s, window*load.windowMs))
		s.Close() // Ends RocksDB's background work, so that the files stand still.
		// An id takes about 22 bytes here, and a run outlives its first id by a quarter of the window.
		if count, bytes := runFiles(t, dir); count != s.Shape().Runs || bytes > 32*int(load.windowMs) {
			t.Fatalf("after %d windows: %d bytes in %d files, for %d runs", window, bytes, count, s.Shape().Runs)
		}
		s = open(t, rocks.Dir(dir), roomy())
	}
	must(t, load.verify(s, 11*load.windowMs))
	must(t, s.Apply(markAt(position(s), 100*load.windowMs, load.windowMs)))
	must(t, s.Save())
	s.Close()
	if count, _ := runFiles(t, dir); count > 0 {
		t.Errorf("%d files are left after every id has expired", count)
	}
}
