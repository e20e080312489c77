package assemble

import "example.com/kafka-dedup/internal/store"

// A slot has the first bits of an id as its tag, and below them an address less the
// base, plus one. Zero is free.
const (
	tagBits   = 28
	placeBits = 64 - tagBits
	placeMask = 1<<placeBits - 1
)

// A set is the slots that a tag may use. It is one line of the processor's cache.
type set [8]uint64

const setBytes = 64

// addresses caches where the latest descriptions of waiting messages are, which saves
// a read of the store's index for each part. It may forget any id. Ids with one tag
// share a slot, so an address may be that of another message, but is never out of date.
type addresses struct {
	sets []set
	base store.Address
}

func tagOf(id store.Digest) uint64 { return id.Hi >> placeBits }

// slot returns the slot that has the tag, or else a free one, or else nil.
func (a *addresses) slot(tag uint64) (free *uint64) {
	if len(a.sets) == 0 {
		return nil
	}
	slots := &a.sets[tag*uint64(len(a.sets))>>tagBits]
	for i, slot := range slots {
		if slot == 0 {
			free = &slots[i]
		} else if slot>>placeBits == tag {
			return &slots[i]
		}
	}
	return free
}

func (a *addresses) get(id store.Digest) (store.Address, bool) {
	if slot := a.slot(tagOf(id)); slot != nil && *slot != 0 {
		return a.base + store.Address(*slot&placeMask) - 1, true
	}
	return 0, false
}

func (a *addresses) remove(id store.Digest) {
	if slot := a.slot(tagOf(id)); slot != nil {
		*slot = 0
	}
}

// put takes addresses in rising order. When limitBytes are full it keeps the older
// messages, which will be needed first.
func (a *addresses) put(id store.Digest, at store.Address, limitBytes int64) {
	if at-a.base >= placeMask {
		clear(a.sets)
		a.base = at
	}
	slot, most := a.slot(tagOf(id)), int(limitBytes/setBytes)
	if slot == nil && len(a.sets) < most {
		a.resize(min(2*len(a.sets)+1, most))
		slot = a.slot(tagOf(id))
	}
	if slot != nil {
		*slot = tagOf(id)<<placeBits | uint64(at-a.base+1)
	}
}

func (a *addresses) resize(sets int) {
	old := a.sets
	a.sets = make([]set, sets)
	for i := range old {
		for _, slot := range old[i] {
			if to := a.slot(slot >> placeBits); slot != 0 && to != nil {
				*to = slot
			}
		}
	}
}
