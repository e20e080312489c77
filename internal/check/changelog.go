package check

import (
	"fmt"

	"example.com/kafka-dedup/internal/config/setting"
	"example.com/kafka-dedup/internal/stage"
)

// CheckChangeStream adds any signs in the counts that the input is a changelog,
// although the pipeline does not treat it as one.
func (r *Report) CheckChangeStream(spec *stage.Spec, counts stage.Counts) {
	if spec.Changelog {
		return
	}
	if counts.Tombstones > 0 {
		r.add(Warning, "tombstones", "if records are updates of their key, turn on the changelog rules, with an id that names the change and not just the key",
			"tombstones that are dropped as duplicates or pass without an id make up %s; a sink can then keep a deleted row, or lose a live one",
			portion(counts.Tombstones, counts.In)).about(setting.Changelog)
	}
	if counts.Stale > 0 {
		r.add(Warning, "old-records", "lengthen the window; if records are updates of their key, turn on the changelog rules, or a replay can leave a sink with an old value",
			"%s although older than the window of %s; such records may be repeats", share(counts.Stale, counts.In, "pass"), formatMs(spec.WindowMs)).about(setting.Window, setting.Changelog)
	}
}

// Doubts returns how many records of a changelog passed in doubt.
func Doubts(counts stage.Counts) (total int64) {
	for _, count := range counts.Doubts {
		total += count
	}
	return total
}

func (r *Report) checkDoubts(counts stage.Counts) {
	var reasons string
	for reason, count := range counts.Doubts {
		if count > 0 {
			reasons += fmt.Sprintf("; %v (%d)", stage.Doubt(reason), count)
		}
	}
	r.add(OK, "doubts", "", "%s%s", share(Doubts(counts), counts.In, "pass in doubt"), reasons)
}
