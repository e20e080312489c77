package monitor

import (
	"cmp"
	"math/bits"
	"slices"

	"example.com/kafka-dedup/internal/task"
)

// condition is a task's state as the page tells it.
type condition string

const (
	stopped    condition = "stopped"
	stalled    condition = "stalled"
	lagging    condition = "lagging"
	recovering condition = "recovering"
	running    condition = "running"
	finished   condition = "finished"
)

var worstToBest = []condition{stopped, stalled, lagging, recovering, running, finished}

func (c condition) rank() int { return slices.Index(worstToBest, c) }

func (c condition) needsAttention() bool { return c.rank() < running.rank() }

// A partition is lagging if it is more than laggingRecords behind, and more than it reads
// in laggingSeconds. The second test spares a busy one, which always has a second of lag.
const (
	laggingRecords = 1000
	laggingSeconds = 10
)

// figures are the columns that a topic and a partition share. Nil is for what is not known.
type figures struct {
	State condition `json:"state"`
	rates
	Lag        *int64 `json:"lag,omitempty"`
	CommitAge  *int64 `json:"commitAge,omitempty"`
	StoreBytes *int64 `json:"storeBytes,omitempty"`
	Held       int64  `json:"held,omitempty"`
}

func (f *figures) duplicateShare() float64 {
	if f.In == 0 {
		return -1
	}
	return f.Duplicates / f.In
}

// worstFirst compares lags only by their magnitude, so that rows do not swap at every refresh.
func worstFirst(a, b *figures) int {
	if a.State == lagging && b.State == lagging {
		magnitude := func(f *figures) int { return bits.Len64(uint64(valueOr(f.Lag, 0))) }
		return cmp.Compare(magnitude(b), magnitude(a))
	}
	return cmp.Compare(a.State.rank(), b.State.rank())
}

// sumOf takes the worst state and the oldest commit. A sum is unknown if any part is. rows is not empty.
func sumOf(rows []partitionView) figures {
	sum, lag, lagKnown, bytes, bytesKnown := figures{State: finished}, int64(0), true, int64(0), true
	for i := range rows {
		row := &rows[i]
		if row.State.rank() < sum.State.rank() {
			sum.State = row.State
		}
		if valueOr(row.CommitAge, -1) > valueOr(sum.CommitAge, -1) {
			sum.CommitAge = row.CommitAge
		}
		sum.rates, sum.Held = sum.plus(row.rates), sum.Held+row.Held
		lag, lagKnown = lag+valueOr(row.Lag, 0), lagKnown && row.Lag != nil
		bytes, bytesKnown = bytes+valueOr(row.StoreBytes, 0), bytesKnown && row.StoreBytes != nil
	}
	sum.Lag, sum.StoreBytes = ifKnown(lag, lagKnown), ifKnown(bytes, bytesKnown)
	return sum
}

type partitionView struct {
	Number int32 `json:"number"`
	figures
	Position   *int64       `json:"position,omitempty"`
	BackupAge  *int64       `json:"backupAge,omitempty"`
	StateTopic *stateView   `json:"stateTopic,omitempty"`
	Rebuild    *rebuildView `json:"rebuild,omitempty"`
}

type stateView struct {
	Name  string `json:"name"`
	Whole bool   `json:"whole"`
	Bytes int64  `json:"bytes"`
}

type rebuildView struct {
	Source string  `json:"source"`
	Share  float64 `json:"share"`
}

func (b viewBuilder) partition(id taskID, p *Partition, faults faults) partitionView {
	v := partitionView{Number: p.Partition, Position: ifKnown(p.Position, p.Position >= 0), figures: figures{
		State: condition(p.State), rates: b.rates[id], Lag: ifKnown(faults.lagOf(p)),
		CommitAge: ageSeconds(p.LastCommit), StoreBytes: b.sizeOf(p.StoreDir), Held: p.Held,
	}}
	switch share, rebuilding := p.rebuilt(); {
	case p.State == task.Stopped || p.State == task.Finished:
	case p.Stall != nil || faults.ofAll != nil || faults.topics[p.Topic]:
		v.State = stalled
	case rebuilding:
		v.Rebuild = &rebuildView{string(p.Progress.Source), share}
	case p.State == task.Running && float64(valueOr(v.Lag, 0)) > max(laggingRecords, laggingSeconds*v.In):
		v.State = lagging
	}
	if p.Backup != nil {
		v.BackupAge = ageSeconds(p.Backup.LastGood)
	}
	if topic := &p.StateTopic; topic.Name != "" {
		v.StateTopic = &stateView{topic.Name, topic.Whole, topic.Bytes}
	}
	return v
}
