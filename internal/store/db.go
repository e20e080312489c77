// Package store is a partition's index of remembered ids, kept in RocksDB.
//
// New ids gather in a hash table. A full table is sorted and written as an immutable run:
// pages of about 128 packed ids, one database value each, with a Bloom filter that stays
// in memory. Neighbouring runs are merged, and a run is deleted whole once its last id has
// expired. Packing avoids the CPU and disk overhead of a database entry for each id.
package store

import "errors"

// ErrDamaged marks an error after which the store must be deleted and rebuilt.
var ErrDamaged = errors.New("the store is damaged")

// DB is what a store needs of its database. It is safe for concurrent use.
// An error that shows lost or corrupt data wraps ErrDamaged.
type DB interface {
	// Get appends a key's value to dst, and reports whether there is one.
	Get(dst, key []byte) (value []byte, found bool, err error)
	// Put stores a value durably.
	Put(key, value []byte) error
	// Load starts to write a range of keys that is not in use.
	Load() Loader
	// Drop frees the disk of the loaded keys in [from, to), which are not
	// read again.
	Drop(from, to []byte) error
	Close()
}

// Loader writes keys in ascending order.
type Loader interface {
	Add(key, value []byte) error
	// Finish makes the keys durable and readable.
	Finish() error
	// Close discards whatever is not finished.
	Close()
}
