package monitor

import (
	"cmp"
	"slices"
)

const usualStandbys = 10

// The conditions of a standby, from the worst to the best.
const (
	failing    = "failing"
	catchingUp = "catching up"
	warm       = "warm"
)

// warmSeconds is how long a standby counts as warm after it has last caught up. One that
// lacks little may wait two minutes for its turn.
const warmSeconds = 180

// standbysView sums up all the standbys of a pipeline, and lists those that match the filter.
type standbysView struct {
	Count      int               `json:"count"`
	Warm       int               `json:"warm"`
	StoreBytes int64             `json:"storeBytes"`
	Rows       list[standbyView] `json:"rows"`
}

type standbyView struct {
	Stage      string `json:"stage"`
	Topic      string `json:"topic"`
	Number     int32  `json:"number"`
	State      string `json:"state"`
	Behind     *int64 `json:"behind,omitempty"`
	CaughtUp   *int64 `json:"caughtUpAge,omitempty"`
	StoreBytes *int64 `json:"storeBytes,omitempty"`
}

// standbys returns nil if there are none.
func (b viewBuilder) standbys(s Snapshot) *standbysView {
	if len(s.Standbys) == 0 {
		return nil
	}
	v := &standbysView{Count: len(s.Standbys)}
	var rows []standbyView
	for _, standby := range s.Standbys {
		row := standbyView{
			standby.Stage, standby.Topic, standby.Partition, catchingUp,
			ifKnown(standby.Behind, standby.Behind >= 0), ageSeconds(standby.CaughtUp), b.sizeOf(standby.StoreDir),
		}
		if standby.Err != nil {
			row.State = failing
		} else if standby.Behind == 0 || valueOr(row.CaughtUp, warmSeconds) < warmSeconds {
			row.State = warm
			v.Warm++
		}
		v.StoreBytes += valueOr(row.StoreBytes, 0)
		if b.query.matches(row.Number, s.Name, row.Stage, row.Topic, row.State, "standby") {
			rows = append(rows, row)
		}
	}
	slices.SortFunc(rows, compareStandbys)
	v.Rows = cut(b.query, "standbys/"+s.Name, rows, usualStandbys)
	return v
}

// compareStandbys puts the worst first. Warm ones stay in the order of their names.
func compareStandbys(a, b standbyView) int {
	rank := func(v standbyView) int { return slices.Index([]string{failing, catchingUp, warm}, v.State) }
	order := cmp.Compare(rank(a), rank(b))
	if order == 0 && a.State != warm {
		order = cmp.Compare(valueOr(b.Behind, -1), valueOr(a.Behind, -1))
	}
	return cmp.Or(order, cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Stage, b.Stage), cmp.Compare(a.Number, b.Number))
}
