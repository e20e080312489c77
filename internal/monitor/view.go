package monitor

import (
	"encoding/json"
	"net/http"
	"time"

	"example.com/kafka-dedup/internal/config/units"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/stall"
	"example.com/kafka-dedup/internal/task"
)

// view is what the page shows. Only the page of the same build reads it.
type view struct {
	Pipeline
	Waiting    string          `json:"waiting,omitempty"`
	Stuck      string          `json:"stuck,omitempty"`
	Stalls     []stallView     `json:"stalls,omitempty"`
	Total      totalView       `json:"total"`
	Points     []point         `json:"points,omitempty"`
	Partitions []partitionView `json:"partitions,omitempty"`
}

type totalView struct {
	In          int64  `json:"in"`
	Out         int64  `json:"out"`
	Duplicates  int64  `json:"duplicates"`
	DeadLetters int64  `json:"deadLetters"`
	Bad         int64  `json:"bad"`
	BadReason   string `json:"badReason,omitempty"`
	// Doubts has the reasons that have occurred.
	Doubts map[string]int64 `json:"doubts,omitempty"`
}

type stallView struct {
	stall.Report
	Fault   bool    `json:"fault"`
	Seconds float64 `json:"seconds"`
	WayOut  string  `json:"wayOut"`
}

// partitionView leaves out what is not known.
type partitionView struct {
	Stage  string     `json:"stage"`
	Number int32      `json:"number"`
	State  task.State `json:"state"`
	rates
	Position         *int64       `json:"position,omitempty"`
	Lag              *int64       `json:"lag,omitempty"`
	CommitAgeSeconds *float64     `json:"commitAge,omitempty"`
	Held             int64        `json:"held,omitempty"`
	StoreBytes       int64        `json:"storeBytes"`
	Window           string       `json:"window,omitempty"`
	BackupAgeSeconds *float64     `json:"backupAge,omitempty"`
	BackupError      string       `json:"backupError,omitempty"`
	StateTopic       *stateView   `json:"stateTopic,omitempty"`
	Rebuild          *rebuildView `json:"rebuild,omitempty"`
	Error            string       `json:"error,omitempty"`
	Stop             *stopView    `json:"stop,omitempty"`
}

type stateView struct {
	Name  string      `json:"name"`
	Whole bool        `json:"whole"`
	Bytes int64       `json:"bytes"`
	Edits []mark.Edit `json:"edits,omitempty"`
}

type rebuildView struct {
	Source string  `json:"source"`
	Share  float64 `json:"share"`
}

type stopView struct {
	Cause  string `json:"cause"`
	Detail string `json:"detail"`
	WayOut string `json:"wayOut"`
}

func (s *Monitor) serveView(w http.ResponseWriter, _ *http.Request) {
	snapshot := s.source()[0]
	points, latest := s.history.read()
	total := snapshot.Total
	v := view{
		Pipeline: snapshot.Pipeline, Waiting: snapshot.Waiting, Stuck: textOf(snapshot.healthy()), Points: points,
		Total: totalView{total.In, total.Out, total.Duplicates, total.DeadLetters, total.Bad, textOf(total.Reason), doubtsOf(total)},
	}
	for _, report := range snapshot.AllStalls() {
		v.Stalls = append(v.Stalls, stallView{report, report.IsFault(), time.Since(report.Since).Seconds(), report.Cause.WayOut()})
	}
	for _, p := range snapshot.Partitions {
		shown := viewOf(p, latest[taskID{p.Stage, p.Partition}], s.sizes.of(p.StoreDir))
		shown.Lag = ifKnown(snapshot.lagOf(p))
		v.Partitions = append(v.Partitions, shown)
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(v) // Only a reader that has left makes it fail.
}

func viewOf(p Partition, latest rates, storeBytes int64) partitionView {
	v := partitionView{
		Stage: p.Stage, Number: p.Partition, State: p.State, rates: latest,
		CommitAgeSeconds: ageSeconds(p.LastCommit), Held: p.Held, StoreBytes: storeBytes, Error: textOf(p.Err),
	}
	if p.Position >= 0 {
		v.Position = &p.Position
	}
	if p.WindowMs > 0 {
		v.Window = units.FormatDuration(stage.Window(p.WindowMs))
	}
	if p.Backup != nil {
		v.BackupAgeSeconds, v.BackupError = ageSeconds(p.Backup.LastGood), textOf(p.Backup.Err)
	}
	if p.StateTopic.Name != "" {
		v.StateTopic = new(stateView(p.StateTopic))
	}
	if share, rebuilding := p.rebuilt(); rebuilding {
		v.Rebuild = &rebuildView{string(p.Progress.Source), share}
	}
	if p.Stop != nil {
		v.Stop = &stopView{string(p.Stop.Cause), p.Stop.Detail, p.Stop.WayOut}
	}
	return v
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

func ageSeconds(at time.Time) *float64 {
	if at.IsZero() {
		return nil
	}
	return new(time.Since(at).Seconds())
}

func textOf(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}
