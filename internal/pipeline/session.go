package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/kafka/confluent"
	"example.com/kafka-dedup/internal/kafka/faults"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/recovery"
	"example.com/kafka-dedup/internal/stall"
	"example.com/kafka-dedup/internal/store"
)

// An address that has never worked is given up on after so many tries. They are
// counted, not timed, since the process may be paused meanwhile.
const (
	unprovenTries = 5
	tryFor        = 3 * time.Second
)

// Session is a pipeline's connection to its cluster, as every command needs it.
type Session struct {
	Config
	Client *confluent.Client
	// Cluster is Client as the protocol sees it.
	Cluster kafka.Cluster
	// InputPartitions is the input's partition count when the session began.
	InputPartitions int32

	budget budget
	memory *store.Memory
	files  files
	// renamed holds the sessions that Under has opened, by name.
	renamed map[string]*Session
}

// Connect completes config and describes the input. It changes nothing, and
// gives up on brokers that do not answer.
func Connect(ctx context.Context, config Config) (*Session, error) {
	if err := config.Complete(); err != nil {
		return nil, err
	}
	return connect(ctx, config.SecondStage(), false)
}

// ConnectWorker is Connect for a process that holds the state directory, with a
// complete config. It waits for ever for brokers that have answered it before.
func ConnectWorker(ctx context.Context, config Config) (*Session, error) {
	s, err := connect(ctx, config.SecondStage(), config.hasReachedBrokers())
	if err != nil {
		return nil, err
	}
	config.noteReachedBrokers()
	if err := s.FileShortage(); err != nil && len(s.Partitions) > 0 {
		s.Close()
		return nil, err
	}
	return s, nil
}

// connect waits for the brokers for ever if they are known to be right.
func connect(ctx context.Context, config Config, proven bool) (*Session, error) {
	s, err := newSession(config)
	if err != nil {
		return nil, err
	}
	if err := s.start(ctx, proven); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// newSession does not wait for a broker.
func newSession(config Config) (*Session, error) {
	client, err := confluent.Connect(confluent.Options{
		Brokers: config.Brokers, Name: config.Name, Input: config.Input, Output: config.Output, Settings: config.Settings,
		TransactionTimeout: max(30*time.Second, 3*config.CommitInterval), Log: config.Log,
	})
	if err != nil {
		return nil, err
	}
	s := &Session{Config: config, Client: client, Cluster: faults.Wrap(client)}
	if s.Routes {
		s.Cluster = kafka.Routed(s.Cluster, s.Output)
	}
	return s, nil
}

func (s *Session) start(ctx context.Context, proven bool) error {
	if err := s.describeInput(ctx, proven); err != nil {
		return err
	}
	if err := s.planFiles(); err != nil {
		return err
	}
	s.divideMemory()
	return s.Client.Start(s.budget.buffers())
}

func (s *Session) describeInput(ctx context.Context, proven bool) error {
	for began, failures := time.Now(), 0; ; {
		brief, cancel := context.WithTimeout(ctx, tryFor)
		input, err := s.Client.Topic(brief, s.Input)
		waited := time.Since(began)
		switch {
		case err == nil:
			cancel()
			s.InputPartitions = input.Partitions
			return s.checkPartitions()
		case errors.Is(err, kafka.ErrNoTopic) && waited > time.Second && s.Whole != nil && !s.Routes:
			err = fmt.Errorf("the intermediate topic %s does not exist on %s, so the pipeline has not run with --repartition", s.Input, s.Brokers)
		case errors.Is(err, kafka.ErrNoTopic) && waited > time.Second:
			err = fmt.Errorf("the input topic %s does not exist on %s; create it, or check --input", s.Input, s.Brokers)
		case errors.Is(err, kafka.ErrNoTopic):
			// A broker hears of a new topic a moment after it was created.
			time.Sleep(100 * time.Millisecond)
			err = nil
		case kafka.IsDenied(err):
		case s.Client.Refusal() != nil:
			err = fmt.Errorf("connecting to %s: %w", s.Brokers, s.Client.Refusal())
		case !proven && failures+1 >= unprovenTries:
			err = fmt.Errorf("no answer from %s; check --brokers and the security settings: %w", s.Brokers, cmp.Or(s.Client.LastError(), err))
		default:
			failures++
			<-brief.Done()
			stall.Of(ctx).Note(stall.Brokers, s.describeOutage(err))
			s.Log.Warn("waiting for the brokers; if they are up, check --brokers and the security settings",
				"brokers", s.Brokers, "error", cmp.Or(s.Client.LastError(), err))
			err = nil
		}
		cancel()
		if err = cmp.Or(ctx.Err(), err); err != nil {
			return err
		}
	}
}

func (s *Session) checkPartitions() error {
	for _, partition := range s.Partitions {
		if partition < 0 || partition >= s.InputPartitions {
			return fmt.Errorf("--partitions names %d, but topic %s has partitions 0 to %d", partition, s.Input, s.InputPartitions-1)
		}
	}
	return nil
}

// Chosen returns the partitions of --partitions, or else all of them.
func (s *Session) Chosen() []int32 { return ChosenOr(s.Partitions, s.All()) }

// All returns the input's partitions.
func (s *Session) All() []int32 {
	all := make([]int32, s.InputPartitions)
	for i := range all {
		all[i] = int32(i)
	}
	return all
}

// Partition returns the means to rebuild a partition's store. Close it, then
// release its Share.
func (s *Session) Partition(number int32) *recovery.Partition {
	return &recovery.Partition{
		Cluster: s.Cluster, Spec: &s.Spec, Number: number, Disk: faults.WrapDisk(s.Cluster, number, s.StoreDir(number)), Share: s.memory.Share(),
		Backups: s.backupsFor(number, s.StoreDir(number)),
		WallMs:  func() int64 { return time.Now().UnixMilli() }, Log: s.Log.With("partition", number),
	}
}

// CommittedMark returns the mark of a partition's last commit, or nil if the
// group has none or something else has set its offset.
func (s *Session) CommittedMark(ctx context.Context, number int32) (*mark.Mark, error) {
	committed, err := s.Client.Committed(ctx, number)
	if err != nil {
		return nil, err
	}
	m, err := mark.Parse(committed.Metadata)
	if errors.Is(err, mark.ErrNotMark) {
		return nil, nil
	}
	return m, err
}

// HeapBytes is the Go heap's part of the memory budget.
func (s *Session) HeapBytes() int64 { return s.budget.heapBytes() }

// RebuildsAtOnce is how many stores the memory budget lets be rebuilt together.
func (*Session) RebuildsAtOnce() int { return concurrentRebuilds }

// Under returns the session that the pipeline has under another name. It ends
// with this one. One goroutine calls it at a time.
func (s *Session) Under(ctx context.Context, name string) (*Session, error) {
	if other := s.renamed[name]; other != nil {
		return other, nil
	}
	config := s.Config
	config.Name = name
	other, err := connect(ctx, config, false)
	if err != nil {
		return nil, err
	}
	if s.renamed == nil {
		s.renamed = map[string]*Session{}
	}
	s.renamed[name] = other
	return other, nil
}

// Close ends the session.
func (s *Session) Close() {
	for _, other := range s.renamed {
		other.Close()
	}
	s.Client.Close()
}
