package monitor

import (
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"example.com/kafka-dedup/internal/testkit/expect"
)

func TestSizesAreKeptButNewStoresAreMeasuredAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s sizes
		old, added := t.TempDir(), t.TempDir()
		grow := func(dir string, bytes int) {
			expect.NoError(t, os.WriteFile(filepath.Join(dir, "1.sst"), make([]byte, bytes), 0o600))
		}
		snapshot := Snapshot{Partitions: []Partition{{StoreDir: old}}}
		grow(old, 1)
		expect.Equal(t, "at first", s.of([]Snapshot{snapshot}), map[string]int64{old: 1})
		grow(old, 2)
		grow(added, 3)
		snapshot.Standbys = []Standby{{StoreDir: added}}
		expect.Equal(t, "with a new store", s.of([]Snapshot{snapshot}), map[string]int64{old: 1, added: 3})
		time.Sleep(sizeMinAge + time.Second)
		expect.Equal(t, "later", s.of([]Snapshot{snapshot}), map[string]int64{old: 2, added: 3})
	})
}
