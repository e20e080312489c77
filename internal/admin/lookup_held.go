package admin

import (
	"time"

	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/store"
)

// Held says that the debounce stage holds a record of the id. Since is then when that was read.
const Held How = "held"

// searchHeld is for a stage whose store has records, and not the ids that have passed.
func (r *LookupRequest) searchHeld(number int32, definition *stage.Definition, held *store.Store) (sightings []indexedSighting, _ error) {
	for i, digest := range r.Digests {
		record, err := definition.FindHeld(held, digest)
		if err != nil {
			return nil, err
		}
		if record != nil {
			sightings = append(sightings, indexedSighting{i, Sighting{Partition: number, How: Held, Offset: record.Offset, Since: time.UnixMilli(record.ReadMs).UTC()}})
		}
	}
	return sightings, nil
}
