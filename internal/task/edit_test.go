package task

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/semaphore"

	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/recovery"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/internal/store/memdb"
	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/stream"
)

// commitsThrough gives each commit of a cluster's producers to a function.
type commitsThrough struct {
	kafka.Cluster
	through func(commit func() error) error
}

type committer struct {
	kafka.Producer
	commitsThrough commitsThrough
}

func (c commitsThrough) Fence(ctx context.Context, partition int32) (kafka.Producer, error) {
	producer, err := c.Cluster.Fence(ctx, partition)
	return committer{producer, c}, err
}

func (c committer) Commit(ctx context.Context) error {
	return c.commitsThrough.through(func() error { return c.Producer.Commit(ctx) })
}

// An id was preloaded and forgotten while the partitions were behind, and has then passed on another.
func TestAnIDThatIsTakenInAfterItWasForgottenKeepsItsClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log, disk := newLog(t, 1), &memdb.Dir{}
		log.CreateTopic("state", 1, nil)
		open := func() *recovery.Partition {
			state := newState(log.Client("p", "in"), dedup.New(dedup.Fields("key"), dedup.Options{Window: time.Hour}), disk)
			state.Spec.StateTopic = "state"
			return state
		}
		ago := func(hours time.Duration) int64 { return time.Now().Add(-hours * time.Hour).UnixMilli() }
		run := func(key string, timestampMs int64) {
			offset, err := log.Append("in", 0, stream.Record{Key: []byte(key), TimestampMs: timestampMs})
			expect.NoError(t, errors.Join(err, runUntil(t, open(), offset+1, time.Minute)))
		}
		edit := func(kind mark.EditKind, offset, clock int64) {
			state := open()
			digest, err := state.Spec.Digest([]string{"X"})
			expect.NoError(t, err)
			editor := New(state, Options{Until: NoEnd, Rebuilds: semaphore.NewWeighted(1)})
			_, err = editor.Edit(t.Context(), Edit{Kind: kind, Piece: func(*store.Store, uint64) (store.Piece, error) {
				return store.Piece{IDs: []store.Entry{{Digest: digest, Offset: offset, Clock: clock}}, Done: 1}, nil
			}})
			expect.NoError(t, errors.Join(err, state.Store().Save(), state.Close()))
		}
		run("A", ago(9))
		edit(mark.Remember, store.Preloaded, ago(0))
		run("B", ago(8))
		edit(mark.Forget, 0, 0)
		edit(mark.TakeIn, store.TakenIn, ago(8)-1)
		run("X", ago(8))
		expectOutput(t, log, 3)
		run("C", ago(6))
		run("X", ago(6))
		expectOutput(t, log, 5)
	})
}

// The piece's commit fails, and the owner gets a record before the next attempt.
func TestAForgetThatTheOwnerInterrupts(t *testing.T) {
	for name, test := range map[string]struct {
		committed bool
		meanwhile string
		// want counts the output after each id has come once more.
		want int
	}{
		"an id that has first passed meanwhile is forgotten": {false, "1", 4},
		"one that has passed again is not forgotten twice":   {true, "0", 3},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				log := newLog(t, 1)
				log.CreateTopic("state", 1, nil)
				through := func(cluster kafka.Cluster) *recovery.Partition {
					state := newState(cluster, byKey, &memdb.Dir{})
					state.Spec.StateTopic = "state"
					return state
				}
				run := func(keys ...string) {
					for _, key := range keys {
						_, err := log.Append("in", 0, stream.Record{Key: []byte(key)})
						expect.NoError(t, err)
					}
					input, err := log.Bounds("in", 0)
					expect.NoError(t, errors.Join(err, runUntil(t, through(log.Client("p", "in")), input.End, time.Minute)))
				}
				run()
				pieces, failed := 0, false
				state := through(commitsThrough{log.Client("p", "in"), func(commit func() error) error {
					if pieces == 0 || failed {
						return commit()
					}
					if failed = true; test.committed {
						expect.NoError(t, commit())
					}
					run(test.meanwhile)
					return errors.New("injected")
				}})
				editor := New(state, Options{Until: NoEnd, Rebuilds: semaphore.NewWeighted(1)})
				_, err := editor.Edit(t.Context(), Edit{Kind: mark.Forget, WallMs: 1, Piece: func(*store.Store, uint64) (piece store.Piece, _ error) {
					pieces++
					for _, key := range []string{"0", "1"} {
						digest, err := state.Spec.Digest([]string{key})
						expect.NoError(t, err)
						piece.IDs = append(piece.IDs, store.Entry{Digest: digest})
					}
					piece.Done = 1
					return piece, nil
				}})
				expect.NoError(t, errors.Join(err, state.Close()))
				run("0", "1")
				expectOutput(t, log, test.want)
			})
		})
	}
}
