package stage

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
