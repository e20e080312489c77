package memlog

import (
	"errors"
	"maps"
	"slices"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/stream"
)

var errTransactionState = errors.New("the request does not fit the state of the transaction")

// transaction is what the coordinator knows of one transactional id.
type transaction struct {
	id    string
	epoch int
	// outcome is that of the open or the last transaction; nil before the first.
	outcome    *outcome
	beganMs    int64
	partitions []address
	// addsOffsets says that the groups' own log is among its partitions.
	addsOffsets bool

	// A partition knows only the producer, and gives all that it has from it the
	// outcome of its next marker. So these outlive a transaction whose marker is
	// skipped, and any change of epoch.
	undecided map[address]*outcome
	offsets   map[groupEntry]mark.Commit
}

func newTransaction(id string) *transaction {
	return &transaction{id: id, undecided: map[address]*outcome{}, offsets: map[groupEntry]mark.Commit{}}
}

// outcomeIn returns what the producer's undecided records in a partition share.
func (t *transaction) outcomeIn(at address) *outcome {
	if t.undecided[at] == nil {
		t.undecided[at] = new(outcome)
	}
	return t.undecided[at]
}

func (t *transaction) open() bool { return t.outcome != nil && *t.outcome == undecided }

// begin opens a transaction unless one is open. The protocol has no request
// for it: adding a partition or an offset is enough.
func (t *transaction) begin(wallMs int64) {
	if !t.open() {
		t.outcome, t.beganMs = new(outcome), wallMs
	}
}

// end writes the markers of the open transaction. Asking again for the last
// one's outcome succeeds, since it may be a retry.
func (l *Log) end(t *transaction, result outcome) error {
	if !t.open() {
		if t.outcome == nil || *t.outcome != result {
			return errTransactionState
		}
		return nil
	}
	*t.outcome = result
	for _, at := range t.partitions {
		if l.skips == nil || !l.skips(t.id, at.topic) {
			l.mark(t, at, result)
		}
	}
	if t.addsOffsets && (l.skips == nil || !l.skips(t.id, OffsetsTopic)) {
		l.markOffsets(t, result)
	}
	t.partitions, t.addsOffsets = nil, false
	return nil
}

func (l *Log) mark(t *transaction, at address, result outcome) {
	*t.outcomeIn(at) = result
	delete(t.undecided, at)
	if p, err := l.partition(at); err == nil {
		p.add(entry{marker: true, record: stream.Record{TimestampMs: l.wallMs()}})
	}
}

func (l *Log) markOffsets(t *transaction, result outcome) {
	if result == committed {
		maps.Copy(l.groups, t.offsets)
	}
	clear(t.offsets)
}

// OffsetsTopic stands for the log that holds the groups' offsets.
const OffsetsTopic = "__consumer_offsets"

// SkipMarkers has the coordinator ask skips about each marker that is due, and
// leave out those that it names, as Kafka does for a partition with no leader
// (KAFKA-20734). The log is locked during the call.
func (l *Log) SkipMarkers(skips func(transactionalID, topic string) bool) {
	defer l.view()()
	l.skips = skips
}

// AbortHanging writes an abort marker to the partitions of a topic in which a
// producer has undecided records but no open transaction, as an operator would
// with kafka-transactions.sh. It reports whether there was one.
func (l *Log) AbortHanging(transactionalID, topic string) (found bool) {
	defer l.change()()
	t := l.transactions[transactionalID]
	if t == nil || t.open() {
		return false
	}
	if topic == OffsetsTopic {
		found = len(t.offsets) > 0
		l.markOffsets(t, aborted)
	}
	for at := range t.undecided {
		if at.topic == topic {
			found = true
			l.mark(t, at, aborted)
		}
	}
	return found
}

// fence aborts what is open and begins a new epoch.
func (l *Log) fence(t *transaction) {
	_ = l.end(t, aborted) // It fails only if nothing is open.
	t.epoch, t.outcome = t.epoch+1, nil
}

func (l *Log) pending(entry groupEntry) bool {
	for _, t := range l.transactions {
		if _, ok := t.offsets[entry]; ok {
			return true
		}
	}
	return false
}

// TimeOut aborts each transaction that has been open for ageMs or longer and
// fences its producer. It returns how many there were.
func (l *Log) TimeOut(ageMs int64) (count int) {
	defer l.change()()
	for _, id := range slices.Sorted(maps.Keys(l.transactions)) {
		if t := l.transactions[id]; t.open() && l.wallMs()-t.beganMs >= ageMs {
			l.fence(t)
			count++
		}
	}
	return count
}

// EndTxn is a request to end a transaction that the network has held back. It
// names a producer's epoch, but not which of its transactions it was meant for.
type EndTxn struct {
	producer *Producer
	result   outcome
}

// Arrive delivers the request and reports whether it ended a transaction.
func (e EndTxn) Arrive() bool {
	p := e.producer
	defer p.log.change()()
	return !p.fenced() && p.transaction.open() && p.log.end(p.transaction, e.result) == nil
}
