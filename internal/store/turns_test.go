package store_test

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/internal/store/memdb"
)

// stall holds up its callers until it is ended, and counts them.
type stall struct {
	ended   chan struct{}
	callers atomic.Int64
}

func (s *stall) wait() {
	s.callers.Add(1)
	<-s.ended
}

func savesAtOnce() int64 { return int64(max(8, runtime.GOMAXPROCS(0))) }

func TestFewStoresSaveAtOnceAndNoneWaitsForASaveThatCanBePutOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		memory, disk := store.NewMemory(plenty, plenty), &stall{ended: make(chan struct{})}
		var saving sync.WaitGroup
		for range 3 * savesAtOnce() {
			s := open(t, watched{put: disk.wait, finish: func() {}}, memory.Share())
			saving.Go(func() { must(t, shortLife.save(s)) })
		}
		dir := &memdb.Dir{}
		other := open(t, dir, memory.Share())
		time.Sleep(time.Minute)
		if inside := disk.callers.Load(); inside != savesAtOnce() {
			t.Errorf("%d stores are saving", inside)
		}
		must(t, other.Apply(markAt(1, 0, mark.Forever)))
		close(disk.ended)
		saving.Wait()
		if must(t, other.Maintain()); position(open(t, dir.Clone(), roomy())) != 1 {
			t.Error("the save that was put off did not follow")
		}
	})
}

func TestStalledMergesAreFewAndHoldUpNeitherSavesNorClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		load, memory, disk := steady{2, mark.Forever}, store.NewMemory(plenty, plenty), &stall{ended: make(chan struct{})}
		defer close(disk.ended)
		var last *store.Store
		for range 2 * savesAtOnce() {
			var loads atomic.Int64
			last = open(t, watched{put: func() {}, finish: func() {
				if loads.Add(1) == 5 { // Four saves lead to a merge.
					disk.wait()
				}
			}}, memory.Share())
			for range 4 {
				must(t, load.save(last))
			}
			synctest.Wait()
		}
		if inside := disk.callers.Load(); inside != savesAtOnce()/4 {
			t.Errorf("%d stores are merging", inside)
		}
		last.Close()
	})
}
