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

// Doubt is the reason why a record of a changelog passed although it may be a
// repeat.
type Doubt uint8

// The reasons. docs/changelogs.md explains each.
const (
	SharedPosition Doubt = iota
	OutOfOrder
	LoneTombstone
	NoID
	TooOld
	NoPosition
	MissingTruncate
	AfterDoubt
	DoubtReasons
)

var doubtNames = [DoubtReasons]string{"shared-position", "out-of-order", "lone-tombstone", "no-id", "too-old", "no-position", "missing-truncate", "after-doubt"}

// String is the reason as headers and metrics give it.
func (d Doubt) String() string { return doubtNames[d] }

// DoubtNote starts the provenance note of a record in doubt; the reason follows.
const DoubtNote = "doubt="

// ChangeNote is the provenance note of a changelog's record that passed without
// a doubt. It tells the record from one that was judged by its id alone.
const ChangeNote = "change"

// NoIDNote is the provenance note of the dead letter of a record with no usable
// id, unless it has UnknownSchemaNote.
const NoIDNote = "no-id"
