package field

import (
	"encoding/binary"

	"example.com/kafka-dedup/stream"
)

// Identifier is a whole id rule: fields, or a preset. It is safe for
// concurrent use.
type Identifier interface {
	// Identify sets id, whose buffers it reuses. An Unusable means that the record has no id.
	// Any other error is temporary.
	Identify(record *stream.Record, id *ID) error
	// Typed returns the ID.Bytes of an id that a person has typed, given as one
	// text for each of its parts.
	Typed(parts []string) ([]byte, error)
	// String is the same for two rules only if their ids are.
	String() string
}

// Role says how a record is judged.
type Role uint8

// The roles. Outside change data capture, every record is Plain.
const (
	// Plain is a duplicate while its id is remembered.
	Plain Role = iota
	// Delete is judged like Plain. When it is emitted, its ID.Deletion is
	// remembered as well.
	Delete
	// Tombstone has no position, so all tombstones of a key share one id. It is a
	// duplicate if a tombstone was already emitted after the key's last delete:
	// both ids are remembered, and its own has a later offset than ID.Deletion.
	Tombstone
	// Truncate empties a table, so it affects every key of the partition.
	Truncate
)

// Position is where a change lies in its database's log. It is the zero value
// for a rule that knows no log.
type Position struct {
	// Place is equal for the changes that the log gives one position.
	Place []byte
	// Order never falls from one change of a key to the next. It is coarser than
	// Place, lies below 1<<62, and is 0 if it is not known.
	Order int64
	// Twins says that the log can hold a second change with the same id, as
	// when PostgreSQL copies two equal rows into a table.
	Twins bool
	// Run differs between two records with one Place only if the connector was
	// restarted between them. It may be equal even then, or empty.
	Run []byte
}

// ID is what a rule takes from a record.
type ID struct {
	// Bytes is the id's parts, each prefixed with its length.
	Bytes []byte
	Role  Role
	// Deletion identifies the latest delete of the record's key. It differs
	// from every id, and means nothing for a Plain record.
	Deletion []byte
	Position Position

	// Registry says that a schema from the registry was needed, so an earlier
	// attempt may have found no id.
	Registry bool
	// Widened says that the first release, with the same rule, found no id in this
	// record. Former is the id that the first release found, if it was a different one.
	Widened bool
	Former  []byte
}

// Reset empties the id and keeps its buffers. Every Identify begins with it.
func (id *ID) Reset() {
	id.Bytes, id.Role, id.Deletion = id.Bytes[:0], Plain, id.Deletion[:0]
	id.Registry, id.Widened, id.Former = false, false, id.Former[:0]
	at := &id.Position
	at.Place, at.Order, at.Twins, at.Run = at.Place[:0], 0, false, at.Run[:0]
}

// Parts splits the id, to show it.
func (id *ID) Parts() (parts [][]byte) {
	for rest := id.Bytes; len(rest) > 0; {
		length, size := binary.Uvarint(rest)
		end := size + int(length)
		parts, rest = append(parts, rest[size:end]), rest[end:]
	}
	return parts
}

// AppendPart appends one part of an id, prefixed with its length, so that no two
// lists of parts give the same bytes.
func AppendPart(dst, part []byte) ([]byte, error) {
	if len(part) == 0 {
		return dst, ErrAbsent
	}
	return appendParts(dst, part), nil
}

// appendParts is AppendPart for parts that may be empty.
func appendParts(dst []byte, parts ...[]byte) []byte {
	for _, part := range parts {
		dst = append(binary.AppendUvarint(dst, uint64(len(part))), part...)
	}
	return dst
}
