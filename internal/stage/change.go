package stage

import (
	"example.com/kafka-dedup/internal/field"
	"example.com/kafka-dedup/internal/store"
)

// Change is a record's identity in a changelog. It follows from the record alone,
// and holds no verdict.
type Change struct {
	// NoID says why the record has no usable id. Then nothing else counts.
	NoID error
	Role field.Role
	// ID is equal for a record and its repeats.
	ID store.Digest
	// Spot and Run are checksums of field.Position's Place and Run; Spot is 0 if
	// there is no position. Two that are equal by chance can only make a record pass.
	Spot, Run uint32
	// Order and Twins are those of field.Position.
	Order int64
	Twins bool
	// Opaque says that the value is no change event, so it may be a delete.
	Opaque bool
	// Positionless says that a later change to the same value has the same ID.
	Positionless bool
}
