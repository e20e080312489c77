package store

import (
	"slices"
	"time"
)

// Where most records update a known id, nearly each costs a page read, and the filters spare none.
// Such a store keeps the pages that it reads, in the memory that its filters leave of its share.

// minCachedLookups keeps a quiet store from caching.
const minCachedLookups = 1000

// pageCache accounts for the pages that the runs hold.
type pageCache struct {
	// lookups and hits count the ids that were sought and found since wanted was decided.
	lookups, hits int64
	wanted        bool
	decidedAt     time.Time
	// room is the bytes that it may still take.
	room int64
}

// isWanted reports whether most of the latest lookups have found their id on disk.
func (c *pageCache) isWanted() bool {
	if busy := c.lookups >= minCachedLookups; busy || time.Since(c.decidedAt) >= fitEvery {
		c.wanted, c.decidedAt = busy && 2*c.hits > c.lookups, time.Now()
		c.lookups, c.hits = 0, 0
	}
	return c.wanted
}

// resize empties the cache unless it fits in so many bytes.
func (c *pageCache) resize(runs []*run, bytes int64) {
	c.room = bytes
	for _, r := range runs {
		c.room -= r.cachedBytes
	}
	if c.room < 0 {
		for _, r := range runs {
			r.cached, r.cachedBytes = nil, 0
		}
		c.room = bytes
	}
}

// load is page.load through the cache.
func (c *pageCache) load(p *page, db DB, r *run, number uint64) error {
	if data := r.cached[number]; data != nil {
		return p.view(r, number, data)
	}
	if err := p.load(db, r, number); err != nil {
		return err
	}
	// The allocator rounds a size up, and the map takes some.
	if bytes := int64(len(p.data) + len(p.data)/8 + 64); bytes <= c.room {
		if r.cached == nil {
			r.cached = map[uint64][]byte{}
		}
		r.cached[number], r.cachedBytes, c.room = slices.Clone(p.data), r.cachedBytes+bytes, c.room-bytes
	}
	return nil
}
