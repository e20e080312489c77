package pipeline

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/kafka/confluent"
	"example.com/kafka-dedup/internal/stage/repartition"
	"example.com/kafka-dedup/internal/stall"
	"example.com/kafka-dedup/internal/wait"
)

// This file gives a pipeline its feeds: at the start, and as topics come and go.

// opensAtOnce bounds the requests that create topics.
const opensAtOnce = 8

// discoverEvery is 10 s, unless a test has shortened stall.Patience.
func discoverEvery() time.Duration { return 2 * ObserveEvery() }

// inputPatience is how long one of many inputs is tried during an outage, before the others get their turn.
func inputPatience() time.Duration { return stall.Patience() / 2 }

// Steps prepare the main stage for each input: before its topics are created, and once they exist.
type Steps struct{ BeforeTopics, AfterTopics Step }

// Step prepares a stage, or refuses its start. After an outage it is called again.
type Step func(context.Context, *Session) error

// Open connects and prepares the topics. The config must be complete, and the caller must
// hold the lock on the state directory. Of many inputs, one that can be read is enough. So
// is a pattern that matches none yet, unless the pipeline is to exit at the end.
func Open(ctx context.Context, config Config, steps Steps) (_ *Pipeline, err error) {
	p := &Pipeline{config: config, steps: steps}
	defer func() {
		if err != nil {
			p.Close()
		}
	}()
	if !config.HasManyInputs() {
		return p, p.openInput(ctx, config)
	}
	var found Selection
	if p.lister, found, err = connectMany(ctx, config.SecondStage(), config.hasReached()); err != nil {
		return nil, err
	}
	config.noteReached()
	p.atStart, p.beganMs = maps.Clone(found.Partitions), config.noteBeginning()
	if !config.Merges {
		p.Main = newGroup(ctx, p.lister)
	}
	if config.Repartition {
		router, err := connectLike(config.FirstStage(), found)
		if err != nil {
			return nil, err
		}
		p.Router = newGroup(ctx, router)
	}
	return p, p.awaitInputs(ctx, found)
}

// awaitInputs returns once some input can be read. It waits out an outage, as the start of a single input does.
func (p *Pipeline) awaitInputs(ctx context.Context, found Selection) error {
	for p.takeUp(ctx, found); ctx.Err() == nil; found = p.discover(ctx, found) {
		faults, outage := p.trouble.faults(), false
		for _, fault := range faults {
			if _, usage := errors.AsType[UsageError](fault); usage {
				return fault
			}
			outage = outage || confluent.IsOutage(fault)
		}
		switch running := len(p.inputs()) > 0; {
		case running && (!outage || !p.config.ExitAtEnd):
			return nil
		case outage:
		case len(faults) > 0 || p.config.ExitAtEnd:
			return cmp.Or(joinFaults(faults), p.config.NoInputError(found))
		default:
			stall.Of(ctx).Note(stall.Input, p.config.NoInputError(found).Error())
		}
		wait.Sleep(ctx, ObserveEvery())
	}
	return ctx.Err()
}

// inputs returns those that have feeds, in order.
func (p *Pipeline) inputs() []string { return p.Groups()[0].Topics() }

// discoverPeriodically takes up new topics and lets go of deleted ones, until ctx ends.
func (p *Pipeline) discoverPeriodically(ctx context.Context, changed func()) {
	var last Selection
	for wait.Sleep(ctx, discoverEvery()) {
		before := p.inputs()
		last = p.discover(ctx, last)
		if slices.Equal(before, p.inputs()) {
			continue
		}
		for _, g := range p.Groups() {
			g.Session.files.plan(int(g.budget().partitions))
			g.Session.warnOfShortMemory(g.budget())
		}
		changed()
	}
}

// discover lets go of a topic that the last selection lacked too, since a broker that has just
// started may deny one. After an error it returns that selection.
func (p *Pipeline) discover(ctx context.Context, last Selection) Selection {
	found, err := p.lister.Select(ctx, p.inputs())
	if err != nil {
		if ctx.Err() == nil {
			p.trouble.noteBlind(&p.config, err)
		}
		return last
	}
	for _, input := range p.inputs() {
		if found.Partitions[input] == 0 && last.Partitions != nil && last.Partitions[input] == 0 {
			p.config.Log.Warn("the input has been deleted, or hidden from the Kafka user, and is no longer read; its stores are kept", "input", input)
			p.closeInput(input)
		}
	}
	p.closeDrained(ctx, found)
	p.takeUp(ctx, found)
	return found
}

// takeUp opens the inputs that have no feeds yet, and notes why it cannot.
func (p *Pipeline) takeUp(ctx context.Context, found Selection) {
	running, faults := p.inputs(), maps.Clone(found.Refused)
	fresh := slices.DeleteFunc(slices.Clone(found.Inputs), func(input string) bool {
		_, runs := slices.BinarySearch(running, input)
		return runs
	})
	if p.beganMs > 0 && (found.beganMs == 0 || p.beganMs < found.beganMs) {
		found.beganMs = p.beganMs
	}
	var mutex sync.Mutex
	var opening errgroup.Group
	opening.SetLimit(opensAtOnce)
	var tooMany error
	if p.config.Merges {
		// The first creates the intermediate topic, with its own partition count.
		slices.SortStableFunc(fresh, func(a, b string) int { return cmp.Compare(found.Partitions[b], found.Partitions[a]) })
		opening.SetLimit(1)
		tooMany = repartition.CheckMerge(found.Inputs, found.Partitions)
	}
	for _, input := range fresh {
		opening.Go(func() error {
			err := tooMany
			if err == nil {
				config := p.config.For(input)
				if config.Start = p.config.startOf(input, found, p.atStart); config.Merges {
					config.Inputs, config.Merged = found.Inputs, p.routedInputs
				}
				err = p.openInput(ctx, config)
			}
			mutex.Lock()
			defer mutex.Unlock()
			if err != nil {
				faults[input] = err
			} else {
				stall.Of(ctx).Restart() // Thousands take minutes, in which the brokers do answer.
			}
			return nil
		})
	}
	if _ = opening.Wait(); ctx.Err() == nil { // The calls return no error.
		p.trouble.note(&p.config, found, faults, len(p.inputs()))
	}
}

// openInput gives each stage its feed. Where inputs merge, the main stage has one for all.
func (p *Pipeline) openInput(ctx context.Context, config Config) (err error) {
	var router, main *Feed
	if config.Repartition {
		if router, err = openFeed(ctx, &p.Router, config.FirstStage(), prepareTopics); err != nil {
			return err
		}
	}
	if p.Main == nil || p.Main.feed(config.SecondStage().Input) == nil {
		if main, err = openFeed(ctx, &p.Main, config.SecondStage(), p.steps.BeforeTopics, prepareTopics, p.steps.AfterTopics); err != nil {
			return err
		}
		p.Main.add(main)
	}
	if router != nil {
		p.Router.add(router)
	}
	return nil
}

func (p *Pipeline) closeInput(input string) {
	p.Groups()[0].remove(input)
	delete(p.atStart, input) // If it comes back, it is a new topic.
}

// closeDrained lets go of the second stages whose inputs are gone, once they have finished what was routed.
func (p *Pipeline) closeDrained(ctx context.Context, found Selection) {
	if p.Router == nil || p.config.Merges {
		return
	}
	for _, f := range p.Main.Feeds() {
		c := &f.Session.Config
		if p.Router.feed(c.Feed) == nil && (found.Partitions[c.Input] == 0 || f.Session.hasReadAll(ctx)) {
			p.Main.remove(c.Input)
		}
	}
}

// hasReadAll reports false after an error.
func (s *Session) hasReadAll(ctx context.Context) bool {
	ends, err := s.inputEnds(ctx)
	commits, _ := s.Client.LastCommits(ctx) // Without them, no partition is done.
	for number, end := range ends {
		if m := commits[number].Mark(); m == nil || m.Input < end {
			return false
		}
	}
	return err == nil
}

// openFeed takes the steps that prepare a stage for an input. If there is no group yet, it
// makes one for this input alone.
func openFeed(ctx context.Context, group **Group, config Config, steps ...Step) (_ *Feed, err error) {
	var s *Session
	switch g := *group; {
	case g == nil:
		if s, err = connect(ctx, config, config.hasReached()); err != nil {
			return nil, err
		}
		config.noteReached()
		*group = newGroup(ctx, s)
	case !g.Session.Config.HasManyInputs():
		s = g.Session // An earlier try has connected it.
	default:
		brief, cancel := context.WithTimeout(ctx, inputPatience())
		defer cancel()
		if s, err = g.Session.Beside(brief, config, true); err != nil {
			return nil, err
		}
	}
	f := newFeed(*group, s)
	if f.group.options.Pinned {
		err = s.FileShortage()
	}
	for _, step := range slices.Concat([]Step{adoptStores}, steps, []Step{f.findEnds}) {
		if err == nil {
			err = s.retryOutages(ctx, step)
		}
	}
	return f, err
}

// hasReached reports whether the brokers have answered this state directory before. A start
// then waits for them without a limit.
func (c *Config) hasReached() bool {
	reached, _ := os.ReadFile(c.reachedFile()) // Without it, the address is unproven.
	return string(reached) == c.Brokers
}

func (c *Config) noteReached() {
	_ = os.WriteFile(c.reachedFile(), []byte(c.Brokers), 0o600) // A full disk shows elsewhere.
}

// noteBeginning returns when a pattern first ran from this state directory, or 0 if that is now.
// No mark shows a run that has found no topic, or whose topics are gone.
func (c *Config) noteBeginning() (beganMs int64) {
	if c.pattern == nil {
		return 0
	}
	text, _ := os.ReadFile(c.beganFile()) // There may be none.
	if beganMs, _ = strconv.ParseInt(string(text), 10, 64); beganMs == 0 {
		_ = os.WriteFile(c.beganFile(), strconv.AppendInt(nil, time.Now().UnixMilli(), 10), 0o600) // A full disk shows elsewhere.
	}
	return beganMs
}

// retryOutages never gives up on a pipeline's only input: the brokers have just answered, so the
// address is right. One of many must not hold up the rest, and is tried again later.
func (s *Session) retryOutages(ctx context.Context, step Step) error {
	for began := time.Now(); ; time.Sleep(200 * time.Millisecond) {
		err := step(ctx, s)
		if !confluent.IsOutage(err) || ctx.Err() != nil || s.Config.Feed != "" && time.Since(began) > inputPatience() {
			return cmp.Or(ctx.Err(), err)
		}
		s.Config.Log.Warn("waiting for the brokers", "error", err)
		stall.Of(ctx).Note(stall.Brokers, err.Error())
		s.Client.RefreshBrokers(ctx)
	}
}

func (f *Feed) findEnds(ctx context.Context, s *Session) (err error) {
	if s.Config.ExitAtEnd {
		f.ends, err = s.inputEnds(ctx)
	}
	return err
}

func (s *Session) inputEnds(ctx context.Context) (map[int32]int64, error) {
	ends := map[int32]int64{}
	for _, number := range s.Chosen() {
		bounds, err := s.Client.Bounds(ctx, s.Config.Input, number)
		if err != nil {
			return nil, err
		}
		ends[number] = bounds.End
	}
	return ends, nil
}

// topicsExist keeps a task of one of many inputs from recovering while a topic is gone. It
// could only fail, after it had fenced the shared producer of the others.
func (s *Session) topicsExist(ctx context.Context) error {
	for _, name := range append([]string{s.Config.Input, s.Config.Output}, s.Config.Sides()...) {
		if _, err := s.Client.Topic(ctx, name); errors.Is(err, kafka.ErrNoTopic) || kafka.IsDenied(err) {
			return err
		}
	}
	return nil
}
