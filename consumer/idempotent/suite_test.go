package idempotent_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"example.com/kafka-dedup/consumer"
	"example.com/kafka-dedup/consumer/idempotent"
	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/stream"
)

var (
	errBug = errors.New("a bug")
	groups atomic.Int32
)

type options = idempotent.Options

// store wraps handlers with the markers of one back end.
type store func(options, consumer.Handler) (consumer.Handler, error)

// trial is one test's view of a store, with a group of its own.
type trial struct {
	*testing.T
	store  store
	record consumer.Record
}

func newTrial(t *testing.T, s store) trial {
	return trial{t, s, consumer.Record{
		Record:         stream.Record{Key: []byte("k"), Value: []byte(`{"id": 7}`), Offset: 1},
		TopicPartition: consumer.TopicPartition{Topic: "orders"}, Group: fmt.Sprint("group-", groups.Add(1)),
	}}
}

func (t trial) wrap(o options, effect func() error) consumer.Handler {
	t.Helper()
	handler, err := t.store(o, func(context.Context, consumer.Record) error { return effect() })
	expect.NoError(t, err)
	return handler
}

// runs handles the trial's record, and says whether the effect happened.
func (t trial) runs(o options) (ran bool) {
	t.Helper()
	expect.NoError(t, t.wrap(o, func() error { ran = true; return nil })(t.Context(), t.record))
	return ran
}

func (t trial) with(change func(*consumer.Record)) trial {
	change(&t.record)
	return t
}

func (t trial) at(offset int64) trial { return t.with(func(r *consumer.Record) { r.Offset = offset }) }

// expect wants the runs, in turn, to have had an effect or not.
func (t trial) expect(want string, ran ...bool) {
	t.Helper()
	expect.Equal(t, "ran", fmt.Sprint(ran), "["+want+"]")
}

// testStore is the behaviour that all back ends share.
func testStore(t *testing.T, s store) {
	for name, test := range map[string]func(trial){
		"ids": testIDs, "namespaces": testNamespaces, "switches": testSwitches, "expiry": testExpiry,
		"failures": testFailures, "rivals": testRivals, "waiting": testWaitEndsWithTheContext,
	} {
		t.Run(name, func(t *testing.T) { test(newTrial(t, s)) })
	}
}

func testIDs(t trial) {
	recreated := t.with(func(r *consumer.Record) { r.TimestampMs++ })
	otherPartition := t.with(func(r *consumer.Record) { r.Partition++ })
	t.expect("true false true true true", t.runs(options{}), t.runs(options{}), t.at(2).runs(options{}), otherPartition.runs(options{}), recreated.runs(options{}))

	fields := options{Fields: []string{"key", "json:id"}}
	otherKey := t.with(func(r *consumer.Record) { r.Key = []byte("other") })
	t.expect("true false true", t.runs(fields), t.at(2).runs(fields), otherKey.runs(fields))

	function := options{ID: func(r consumer.Record) (string, error) { return string(r.Key), nil }}
	t.expect("true false true", t.runs(function), t.at(2).runs(function), otherKey.runs(function))

	reports := 0
	absent := options{Fields: []string{"header:none"}, OnError: func(consumer.Record, error) { reports++ }}
	t.expect("true true false", t.at(3).runs(absent), t.at(4).runs(absent), t.at(3).runs(absent))
	expect.Equal(t, "reports", reports, 3)

	failing := options{ID: func(consumer.Record) (string, error) { return "", errBug }}
	expect.Error(t, t.wrap(failing, nil)(t.Context(), t.record), "making the record's id: a bug")
}

func testNamespaces(t trial) {
	group := t.record.Group
	in := func(group string) trial { return t.with(func(r *consumer.Record) { r.Group = group }) }
	t.expect("true true true", t.runs(options{}), t.runs(options{Prefix: "other"}), in(group+"x").runs(options{}))
	t.expect("true true", in("b:"+group).runs(options{Prefix: "a"}), t.runs(options{Prefix: "a:b"}))
}

func testSwitches(t trial) {
	off, unchecked, unmarked := options{Disabled: true}, options{SkipCheck: true}, options{SkipMarking: true}
	t.expect("true true true", t.runs(off), t.runs(unmarked), t.runs(unmarked))
	t.expect("true true false", t.runs(unchecked), t.runs(unchecked), t.runs(options{}))
	t.expect("false true", t.runs(unmarked), t.runs(off))
}

func testExpiry(t trial) {
	const ttl = 300 * time.Millisecond
	started := time.Now()
	t.expect("true", t.runs(options{TTL: ttl}))
	expect.Eventually(t, "the marker to expire", func() bool { return t.runs(options{}) })
	expect.Equal(t, "it lasted its TTL", time.Since(started) >= ttl-time.Millisecond, true)
	t.expect("false", t.runs(options{}))
}

func testFailures(t trial) {
	patient := options{ClaimTTL: time.Hour} // A claim that was kept would hold the test up.
	expect.Equal(t, "the error", t.wrap(patient, func() error { return errBug })(t.Context(), t.record), errBug)
	func() {
		defer func() { expect.Equal(t, "the panic", fmt.Sprint(recover()), errBug.Error()) }()
		expect.NoError(t, t.wrap(patient, func() error { panic(errBug) })(t.Context(), t.record))
	}()
	t.expect("true false", t.runs(patient), t.runs(patient))
}

// testRivals has eight consumers meet one id. The first fails, so the second
// must run, and the others must wait for both.
func testRivals(t trial) {
	var calls, succeeded atomic.Int32
	handler := t.wrap(options{}, func() error {
		call := calls.Add(1)
		if time.Sleep(50 * time.Millisecond); call == 1 {
			return errBug
		}
		succeeded.Add(1)
		return nil
	})
	var rivals sync.WaitGroup
	for range 8 {
		rivals.Go(func() {
			if err := handler(t.Context(), t.record); !errors.Is(err, errBug) && (err != nil || succeeded.Load() != 1) {
				t.Errorf("a consumer went on with %v after %d successes", err, succeeded.Load())
			}
		})
	}
	rivals.Wait()
	expect.Equal(t, "calls", calls.Load(), 2)
}

func testWaitEndsWithTheContext(t trial) {
	expect.NoError(t, t.wrap(options{}, func() error {
		t.expectToWait(200 * time.Millisecond)
		return nil
	})(t.Context(), t.record))
}

// expectToWait wants another's claim to hold the record up for so long.
func (t trial) expectToWait(limit time.Duration) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	defer cancel()
	err := t.wrap(options{IgnoreLookupErrors: true}, func() error { return errBug })(ctx, t.record)
	if err == nil || errors.Is(err, errBug) || ctx.Err() == nil {
		t.Fatalf("a claimed record ended with %v", err)
	}
}

// testFailedLookup needs a store that fails.
func testFailedLookup(t trial) {
	expect.Error(t, t.wrap(options{}, nil)(t.Context(), t.record), "looking up the record's marker")
	var reported error
	t.expect("true", t.runs(options{IgnoreLookupErrors: true, OnError: func(_ consumer.Record, err error) { reported = errors.Join(reported, err) }}))
	expect.Error(t, reported, "looking up the record's marker")
}
