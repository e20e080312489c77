package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/kafka-dedup/internal/config/setting"
	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/kafka/confluent"
	"example.com/kafka-dedup/internal/kafka/faults"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/recovery"
	"example.com/kafka-dedup/internal/stall"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/internal/store/memdb"
	"example.com/kafka-dedup/internal/store/rocks"
)

// An address that has never worked gets unprovenTries tries. They are counted and
// not timed, since the process may be paused meanwhile.
const (
	unprovenTries = 5
	tryFor        = 3 * time.Second
)

// Session connects one stage of a pipeline to its cluster, for one input. That of a set of
// inputs only lists them, and lends its connection to theirs.
type Session struct {
	Config Config
	Client *confluent.Client
	// Cluster is Client in the form that tasks use.
	Cluster kafka.Cluster
	// InputPartitions is the input's partition count when the session began.
	InputPartitions int32

	// inputID is the input's topic id at that time.
	inputID string

	*resources
	stateTopics stateTopics
	// renamed holds the sessions that Under has opened, by name.
	renamed map[string]*Session
}

// resources are what the sessions of one connection share.
type resources struct {
	budget budget
	memory *store.Memory
	files  files
	fences recovery.Fences
	// lender, unless nil, owns the connection, which then outlasts the sessions.
	lender *lender
}

// Connect completes config and describes the input. It changes nothing, and
// gives up on brokers that do not answer.
func Connect(ctx context.Context, config Config) (*Session, error) {
	if err := config.Complete(); err != nil {
		return nil, err
	}
	if config.HasManyInputs() {
		return nil, UsageError{setting.Input.Errorf("this works on one input at a time; name one")}
	}
	return connect(ctx, config.SecondStage(), false)
}

// connectMany is connect for a set of inputs.
func connectMany(ctx context.Context, config Config, proven bool) (_ *Session, found Selection, err error) {
	s, err := NewSession(config)
	if err != nil {
		return nil, found, err
	}
	err = s.awaitBrokers(ctx, proven, func(brief context.Context) error {
		_, err := s.Client.ListTopics(brief)
		return err
	})
	if err == nil {
		err = s.retryOutages(ctx, func(ctx context.Context, s *Session) (err error) {
			found, err = s.Select(ctx, nil)
			return err
		})
	}
	if err == nil {
		err = s.prepare(found.partitions())
	}
	if err != nil {
		s.Close()
		return nil, found, err
	}
	return s, found, nil
}

// connectLike is connectMany for another stage of a pipeline whose inputs have been found.
func connectLike(config Config, found Selection) (*Session, error) {
	s, err := NewSession(config)
	if err != nil {
		return nil, err
	}
	if err := s.prepare(found.partitions()); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Beside returns the session of another input of the same stage. It shares this one's
// connection and memory, and is not closed. proven is as for Start.
func (s *Session) Beside(ctx context.Context, config Config, proven bool) (*Session, error) {
	other := newSession(config, s.Client.For(config.Input, config.Output), s.resources)
	return other, other.describeInput(ctx, proven)
}

func connect(ctx context.Context, config Config, proven bool) (*Session, error) {
	s, err := NewSessionIn(ctx, config)
	if err != nil {
		return nil, err
	}
	if err := s.Start(ctx, proven); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// NewSession does not wait for a broker. Call Start next.
func NewSession(config Config) (*Session, error) {
	client, err := confluent.Connect(confluent.Options{
		Brokers: config.Brokers, Name: config.Name, Input: config.Input, Output: config.Output, Settings: config.Settings,
		ByTopic: config.Feed != "" || config.HasManyInputs(), TransactionTimeout: max(30*time.Second, 3*config.CommitInterval), Log: config.Log,
	})
	if err != nil {
		return nil, err
	}
	return newSession(config, client, &resources{}), nil
}

func newSession(config Config, client *confluent.Client, shared *resources) *Session {
	s := &Session{Config: config, Client: client, Cluster: faults.Wrap(client), resources: shared, renamed: map[string]*Session{}}
	s.stateTopics.session = s
	if s.Config.Routes {
		s.Cluster = kafka.Routed(s.Cluster, s.Config.Output)
	}
	return s
}

// Start describes the input and divides the memory. With proven, the address is known
// to be right, and Start waits for the brokers without a limit.
func (s *Session) Start(ctx context.Context, proven bool) error {
	if s.lender != nil {
		return s.lender.start(ctx, s)
	}
	if err := s.describeInput(ctx, proven); err != nil {
		return err
	}
	return s.prepare(len(s.Chosen()))
}

// prepare takes the number of partitions that the process may be given.
func (s *Session) prepare(partitions int) error {
	if err := s.planFiles(partitions); err != nil {
		return err
	}
	s.divideMemory(partitions)
	return s.Client.Start(s.budget.buffers())
}

func (s *Session) describeInput(ctx context.Context, proven bool) error {
	for began := time.Now(); ; time.Sleep(100 * time.Millisecond) {
		err := s.awaitBrokers(ctx, proven, func(brief context.Context) error {
			input, err := s.Client.Topic(brief, s.Config.Input)
			s.InputPartitions, s.inputID = input.Partitions, input.ID
			return err
		})
		switch {
		case err == nil:
			return s.checkPartitions()
		case !errors.Is(err, kafka.ErrNoTopic):
			return err
		case time.Since(began) <= time.Second: // A broker hears of a new topic a moment after it was created.
		case s.Config.Whole != nil && !s.Config.Routes:
			return setting.Repartition.Errorf("the intermediate topic %s does not exist on %s, so the pipeline has not run with repartitioning", s.Config.Input, s.Config.Brokers)
		default:
			return missingInput(s.Config.Input, s.Config.Brokers)
		}
	}
}

func missingInput(topic, brokers string) error {
	return setting.Input.Errorf("the input topic %s does not exist on %s; create it, or check its name", topic, brokers)
}

// awaitBrokers asks until they answer, if only that a topic is missing or denied.
func (s *Session) awaitBrokers(ctx context.Context, proven bool, ask func(brief context.Context) error) error {
	for failures := 1; ; failures++ {
		brief, cancel := context.WithTimeout(ctx, tryFor)
		err := ask(brief)
		switch {
		case err == nil:
			cancel()
			return nil
		case errors.Is(err, kafka.ErrNoTopic), kafka.IsDenied(err):
		case s.Client.Refusal() != nil:
			err = fmt.Errorf("connecting to %s: %w", s.Config.Brokers, s.Client.Refusal())
		case !proven && failures >= unprovenTries:
			err = setting.Brokers.Errorf("no answer from %s; check the address and the security settings: %w", s.Config.Brokers, cmp.Or(s.Client.LastError(), err))
		default:
			<-brief.Done()
			stall.Of(ctx).Note(stall.Brokers, s.describeOutage(err))
			s.Config.Log.Warn("waiting for the brokers; if they are up, check the address and the security settings",
				"brokers", s.Config.Brokers, "error", cmp.Or(s.Client.LastError(), err), setting.Attr(setting.Brokers))
			err = nil
		}
		cancel()
		if err = cmp.Or(ctx.Err(), err); err != nil {
			return err
		}
	}
}

func (s *Session) checkPartitions() error {
	for _, partition := range s.Config.Partitions {
		if partition < 0 || partition >= s.InputPartitions {
			return setting.Partitions.Errorf("partition %d was chosen, but topic %s has partitions 0 to %d", partition, s.Config.Input, s.InputPartitions-1)
		}
	}
	return nil
}

// Chosen returns Config.Partitions, or else all of them.
func (s *Session) Chosen() []int32 { return ChosenOr(s.Config.Partitions, s.All()) }

// EachChosen calls do for each of Chosen, with its index there, for at most limit
// of them at once. It returns the first error, which also ends the context of the other calls.
func (s *Session) EachChosen(ctx context.Context, limit int, do func(ctx context.Context, i int, number int32) error) error {
	calls, ctx := errgroup.WithContext(ctx)
	calls.SetLimit(limit)
	for i, number := range s.Chosen() {
		calls.Go(func() error { return do(ctx, i, number) })
	}
	return calls.Wait()
}

// All returns the input's partitions.
func (s *Session) All() []int32 { return numbersBelow(s.InputPartitions) }

func numbersBelow(count int32) []int32 {
	all := make([]int32, count)
	for i := range all {
		all[i] = int32(i)
	}
	return all
}

// Partition returns the means to rebuild a partition's store. Close it and
// release its Share, as Release does.
func (s *Session) Partition(number int32) *recovery.Partition {
	return &recovery.Partition{
		Cluster: s.Cluster, Spec: &s.Config.Spec, Number: number, Disk: faults.WrapDisk(s.Cluster, number, s.Config.StoreDir(number)), Share: s.memory.Share(),
		Fences: &s.fences, StateTopics: &s.stateTopics, Backups: s.Config.backupsFor(number, s.Config.StoreDir(number)),
		WallMs: func() int64 { return time.Now().UnixMilli() }, Log: s.Config.Log.With("partition", number),
	}
}

// committedMark returns the mark of a partition's last commit, or nil if none can be read.
func (s *Session) committedMark(ctx context.Context, number int32) *mark.Mark {
	committed, err := s.Client.Committed(ctx, number)
	if err != nil {
		return nil
	}
	return committed.Mark()
}

// ReadOnly is Partition for reading the store, also while a task has it open.
func (s *Session) ReadOnly(number int32) *recovery.Partition {
	state := s.Partition(number)
	state.Disk = &rocks.ReadOnly{Dir: s.Config.StoreDir(number)}
	if _, err := os.Stat(string(s.Config.StoreDir(number))); err != nil {
		state.Disk = new(memdb.Dir) // An unusable state directory must not look like a damaged store.
	}
	return state
}

// Release closes a partition whose store was only read, and frees its share of the memory.
func Release(state *recovery.Partition) {
	_ = state.Close() // There is nothing to save.
	state.Share.Release()
}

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
	s.renamed[name] = other
	return other, nil
}

// Close ends the session.
func (s *Session) Close() {
	for _, other := range s.renamed {
		other.Close()
	}
	if s.lender == nil {
		s.Client.Close()
		s.files.plan(0)
	}
}
