package idempotent_test

import (
	"context"
	"database/sql"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/kafka-dedup/consumer"
	"example.com/kafka-dedup/consumer/idempotent"
	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/internal/testkit/testservers"
)

const addEffect = "INSERT INTO effects VALUES ($1)"

// sqlStore adds a row to the table effects in each call of the handler.
func sqlStore(db *sql.DB) store {
	return func(o options, handler consumer.Handler) (consumer.Handler, error) {
		markers, err := idempotent.NewSQL(context.Background(), db, o)
		if err != nil {
			return nil, err
		}
		return markers.Wrap(func(ctx context.Context, tx *sql.Tx, record consumer.Record) error {
			if _, err := tx.ExecContext(ctx, addEffect, record.Group); err != nil {
				return err
			}
			return handler(ctx, record)
		}), nil
	}
}

type database struct {
	*sql.DB
	url string
}

func (d database) exec(t *testing.T, statement string) {
	t.Helper()
	_, err := d.Exec(statement)
	expect.NoError(t, err)
}

func (d database) expectEffects(t trial, want int) {
	t.Helper()
	var count int
	expect.NoError(t, d.QueryRow("SELECT count(*) FROM effects WHERE of_group = $1", t.record.Group).Scan(&count))
	expect.Equal(t, "effects", count, want)
}

func TestSQL(t *testing.T) {
	t.Parallel()
	var d database
	d.DB, d.url = testservers.StartPostgres(t)
	d.exec(t, "CREATE TABLE effects (of_group text)")
	t.Run("copies start together", d.testStartTogether)
	testStore(t, sqlStore(d.DB))
	t.Run("dead claimants", d.testDeadClaimants)
	t.Run("the caller's transaction", d.testCallersTransaction)
	t.Run("purge", d.testPurge)
	t.Run("failed look-up", func(t *testing.T) {
		d.exec(t, "ALTER TABLE dedup_markers_v1 RENAME expires_at TO broken")
		trial := newTrial(t, sqlStore(d.DB))
		testFailedLookup(trial)
		d.expectEffects(trial, 1)
	})
}

func (d database) testStartTogether(t *testing.T) {
	var copies errgroup.Group
	for range 8 {
		copies.Go(func() error {
			_, err := idempotent.NewSQL(t.Context(), d.DB, options{})
			return err
		})
	}
	expect.NoError(t, copies.Wait())
}

func (d database) testDeadClaimants(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGSTOP} {
		d.exec(t, "TRUNCATE effects, dedup_markers_v1")
		trial, claimant := startClaimant(t, sqlStore(d.DB), d.url)
		expect.NoError(t, claimant.Signal(signal))
		trial.expect("true false", trial.runs(options{}), trial.runs(options{}))
		d.expectEffects(trial, 1)
	}
}

func (d database) testCallersTransaction(t *testing.T) {
	markers, err := idempotent.NewSQL(t.Context(), d.DB, options{})
	expect.NoError(t, err)
	trial := newTrial(t, sqlStore(d.DB))
	transact := func(end func(*sql.Tx) error, results ...error) {
		tx, err := d.Begin()
		expect.NoError(t, err)
		for _, result := range results {
			expect.Equal(t, "the error", markers.Once(t.Context(), tx, trial.record, func() error {
				_, err := tx.Exec(addEffect, trial.record.Group)
				expect.NoError(t, err)
				return result
			}), result)
		}
		expect.NoError(t, end(tx))
	}
	transact((*sql.Tx).Rollback, nil)
	transact((*sql.Tx).Commit, errBug)
	d.expectEffects(trial, 0)
	transact((*sql.Tx).Commit, errBug, nil, nil)
	transact((*sql.Tx).Commit, nil)
	d.expectEffects(trial, 1)
}

func (d database) testPurge(t *testing.T) {
	markers, err := idempotent.NewSQL(t.Context(), d.DB, options{})
	expect.NoError(t, err)
	trial := newTrial(t, sqlStore(d.DB))
	trial.expect("true true", trial.runs(options{}), trial.at(2).runs(options{TTL: time.Millisecond}))
	expect.Eventually(t, "the expired marker to be deleted", func() bool {
		deleted, err := markers.Purge(t.Context())
		expect.NoError(t, err)
		return deleted == 1
	})
	trial.expect("false", trial.runs(options{}))
}
