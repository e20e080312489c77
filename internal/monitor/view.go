package monitor

import (
	"encoding/json"
	"net/http"
	"time"

	"example.com/kafka-dedup/internal/stage"
)

// viewKind tells the page that an answer is a view, and not some proxy's JSON.
const viewKind = "dedup-status"

// view is what the page shows. Only the page of the same build reads it.
type view struct {
	Kind string `json:"kind"`
	// Ended says that this is the worker's final state.
	Ended     bool           `json:"ended,omitempty"`
	Notices   list[notice]   `json:"notices"`
	Pipelines []pipelineView `json:"pipelines"`
	Total     totalView      `json:"total"`
	Points    []point        `json:"points,omitempty"`
}

type totalView struct {
	In          int64 `json:"in"`
	Out         int64 `json:"out"`
	Duplicates  int64 `json:"duplicates"`
	DeadLetters int64 `json:"deadLetters"`
	Bad         int64 `json:"bad"`
	// Doubts has the reasons that have occurred.
	Doubts map[string]int64 `json:"doubts,omitempty"`
}

func (m *Monitor) serveView(w http.ResponseWriter, r *http.Request) {
	q := parseQuery(r.URL.Query())
	ended := m.viewers.visit(q.viewer)
	snapshots := m.source()
	points, latest := m.history.read()
	v := view{Kind: viewKind, Ended: ended, Notices: noticesOf(q, snapshots), Points: points}
	builder := viewBuilder{q, latest, m.sizes.of(snapshots)}
	var total stage.Counts
	for _, s := range snapshots {
		total.Add(s.Total)
		v.Pipelines = append(v.Pipelines, builder.pipeline(s))
	}
	v.Total = totalView{total.In, total.Out, total.Duplicates, total.DeadLetters, total.Bad, doubtsOf(total)}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(v) // Only a reader that has left makes it fail.
}

func doubtsOf(counts stage.Counts) map[string]int64 {
	doubts := map[string]int64{}
	for reason := range stage.DoubtReasons {
		if counts.Doubts[reason] > 0 {
			doubts[reason.String()] = counts.Doubts[reason]
		}
	}
	return doubts
}

func ifKnown(value int64, known bool) *int64 {
	if !known {
		return nil
	}
	return &value
}

// ageSeconds is in whole seconds, and nil for the zero time.
func ageSeconds(at time.Time) *int64 { return ifKnown(int64(time.Since(at).Seconds()), !at.IsZero()) }
