package field

import (
	"bytes"
	"strconv"
)

// changeLog says what the position of a change means in one kind of database.
// Two places of one key must differ in their order, or an old change that was
// never seen could pass for the latest.
type changeLog struct {
	// holds reports whether a change has a position in this log.
	holds func(*change) bool
	// idFields are the parts of the position that not every id has.
	idFields    []int
	appendPlace func(c *change, dst []byte) []byte
	order       func(*change) int64
	// sharesPlaces reports whether several changes of a row can have this place.
	sharesPlaces func(*change) bool
	// copiesRows reports whether the rows of one insert can have the same position.
	copiesRows func(*change) bool
}

func logOf(c *change) *changeLog {
	for _, log := range [...]*changeLog{&binlog, &postgres, &sqlServer, &oracle, &mongoDB} {
		if log.holds(c) {
			return log
		}
	}
	return &unknownLog
}

func always(*change) bool { return true }
func never(*change) bool  { return false }

// from reports whether the change may come from this connector. Other connectors use the
// same field names for other things.
func (c *change) from(connector string) bool {
	return !c.has(sourceConnector) || c.is(sourceConnector, connector)
}

// unknownLog is for other databases. Only their snapshot rows get ids, by time.
var unknownLog = changeLog{order: func(*change) int64 { return 0 }}

// postgres has an lsn for each record of the write-ahead log. COPY puts a page of
// rows into one.
var postgres = changeLog{
	holds:        func(c *change) bool { return c.has(sourceLSN) },
	appendPlace:  func(c *change, dst []byte) []byte { return c.appendFields(dst, sourceLSN) },
	order:        func(c *change) int64 { return number(c.field[sourceLSN], 10) },
	sharesPlaces: never,
	copiesRows:   always,
}

// binlog is MySQL's and MariaDB's. A compressed transaction has one pos, and row
// starts again with each of its statements, so row is no part of the place.
var binlog = changeLog{
	holds: func(c *change) bool { return c.has(sourceFile) && c.has(sourcePos) },
	appendPlace: func(c *change, dst []byte) []byte {
		if number(c.field[sourcePos], 10) == 0 {
			// An event that does not know its own position gets a negative one.
			return c.appendFields(dst, sourceFile, sourceGTID)
		}
		return c.appendFields(dst, sourceFile, sourcePos)
	},
	order: func(c *change) int64 {
		name := c.field[sourceFile]
		file, pos := number(name[bytes.LastIndexByte(name, '.')+1:], 10), number(c.field[sourcePos], 10)
		if file == 0 || pos == 0 {
			return 0
		}
		return then(file, pos, 36)
	},
	sharesPlaces: always,
	copiesRows:   never,
}

// sqlServer numbers the changes that share a change_lsn, such as the delete and the
// insert that stand for one update. A snapshot has only a commit_lsn.
var sqlServer = changeLog{
	holds: func(c *change) bool {
		return c.from("sqlserver") && (c.has(sourceChangeLSN) || c.is(changeOp, "r") && c.has(sourceCommitLSN))
	},
	idFields: []int{sourceCommitLSN, sourceChangeLSN, sourceSerial},
	appendPlace: func(c *change, dst []byte) []byte {
		return c.appendFields(dst, sourceDB, sourceCommitLSN, sourceChangeLSN, sourceSerial)
	},
	order: func(c *change) int64 {
		lsn := c.field[sourceChangeLSN]
		if len(lsn) == 0 {
			lsn = c.field[sourceCommitLSN]
		}
		// An LSN is a virtual log file, a block in it and a record in that.
		file, rest, _ := bytes.Cut(lsn, []byte(":"))
		block, record, whole := bytes.Cut(rest, []byte(":"))
		if !whole {
			return 0
		}
		return then(then(then(number(file, 16), number(block, 16), 26), number(record, 16), 12), number(c.field[sourceSerial], 10), 2)
	},
	sharesPlaces: never,
	copiesRows:   never,
}

// oracleSeqBits is how much of txSeq fits behind a 48-bit SCN.
const oracleSeqBits = 14

// oracle gives one SCN to many changes. txSeq, from a recent LogMiner adapter, and
// lcr_position, from XStream, tell those apart. A restart changes start_scn.
var oracle = changeLog{
	holds: func(c *change) bool { return c.from("oracle") && c.has(sourceSCN) },
	idFields: []int{
		sourceSCN, sourceCommitSCN, sourceTxID, sourceTxSeq, sourceRedoRecord, sourceSSN, sourceRowID, sourceLCR, changeBefore,
	},
	appendPlace: func(c *change, dst []byte) []byte {
		return strconv.AppendInt(c.appendFields(dst, sourceSCN), oracleOrder(c), 10)
	},
	order:        oracleOrder,
	sharesPlaces: oracleIsUnnumbered,
	copiesRows:   oracleIsUnnumbered,
}

func oracleOrder(c *change) int64 {
	return then(number(c.field[sourceSCN], 10), number(c.field[sourceTxSeq], 10), oracleSeqBits)
}

func oracleIsUnnumbered(c *change) bool { return !c.has(sourceTxSeq) && !c.has(sourceLCR) }

// mongoDB has the cluster time: its seconds in ts_ms, and its counter in ord. The
// changes of a transaction share one.
var mongoDB = changeLog{
	holds: func(c *change) bool {
		described := !c.is(changeOp, "u") || c.has(changeAfter) || c.has(changeUpdate)
		return c.from("mongodb") && described && number(c.field[sourceTime], 10) > 0 && number(c.field[sourceOrd], 10) > 0
	},
	idFields:    []int{sourceCollection, sourceTime, sourceOrd},
	appendPlace: func(c *change, dst []byte) []byte { return c.appendFields(dst, sourceTime, sourceOrd) },
	order: func(c *change) int64 {
		return then(number(c.field[sourceTime], 10)/1000, number(c.field[sourceOrd], 10), 30)
	},
	sharesPlaces: func(c *change) bool { return c.has(sourceTxNumber) || c.partial },
	copiesRows:   never,
}

const orderBits = 62

// number returns 0 unless the text is a number that fits an order.
func number(text []byte, base int) int64 {
	if len(text) == 0 {
		return 0
	}
	n, err := strconv.ParseUint(string(text), base, orderBits)
	if err != nil {
		return 0
	}
	return int64(n)
}

// then packs two numbers into one that sorts by major and then by minor. Minor is capped
// to the given bits. A major that overflows wraps to 0, which at worst lets a repeat pass.
func then(major, minor int64, bits int) int64 {
	return (major<<bits | min(minor, 1<<bits-1)) & (1<<orderBits - 1)
}
