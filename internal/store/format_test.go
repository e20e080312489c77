package store_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/internal/store/memdb"
	"example.com/kafka-dedup/offsets"
)

func filled(t *testing.T, ids int64) *memdb.Dir {
	dir := &memdb.Dir{}
	s := open(t, dir, roomy())
	must(t, steady{ids, mark.Forever}.save(s))
	s.Close()
	return dir
}

const (
	firstPage   = "r\x00\x00\x00\x00\x00\x00\x00\x00" + "\x00\x00\x00\x00" + "\x00"
	firstFilter = "r\x00\x00\x00\x00\x00\x00\x00\x00" + "\x00\x00\x00\x00" + "\x01"
)

// If this fails, stores on users' disks no longer read: raise formatVersion.
func TestStoredFormatIsPinned(t *testing.T) {
	small := filled(t, 2).Contents()
	mark := markAt(2, 1, mark.Forever)
	manifest := fmt.Sprintf(`{"version":1,"mark":%q,"nextRun":1,"runs":[`+
		`{"id":0,"level":0,"count":2,"pages":1,"offsets":{"min":0,"max":1},"clocks":{"min":0,"max":1}}]}`, mark.String())
	if got := string(small["manifest"]); got != manifest {
		t.Errorf("the manifest is %s", got)
	}
	// The SHA-256 of "0" and of "1", low half first and little-endian, each with its offset and clock.
	const page = "796c696d6c7852d9" + "386fc8ff66ebec5f" + "0000" + "573f5aff4e806b9d" + "e1fc34ff73b2866b" + "0101"
	if got := fmt.Sprintf("%x", small[firstPage]); got != page {
		t.Errorf("the page is %s", got)
	}

	// This run has several filter chunks, and pages that leave out a digest's first byte.
	large, hash := filled(t, 40_000).Contents(), sha256.New()
	delete(large, "manifest")
	for _, key := range slices.Sorted(maps.Keys(large)) {
		fmt.Fprintf(hash, "%x %x\n", key, large[key])
	}
	if got := fmt.Sprintf("%x", hash.Sum(nil)[:16]); got != "4781702e0cf76d0910fd0498c0a0e5c8" {
		t.Errorf("a large run's hash is %s", got)
	}
}

func TestBadValuesAreDamageAndLaterFormatsAStop(t *testing.T) {
	good := filled(t, 2)
	edit := func(old, replacement string) string {
		return strings.Replace(string(good.Contents()["manifest"]), old, replacement, 1)
	}
	for name, test := range map[string]struct {
		key, value string
		stop       bool
	}{
		"not JSON":     {key: "manifest", value: "{"},
		"no fields":    {key: "manifest", value: "{}"},
		"null run":     {key: "manifest", value: edit(`"runs":[`, `"runs":[null,`)},
		"no pages":     {key: "manifest", value: edit(`"pages":1`, `"pages":0`)},
		"missing page": {key: "manifest", value: edit(`"pages":1`, `"pages":2`)},
		"reused run":   {key: "manifest", value: edit(`"nextRun":1`, `"nextRun":0`)},
		"short page":   {key: firstPage, value: "x"},
		"no values":    {key: "manifest", value: edit(`"pages":1`, `"values":true,"pages":1`)},
		"short filter": {key: firstFilter, value: "x"},
		"later store":  {key: "manifest", value: `{"version":3,"runs":"other"}`, stop: true},
		"later mark":   {key: "manifest", value: edit("dedup/1", "dedup/999"), stop: true},
	} {
		dir := good.Clone()
		db, err := dir.Open()
		must(t, err)
		must(t, db.Put([]byte(test.key), []byte(test.value)))
		s, err := store.Open(db, roomy())
		if err == nil {
			err = steady{2, mark.Forever}.verify(s, 2)
			s.Close()
		}
		if _, stop := errors.AsType[*offsets.Stop](err); stop != test.stop || errors.Is(err, store.ErrDamaged) == test.stop {
			t.Errorf("%s: %v", name, err)
		}
		if err := dir.Erase(); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}
