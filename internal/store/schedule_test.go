package store_test

import (
	"testing"
	"testing/synctest"
	"time"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/internal/store/memdb"
)

// watched calls a hook before each Put and each Finish.
type watched struct {
	store.DB
	put, finish func()
}

func (w watched) Put(key, value []byte) error {
	w.put()
	return w.DB.Put(key, value)
}

func (w watched) Load() store.Loader { return watchedLoader{w.DB.Load(), w.finish} }

func (w watched) Open() (db store.DB, err error) {
	w.DB, err = new(memdb.Dir).Open()
	return w, err
}

type watchedLoader struct {
	store.Loader
	finish func()
}

func (l watchedLoader) Finish() error {
	l.finish()
	return l.Loader.Finish()
}

// saveTimes has stores apply a mark each second, and returns the seconds at which each saved.
func saveTimes(t *testing.T, stores, seconds int, recordsPerSecond int64) [][]int {
	times := make([][]int, stores)
	synctest.Test(t, func(t *testing.T) {
		memory, all, second := store.NewMemory(plenty, plenty), make([]*store.Store, stores), 0
		for i := range all {
			all[i] = open(t, watched{put: func() { times[i] = append(times[i], second) }}, memory.Share())
		}
		for second = 1; second <= seconds; second++ {
			time.Sleep(time.Second)
			for _, s := range all {
				must(t, s.Apply(markAt(int64(second)*recordsPerSecond, 0, mark.Forever)))
			}
		}
	})
	return times
}

func TestStoresThatOpenTogetherSaveApart(t *testing.T) {
	perSecond := map[int]int{}
	for i, times := range saveTimes(t, 512, 340, 3) {
		if len(times) < 2 || times[0] > 30 || times[1]-times[0] < 150 || times[1]-times[0] > 300 {
			t.Fatalf("quiet store %d saved at %v", i, times)
		}
		for _, second := range times {
			perSecond[second]++
		}
	}
	for second, saves := range perSecond {
		if saves > 40 {
			t.Errorf("%d stores saved in second %d", saves, second)
		}
	}
}

func TestAStoreWithMuchToReplaySavesEveryThirtySeconds(t *testing.T) {
	for i, times := range saveTimes(t, 8, 120, 100) {
		if len(times) < 4 || len(times) > 8 {
			t.Errorf("store %d saved at %v", i, times)
		}
	}
}

func TestAQuietStoreFollowsItsShareBetweenSaves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		memory := store.NewMemory(plenty, 4000)
		s := open(t, &memdb.Dir{}, memory.Share())
		must(t, steady{2500, mark.Forever}.save(s))
		memory.Share()
		time.Sleep(30 * time.Second)
		if must(t, s.Maintain()); !s.Shape().Folded {
			t.Error("the store kept its filter whole")
		}
	})
}
