package field

import (
	"bytes"
	"strconv"

	"example.com/kafka-dedup/stream"
)

// runHeader holds a UUID that a recent Debezium draws at each start of a task.
const runHeader = "__debezium.context.runId"

// locate fills in the position of a change that has an id.
func (c *change) locate(record *stream.Record, at *Position) {
	op, keyed, run := string(c[changeOp]), len(record.Key) > 0, record.Header(runHeader)
	at.Run = append(at.Run, run...)
	if op == "r" {
		// The first change after a snapshot may have the snapshot's position.
		at.Place, at.Twins = appendParts(at.Place, c[changeOp]), true
	}
	switch {
	case op == "r" && (string(c[sourceSnapshot]) == "incremental" || len(c[sourceLSN])+len(c[sourcePos]) == 0):
		at.Place = appendParts(at.Place, c[sourceName], c[sourceTime])
	case len(c[sourceLSN]) > 0:
		at.Place = appendParts(at.Place, c[sourceName], c[sourceLSN])
		at.Twins = at.Twins || op == "c"
		if keyed && op != "m" || op == "t" {
			at.Order = number(c[sourceLSN], 10, 62)
		}
		if len(run) == 0 && op != "r" {
			at.Run = append(at.Run, c[sourceSequence]...)
		}
	default:
		at.Place = appendParts(at.Place, c[sourceName], c[sourceFile], c[sourcePos])
		at.Twins = at.Twins || op != "t" && (!keyed || len(run) > 0)
		file := number(c[sourceFile][bytes.LastIndexByte(c[sourceFile], '.')+1:], 10, 26)
		if pos := number(c[sourcePos], 10, 36); file > 0 && pos > 0 {
			at.Order = file<<36 | pos
		}
	}
}

// number returns 0 unless the text is a number of at most so many bits.
func number(text []byte, base, bits int) int64 {
	n, err := strconv.ParseUint(string(text), base, bits)
	if err != nil {
		return 0
	}
	return int64(n)
}
