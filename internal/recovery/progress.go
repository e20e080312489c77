package recovery

import (
	"fmt"
	"log/slog"
	"time"

	"example.com/kafka-dedup/internal/config/units"
	"example.com/kafka-dedup/offsets"
)

// logEvery is how often a long rebuild logs its progress.
const logEvery = 5 * time.Second

// Progress is how far a rebuild is through one source: in bytes of a backup,
// or offsets of a topic.
type Progress struct {
	Source      Source
	Done, Total int64
}

type meter struct {
	partition *Partition
	source    Source
	within    offsets.Range
	logged    time.Time
}

func (p *Partition) newMeter(source Source, within offsets.Range) *meter {
	m := &meter{partition: p, source: source, within: within, logged: time.Now()}
	p.Log.Info("rebuilding the store", "from", source, m.size())
	m.reach(within.Start)
	return m
}

func (m *meter) size() slog.Attr {
	if m.source == FromBackup {
		return slog.String("size", units.FormatSize(m.within.Len()))
	}
	return slog.Int64("offsets", m.within.Len())
}

func (m *meter) reach(at int64) {
	progress := Progress{m.source, min(at, m.within.End) - m.within.Start, m.within.Len()}
	if m.partition.OnProgress != nil {
		m.partition.OnProgress(progress)
	}
	if time.Since(m.logged) >= logEvery {
		m.logged = time.Now()
		m.partition.Log.Info("rebuilding the store", "from", m.source, m.size(),
			"done", fmt.Sprintf("%d%%", 100*progress.Done/max(progress.Total, 1)))
	}
}
