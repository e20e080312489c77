package rocks

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestTablesBeyondTheLimitAreReadWithoutStayingOpen(t *testing.T) {
	const limit, tables = 12, 30
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	LimitOpenTables(limit)
	defer shared().limited.Store(nil)
	dir := t.TempDir()
	db, err := Dir(dir).Open()
	must(err)
	defer db.Close()
	for key := range byte(tables) {
		loader := db.Load()
		must(loader.Add([]byte{key}, []byte{key}))
		must(loader.Finish())
		loader.Close()
	}
	for key := range byte(tables) {
		if value, _, err := db.Get(nil, []byte{key}); err != nil || len(value) != 1 || value[0] != key {
			t.Fatalf("table %d gives %v (%v)", key, value, err)
		}
	}
	descriptors, err := filepath.Glob("/proc/self/fd/*")
	must(err)
	open := 0
	for _, descriptor := range descriptors {
		if path, err := os.Readlink(descriptor); err == nil && strings.HasPrefix(path, dir) && strings.HasSuffix(path, ".sst") {
			open++
		}
	}
	if open == 0 || open > limit {
		t.Errorf("%d tables are open, with a limit of %d", open, limit)
	}
}
