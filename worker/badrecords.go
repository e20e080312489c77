package worker

import (
	"fmt"
	"log/slog"
	"time"

	"example.com/kafka-dedup/internal/config/setting"
	"example.com/kafka-dedup/internal/stage"
)

// recentRecords is how many of the latest records make the recent share. It is
// a count and not a time, so that one bad record on a quiet topic is no alarm.
const recentRecords = 20

// badRecords warns of records without a usable id: at most once a minute, unless
// they have become most of the recent ones since.
type badRecords struct {
	// in and bad count the recent records. Totals do not show the order, so the
	// older records are taken to have been bad at their average rate.
	in, bad float64
	// seen and warned are the totals at the last tick and at the last warning.
	seen, warned stage.Counts
	warnedAt     time.Time
	warnedOfMost bool
}

func (b *badRecords) tick(log *slog.Logger, spec *stage.Spec, total stage.Counts, now time.Time) {
	if in := float64(total.In - b.seen.In); in > 0 {
		// Keep as many of the older records as the new ones leave room for.
		kept := min(max(recentRecords-in, 0), b.in)
		b.in, b.bad = kept+in, b.bad*kept/max(b.in, 1)+float64(total.Bad-b.seen.Bad)
	}
	b.seen = total
	most := b.bad > b.in/2
	if total.Bad == b.warned.Bad {
		b.warned = total // The next warning counts from its first bad record.
		return
	}
	if now.Sub(b.warnedAt) < summaryEvery && (b.warnedOfMost || !most) {
		return
	}
	log = log.With("records", total.Bad-b.warned.Bad, "of", total.In-b.warned.In, "recent_share", fmt.Sprintf("%.3g%%", 100*b.bad/max(b.in, 1)),
		"rule", spec.Rule, "reason", total.Reason)
	b.warned, b.warnedAt, b.warnedOfMost = total, now, most
	switch readsMore := spec.IsOtherThanDedup() || !spec.Judging.IsByIDAlone(); {
	case readsMore && most:
		log.Error("MOST RECENT RECORDS CANNOT BE USED; check the fields in the rule")
	case readsMore:
		log.Warn("some records cannot be used")
	case total.Bad == total.In:
		log.Error("NO RECORD SO FAR HAS A USABLE ID, so nothing is being deduplicated; check the id rule", setting.Attr(setting.ID))
	case most:
		log.Error("MOST RECENT RECORDS HAVE NO USABLE ID, so they are not being deduplicated; check the id rule, and what the producers send",
			setting.Attr(setting.ID))
	default:
		log.Warn("some records have no usable id")
	}
}
