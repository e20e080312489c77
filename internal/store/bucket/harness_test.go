package bucket

import (
	"context"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/offsets"
)

const pipeline = "orders"

// files is a checkpoint's content by name.
type files map[string]string

// rig is one test's target.
type rig struct {
	*testing.T
	*Target
}

func markAt(position int64) *mark.Mark {
	return &mark.Mark{
		Identity: mark.Identity{InputID: "in", OutputID: "out", Rule: "rule", Partitions: 1}, Lineage: mark.Lineage{Generation: 1},
		Position: offsets.Position{Input: position, Output: position}, Time: mark.Time{Windows: []mark.Window{{}}}, CommittedMs: position,
	}
}

func (r rig) checkpoint(writer string, position int64, content files) Checkpoint {
	dir := r.TempDir()
	for name, text := range content {
		expect.NoError(r.T, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
		// Files of one name differ in time, however coarse the file system's clock.
		expect.NoError(r.T, os.Chtimes(filepath.Join(dir, name), time.Time{}, time.Unix(position, 0)))
	}
	return Checkpoint{Dir: dir, Pipeline: pipeline, Rule: "key", Mark: markAt(position), Writer: writer}
}

func (r rig) write(checkpoint Checkpoint, keep int) Receipt {
	r.Helper()
	receipt, err := r.Write(r.Context(), checkpoint, keep)
	expect.NoError(r.T, err)
	return receipt
}

// expect checks the positions of the whole backups, and returns all.
func (r rig) expect(want ...int64) []Backup {
	r.Helper()
	backups, err := r.List(r.Context(), pipeline, 0)
	expect.NoError(r.T, err)
	var got []int64
	for _, b := range backups {
		if b.Err == nil {
			got = append(got, b.Mark.Input)
		}
	}
	if !slices.Equal(got, want) {
		r.Fatalf("the whole backups are at %v, want %v; all are %+v", got, want, backups)
	}
	return backups
}

func (r rig) expectContent(backup Backup, want files) {
	r.Helper()
	dir, got := r.TempDir(), files{}
	var done int64
	expect.NoError(r.T, r.Restore(r.Context(), backup, dir, func(bytes int64) { done = bytes }))
	entries, err := os.ReadDir(dir)
	expect.NoError(r.T, err)
	for _, entry := range entries {
		text, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		expect.NoError(r.T, err)
		got[entry.Name()] = string(text)
	}
	if !maps.Equal(got, want) || done != backup.Bytes {
		r.Fatalf("restored %.200q in %d bytes, want %.200q in %d", got, done, want, backup.Bytes)
	}
}

// keys returns those of the pipeline's objects that hold a text.
func (r rig) keys(part string) (keys []string) {
	r.Helper()
	objects, err := r.backend.list(r.Context(), pipeline)
	expect.NoError(r.T, err)
	for _, o := range objects {
		if strings.Contains(o.key, part) {
			keys = append(keys, o.key)
		}
	}
	return keys
}

func (r rig) expectObjects(want int) {
	r.Helper()
	if keys := r.keys(""); len(keys) != want {
		r.Fatalf("the target holds %d objects, want %d:\n%s", len(keys), want, strings.Join(keys, "\n"))
	}
}

func (r rig) overwrite(key, text string) {
	r.Helper()
	expect.NoError(r.T, putText(r.Context(), r.backend, key, text))
}

func (r rig) read(key string) string {
	r.Helper()
	var text strings.Builder
	expect.NoError(r.T, r.backend.get(r.Context(), key, &text, 0))
	return text.String()
}

// watched lets a test act before each change to a bucket, or fail it.
type watched struct {
	backend
	before func(verb, key string) error
}

func (r rig) watch(before func(verb, key string) error) rig {
	return rig{r.T, &Target{name: r.name, backend: watched{r.backend, before}}}
}

func (w watched) put(ctx context.Context, key string, body io.ReadSeeker, size int64) error {
	if err := w.before("put", key); err != nil {
		return err
	}
	return w.backend.put(ctx, key, body, size)
}

func (w watched) remove(ctx context.Context, key string) error {
	if err := w.before("remove", key); err != nil {
		return err
	}
	return w.backend.remove(ctx, key)
}

// aged shows every object that exists by now as older than it is.
type aged struct {
	backend
	old []string
}

func (a aged) list(ctx context.Context, folder string) ([]object, error) {
	objects, err := a.backend.list(ctx, folder)
	for i, o := range objects {
		if slices.Contains(a.old, o.key) {
			objects[i].modified = o.modified.Add(-abandonedAfter - time.Minute)
		}
	}
	return objects, err
}

func (r rig) later() rig {
	return rig{r.T, &Target{name: r.name, backend: aged{r.backend, r.keys("")}}}
}
