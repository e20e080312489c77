package consumer

import (
	"container/heap"
	"slices"
)

// job is a record that the pool has yet to finish.
type job struct {
	partition *partition
	entry     *entry
	// arrival numbers the jobs in the order read.
	arrival int64
	lane    lane
	ordered bool
}

// lane names the records that run one after another. It outlasts an ownership,
// so a partition that comes back waits for calls left over from before.
type lane struct {
	TopicPartition
	key string
}

// activity describes the jobs that the pool has started for one partition.
type activity struct {
	running int
	// newest is the latest arrival that has been started.
	newest int64
}

// scheduler decides which record runs next: the oldest that waits for no other.
type scheduler struct {
	Pool
	start func(j *job, finish func(handled bool))

	arrivals int64
	running  int
	ready    oldestFirst
	// lanes has a key for each lane with a job ready or running, and holds
	// the jobs behind that one.
	lanes      map[lane][]*job
	activities map[*partition]activity
}

func newScheduler(pool Pool, start func(*job, func(bool))) *scheduler {
	return &scheduler{Pool: pool, start: start, lanes: map[lane][]*job{}, activities: map[*partition]activity{}}
}

func (s *scheduler) add(p *partition, e *entry) {
	s.arrivals++
	j := &job{partition: p, entry: e, arrival: s.arrivals, lane: lane{TopicPartition: p.TopicPartition}, ordered: s.Order == ByPartition}
	if s.Order == ByKey && e.Key != nil {
		j.lane.key, j.ordered = string(e.Key), true
	}
	if j.ordered {
		if behind, busy := s.lanes[j.lane]; busy {
			s.lanes[j.lane] = append(behind, j)
			return
		}
		s.lanes[j.lane] = nil
	}
	heap.Push(&s.ready, j)
}

func (s *scheduler) dispatch() {
	for s.running < s.Workers && len(s.ready) > 0 {
		j := heap.Pop(&s.ready).(*job)
		if !s.mayStart(j) {
			s.leaveLane(j) // The jobs behind it are dropped too, except those of a later ownership.
			continue
		}
		begun := s.activities[j.partition]
		s.activities[j.partition] = activity{begun.running + 1, max(begun.newest, j.arrival)}
		s.running++
		s.start(j, func(handled bool) { s.finish(j, handled) })
	}
}

// mayStart never turns from false to true.
func (s *scheduler) mayStart(j *job) bool {
	p := j.partition
	return p.active.Err() == nil && (!p.draining() || j.arrival < s.activities[p].newest)
}

func (s *scheduler) finish(j *job, handled bool) {
	s.running--
	if p := j.partition; !p.released() {
		begun := s.activities[p]
		s.activities[p] = activity{begun.running - 1, begun.newest}
		if handled {
			p.confirm(j.entry)
		} else {
			p.deactivate() // Otherwise the next job of its lane would overtake it.
		}
	}
	s.leaveLane(j)
	s.dispatch()
}

func (s *scheduler) leaveLane(j *job) {
	if !j.ordered {
		return
	}
	behind := s.lanes[j.lane]
	if len(behind) == 0 {
		delete(s.lanes, j.lane)
		return
	}
	heap.Push(&s.ready, behind[0])
	behind[0], s.lanes[j.lane] = nil, behind[1:]
}

func (s *scheduler) drained(p *partition) bool {
	return s.activities[p].running <= 0 && !slices.ContainsFunc(s.ready, func(j *job) bool { return j.partition == p && s.mayStart(j) })
}

// forget frees the records of a released partition now, since behind a slow
// handler they could pile up over many rebalances.
func (s *scheduler) forget(p *partition) {
	delete(s.activities, p)
	for name, behind := range s.lanes {
		if name.TopicPartition == p.TopicPartition && len(behind) > 0 {
			s.lanes[name] = nil
		}
	}
	var kept oldestFirst
	for _, j := range s.ready {
		if j.partition == p {
			s.leaveLane(j)
		} else {
			kept = append(kept, j)
		}
	}
	s.ready = kept
	heap.Init(&s.ready)
}

// oldestFirst is a heap.Interface.
type oldestFirst []*job

func (h oldestFirst) Len() int           { return len(h) }
func (h oldestFirst) Less(i, j int) bool { return h[i].arrival < h[j].arrival }
func (h oldestFirst) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *oldestFirst) Push(j any)        { *h = append(*h, j.(*job)) }

func (h *oldestFirst) Pop() any {
	last := len(*h) - 1
	j := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return j
}
