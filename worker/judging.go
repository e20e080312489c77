package worker

import (
	"example.com/kafka-dedup/internal/config/setting"
	"example.com/kafka-dedup/internal/stage"
)

// warnOfJudging tells of the records that the way of judging may have dropped wrongly, or could not judge.
func (w *inputWatch) warnOfJudging(total stage.Counts) {
	j, log := &w.config.Judging, w.config.Log
	if total.Lacking > w.checked.Lacking && total.Lacking == total.Duplicates && w.mayWarn("changed") {
		log.Warn("every record that was dropped as unchanged lacks one of the compared fields; if that is misspelled, changes are being dropped",
			"records", total.Lacking, "fields", j.Changed.String(), setting.Attr(setting.Changed))
	}
	// Late records that pass by their id alone have the warning of old records.
	late := total.Late - w.checked.Late
	if late > 0 && !w.config.IsOtherThanDedup() && (j.OnLate != stage.Pass || !j.IsByIDAlone()) && w.mayWarn("late") {
		log.Warn("some records are more than a window behind the partition's clock, so they cannot be judged; check their times, or lengthen the window",
			"records", late, "of", total.In-w.checked.In, "policy", j.OnLate, setting.Attr(setting.OnLate, setting.Window))
	}
}
