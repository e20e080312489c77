package field

import (
	"example.com/kafka-dedup/internal/config/setting"
	"example.com/kafka-dedup/stream"
)

const (
	errNoPosition Unusable = "the change has no position in the log of PostgreSQL, MySQL, MariaDB, SQL Server, Oracle or MongoDB; " +
		"for another connector, use its position fields as the id, and turn on changelog mode"
	errFlatPosition Unusable = "the flattened row lacks part of its position; add.fields or add.headers must list op,source.ts_ms and " +
		"lsn (PostgreSQL), file,pos,row (MySQL, MariaDB), commit_lsn,change_lsn,event_serial_no (SQL Server), " +
		"scn,txId,txSeq (Oracle) or ord (MongoDB)"
	errNoRowKey Unusable = "the table has no key, so two equal rows cannot be told from a repeat"
)

// runHeader holds a UUID that recent Debezium versions generate whenever a connector starts.
const runHeader = "__debezium.context.runId"

// The fields of a change: those of envelopeNames, then those of sourceNames.
// The ones from changeOp to sourceRow begin every id, so their order is stored.
const (
	changeBefore = iota
	changeAfter
	changeUpdate
	changeOp
	sourceName
	sourceDB
	sourceSchema
	sourceTable
	sourceLSN
	sourceServer
	sourceGTID
	sourceFile
	sourcePos
	sourceRow
	sourceSnapshot
	sourceTime
	sourceSequence
	sourceConnector
	sourceCommitLSN
	sourceChangeLSN
	sourceSerial
	sourceSCN
	sourceCommitSCN
	sourceTxID
	sourceTxSeq
	sourceRedoRecord
	sourceSSN
	sourceRowID
	sourceLCR
	sourceCollection
	sourceOrd
	sourceTxNumber
	changeFields
)

var (
	envelopeNames = []string{"before", "after", "updateDescription", "op"}
	sourceNames   = []string{
		"name", "db", "schema", "table", "lsn", "server_id", "gtid", "file", "pos", "row", "snapshot", "ts_ms", "sequence", "connector",
		"commit_lsn", "change_lsn", "event_serial_no",
		"scn", "commit_scn", "txId", "txSeq", "rs_id", "ssn", "row_id", "lcr_position",
		"collection", "ord", "txnNumber",
	}
	opDelete = []byte("d")
)

// change is what an event says of one change, whatever the event's shape.
type change struct {
	// field holds the text of each scalar and the canonical form of each image.
	// It is empty for what is absent.
	field [changeFields][]byte
	// partial says that a user chose which fields the event keeps. It may then
	// lack its op, and a row of an incremental snapshot may not say that it is one.
	partial bool
}

func (c *change) has(field int) bool { return len(c.field[field]) > 0 }

func (c *change) is(field int, text string) bool { return string(c.field[field]) == text }

func (c *change) appendFields(dst []byte, fields ...int) []byte {
	for _, field := range fields {
		dst = appendParts(dst, c.field[field])
	}
	return dst
}

// identify fills in an id that has been reset, or leaves it alone and fails.
func (c *change) identify(record *stream.Record, id *ID) error {
	log, keyed := logOf(c), len(record.Key) > 0
	if err := c.check(log, keyed); err != nil {
		return err
	}
	switch {
	case c.is(changeOp, "d") && keyed:
		id.Role = Delete
	case c.is(changeOp, "t"):
		id.Role = Truncate
	}
	c.writeID(log, record.Key, id)
	c.locate(log, record, &id.Position)
	return nil
}

// check fails if a different change could have the same id.
func (c *change) check(log *changeLog, keyed bool) error {
	snapshot := c.is(changeOp, "r")
	timed := c.has(sourceTime) && !c.is(sourceTime, "0")
	switch {
	case log == &unknownLog && !snapshot:
	case !keyed && (snapshot || !c.has(changeOp) || c.is(changeOp, "c") && log.copiesRows(c)):
		return errNoRowKey
	case c.knownByTime(log) && !timed:
	default:
		return nil
	}
	if c.partial {
		return errFlatPosition
	}
	return setting.About(errNoPosition, setting.ID, setting.Changelog)
}

// knownByTime reports whether the change may be a row that was read again at an unchanged
// position. Users start an incremental snapshot to get the rows again, so the time of
// reading is part of their ids.
func (c *change) knownByTime(log *changeLog) bool {
	switch {
	case !c.has(changeOp):
		return log != &postgres && log != &sqlServer
	case !c.is(changeOp, "r"):
		return false
	case c.is(sourceSnapshot, "incremental"):
		return true
	case log == &binlog:
		return c.partial && !c.has(sourceSnapshot)
	}
	// PostgreSQL gives no lsn to the rows of an incremental snapshot.
	return log != &postgres
}

// writeID leaves out what a connector's restart changes: the envelope's times,
// the version, source.sequence and the like. A position alone will not do, since
// the rows of a snapshot or of a bulk insert share one. Ids are stored, so their
// form must not change between releases.
func (c *change) writeID(log *changeLog, key []byte, id *ID) {
	var readAt, before []byte
	if c.knownByTime(log) {
		readAt = c.field[sourceTime]
	}
	if log == &binlog {
		before = c.field[changeBefore]
	}
	after := c.field[changeAfter]
	if log == &mongoDB && c.has(changeUpdate) {
		// MongoDB looks the document up when the connector reads the update, so
		// a replay can carry a later state.
		after = c.field[changeUpdate]
	}
	id.Bytes = appendParts(appendParts(id.Bytes, c.field[changeOp:sourceSnapshot]...), readAt, key, before, after)
	switch {
	case !c.is(changeOp, "r"):
		id.Bytes = c.appendFields(id.Bytes, log.idFields...)
		id.Widened = id.Widened || len(log.idFields) > 0
	case c.has(sourceCollection):
		id.Former = append(id.Former, id.Bytes...)
		id.Bytes = c.appendFields(id.Bytes, sourceCollection, sourceOrd)
	}
	if id.Widened = id.Widened || c.partial; id.Widened {
		id.Former = id.Former[:0]
	}
}

func (c *change) locate(log *changeLog, record *stream.Record, at *Position) {
	run, keyed, snapshot := record.Header(runHeader), len(record.Key) > 0, c.is(changeOp, "r")
	at.Run = append(at.Run, run...)
	if len(run) == 0 && log == &postgres && !snapshot {
		// Its first half is the last commit that this run of the connector saw.
		at.Run = append(at.Run, c.field[sourceSequence]...)
	}
	at.Place = c.appendFields(at.Place, sourceName)
	if snapshot {
		// The first change after a snapshot may have the snapshot's position.
		at.Place = c.appendFields(at.Place, changeOp)
	}
	if snapshot && c.knownByTime(log) {
		at.Place = c.appendFields(at.Place, sourceTime)
	} else {
		at.Place = log.appendPlace(c, at.Place)
	}
	// A row's lock orders the changes of its key, and a table's lock its truncates.
	// Other changes come in the order of their commits, which only a binlog keeps.
	ordered := keyed && !c.is(changeOp, "m") || c.is(changeOp, "t") || log == &binlog
	if ordered && !c.is(sourceSnapshot, "incremental") {
		at.Order = log.order(c)
	}
	switch {
	case c.is(changeOp, "t"):
	case !c.has(changeOp):
		at.Twins = true
	case log == &postgres && !snapshot:
		at.Twins = c.is(changeOp, "c")
	case snapshot || log.sharesPlaces(c):
		// With a key, two equal changes in a row are rare, so they count as twins only
		// if the run is known. Otherwise a replayed snapshot or last change would always pass.
		at.Twins = !keyed || len(run) > 0
	}
}
