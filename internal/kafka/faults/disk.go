//go:build faults

package faults

import (
	"slices"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/store"
)

const storeClose = "Store.Close"

// WrapDisk puts the faults of a cluster from Wrap in front of a partition's disk.
func WrapDisk(wrapped kafka.Cluster, partition int32, inner store.Disk) store.Disk {
	c, ok := wrapped.(*faultyCluster)
	if !ok || !slices.ContainsFunc(c.plan, func(f *fault) bool { return f.on.method == storeClose }) {
		return inner
	}
	return faultyDisk{inner, c.plan, partition}
}

type faultyDisk struct {
	store.Disk
	plan      plan
	partition int32
}

func (d faultyDisk) Open() (store.DB, error) {
	db, err := d.Disk.Open()
	if err != nil {
		return nil, err
	}
	return faultyDB{db, d}, nil
}

type faultyDB struct {
	store.DB
	disk faultyDisk
}

func (db faultyDB) Close() {
	// Closing has no error to return.
	_ = db.disk.plan.reach(call{"before", storeClose, []int32{db.disk.partition}, false})
	db.DB.Close()
	_ = db.disk.plan.reach(call{"after", storeClose, []int32{db.disk.partition}, false})
}
