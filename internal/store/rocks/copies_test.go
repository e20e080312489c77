package rocks

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

// holding returns a closed database whose one key has a value.
func holding(t *testing.T, value string) Dir {
	t.Helper()
	dir := Dir(filepath.Join(t.TempDir(), "0"))
	db, err := dir.Open()
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	if err := db.Put([]byte("key"), []byte(value)); err != nil {
		t.Fatal(err)
	}
	return dir
}

func expectHolds(t *testing.T, dir Dir, want string) {
	t.Helper()
	if !dir.Exists() {
		t.Fatalf("%s holds no database", dir)
	}
	db, err := dir.Open()
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	if got, _, err := db.Get(nil, []byte("key")); string(got) != want || err != nil {
		t.Errorf("%s holds %q (%v), want %q", dir, got, err, want)
	}
}

func TestCloneOutlivesItsOriginal(t *testing.T) {
	original, clone := holding(t, "old"), Dir(t.TempDir())
	if err := errors.Join(original.CloneTo(clone), original.ReplaceWith(holding(t, "new"))); err != nil {
		t.Fatal(err)
	}
	expectHolds(t, clone, "old")
	expectHolds(t, original, "new")
}

func TestReplacementSurvivesACrash(t *testing.T) {
	for name, reached := range map[string]func(Dir) error{
		"before the erasure": func(Dir) error { return nil },
		"during it":          func(d Dir) error { return os.Remove(filepath.Join(string(d), "CURRENT")) },
		"after it":           Dir.Erase,
	} {
		t.Run(name, func(t *testing.T) {
			dir := holding(t, "old")
			if err := errors.Join(os.Rename(string(holding(t, "new")), string(dir.successor())), reached(dir)); err != nil {
				t.Fatal(err)
			}
			expectHolds(t, dir, "new")
		})
	}
}
