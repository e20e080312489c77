package stage

import (
	"maps"
	"sync"
	"sync/atomic"

	"example.com/kafka-dedup/internal/store"
)

const (
	sampleIDs, smallSampleIDs = 8192, 256
	// sparsestMask keeps one id in 1,024.
	sparsestMask = 1<<10 - 1
)

// Place is where a record lies in the input.
type Place struct {
	Partition int32
	Offset    int64
}

// IDSample looks for ids that arrive on more than one partition, in a bounded
// sample that a worker's tasks share. The digest decides what is sampled,
// so every record of an id is, or none. It begins with all ids and halves its
// share whenever it is full; at the sparsest it starts afresh instead.
type IDSample struct {
	// Small makes it keep few ids, for a pipeline that has a sample for each of many inputs.
	Small bool
	// An id is in the sample if its digest has none of mask's bits.
	mask atomic.Uint64

	mutex   sync.Mutex
	places  map[store.Digest]Place
	found   int64
	example [2]Place
}

// Found returns how many records have repeated a sampled id of another
// partition, and the places of the latest such pair.
func (s *IDSample) Found() (count int64, example [2]Place) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.found, s.example
}

// Saw tells the pipeline's IDSample, if it has one, of an id in the input.
func (e *Effects) Saw(digest store.Digest, offset int64) {
	if s := e.spec.IDSample; s != nil && digest.Lo&s.mask.Load() == 0 {
		s.add(digest, Place{e.header.Partition, offset})
	}
}

func (s *IDSample) add(digest store.Digest, place Place) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if first, known := s.places[digest]; known {
		if first.Partition != place.Partition {
			s.found, s.example = s.found+1, [2]Place{first, place}
		}
		return
	}
	if s.places == nil {
		s.places = map[store.Digest]Place{}
	}
	if s.places[digest] = place; len(s.places) >= sampleIDs || s.Small && len(s.places) >= smallSampleIDs {
		s.thin()
	}
}

func (s *IDSample) thin() {
	if s.mask.Load() == sparsestMask {
		clear(s.places)
		return
	}
	mask := s.mask.Load()<<1 | 1
	s.mask.Store(mask)
	maps.DeleteFunc(s.places, func(digest store.Digest, _ Place) bool { return digest.Lo&mask != 0 })
}
