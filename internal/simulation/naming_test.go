package simulation

import (
	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/kafka/memlog"
)

var namingReaches = []string{"other id fenced", "moved to the other id", "both namings at once"}

// ownIDs are the partition's transactional ids in a pipeline of one input, and in one of many.
var ownIDs = []string{pipelineName + "-0", pipelineName + "-0@" + inputTopic}

// naming is the part of a world in which the pipeline goes from one input to many, and back.
type naming struct {
	// byTopic is that of the latest process, and one in changes has the other.
	byTopic bool
	changes int
}

// withBothNamings leaves the group its offsets. Without a commit, neither id fences the other.
func withBothNamings(newWorkload func(*world) workload) func(*world) workload {
	return func(w *world) workload {
		w.naming = &naming{w.oneIn(2), pick(w, 1, 2, 3)}
		delete(w.rates, offsetLost)
		w.rates["zombie"] = max(w.rates["zombie"], pick(w, 3, 15))
		return newWorkload(w)
	}
}

// newClient gives a process that starts now its naming.
func (w *world) newClient(p *process) *memlog.Client {
	if n := w.naming; n != nil {
		if w.history.hasMark() && w.oneIn(n.changes) {
			n.byTopic = !n.byTopic
		}
		p.byTopic = n.byTopic
		w.notes.trace("  with the id %s", kafka.OwnID(pipelineName, kafka.Address{Topic: inputTopic}, p.byTopic))
	}
	for _, other := range w.processes {
		if other.byTopic != p.byTopic {
			w.notes.count("both namings at once")
		}
	}
	if p.byTopic {
		return w.log.ClientByTopic(pipelineName, inputTopic)
	}
	return w.log.Client(pipelineName, inputTopic)
}
