package verify

import "example.com/kafka-dedup/offsets"

// When the input grows, the partitions take in the ids that have passed by then. An id that is
// still unread on an old partition is not among them, and may pass on its key's new partition too.

// lateMs is how long after a growth was accepted a producer may still place keys as before it.
const lateMs = 60 * 60 * 1000

// growth places a pass among the growths of the input.
type growth struct {
	// partitions is the least number that the input had when the record was judged.
	partitions int32
	// placedAmong, unless 0, is a smaller number among which its producer may have placed it.
	placedAmong int32
}

// explains reports whether both records were judged after a growth, and the first may have been placed before it.
func (g growth) explains(other growth) bool {
	return g.placedAmong > 0 && other.partitions > g.placedAmong
}

func (g *generation) growthAt(e *event) growth {
	at, from := growth{partitions: g.partition + 1}, g.Added
	for _, r := range g.Resolved {
		if changesOffsets(r.Cause) {
			at.placedAmong = 0
		} else if r.Grown.To > 0 && r.Grown.Input <= e.source.offset {
			at.partitions = r.Grown.To
			if at.placedAmong == 0 && g.partition < from && e.now.low <= r.WallMs+lateMs {
				at.placedAmong = from
			}
		}
		from = max(from, r.Grown.To)
	}
	return at
}

// changesOffsets reports whether input offsets mean other records once a stop is accepted.
func changesOffsets(cause offsets.Cause) bool {
	return cause == offsets.InputRecreated || cause == offsets.SourceChanged || cause == offsets.InputTruncated
}
