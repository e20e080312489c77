package worker

import (
	"log/slog"
	"slices"
	"time"

	"example.com/kafka-dedup/internal/config/units"
	"example.com/kafka-dedup/internal/stall"
)

// stallLog logs each stall when it appears, again after each stall.Patience, and
// when it ends. Partitions with the same cause share a line.
type stallLog struct {
	log  *slog.Logger
	open []loggedStall
}

type loggedStall struct {
	stall.Report
	at time.Time
}

func (l *stallLog) update(reports []stall.Report) {
	l.open = slices.DeleteFunc(l.open, func(logged loggedStall) bool {
		over := !slices.ContainsFunc(reports, logged.IsLike)
		if over {
			l.log.Info("a stall has ended", "stage", logged.Stage, "cause", logged.Cause)
		}
		return over || time.Since(logged.at) >= stall.Patience()
	})
	for _, alike := range stall.Gather(reports) {
		if slices.ContainsFunc(l.open, func(logged loggedStall) bool { return logged.IsLike(alike.Report) }) {
			continue
		}
		l.open = append(l.open, loggedStall{alike.Report, time.Now()})
		log := l.log.With("stage", alike.Stage)
		if len(alike.Partitions) > 0 {
			log = log.With("partitions", units.FormatPartitions(alike.Partitions))
		}
		log.Warn("stalled", "cause", alike.Cause, "for", time.Since(alike.Since).Round(time.Second), "detail", alike.Detail, "way_out", alike.Cause.WayOut())
	}
}
