package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"example.com/kafka-dedup/internal/config/setting"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/internal/pipeline/control"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/offsets"
)

// LookupResult is what the stores of one state directory know of some ids.
type LookupResult struct {
	// Topic is the one that the offsets refer to: the input, or the intermediate
	// topic of a repartitioned pipeline.
	Topic string     `json:"topic"`
	IDs   []IDResult `json:"ids"`
	// Partitions says for each whether it was searched.
	Partitions []Coverage `json:"partitions"`
}

// IDResult is about one id, given as the values of its fields.
type IDResult struct {
	ID         []string   `json:"id"`
	Remembered bool       `json:"remembered"`
	Sightings  []Sighting `json:"sightings"`
}

// Sighting is an id in one partition's store. Its times are on the partition's
// clock, and absent if there is none yet or the window has no end.
type Sighting struct {
	Partition int32 `json:"partition"`
	// Offset is that of the input record that was let through.
	Offset  int64     `json:"offset"`
	Since   time.Time `json:"since,omitzero"`
	Until   time.Time `json:"until,omitzero"`
	Expired bool      `json:"expired"`
}

// Coverage says up to which input offset a partition was searched, or why not.
type Coverage struct {
	Partition int32  `json:"partition"`
	Searched  bool   `json:"searched"`
	Position  int64  `json:"position"`
	Note      string `json:"note,omitempty"`
}

// LookupRequest is the question that a running process gets.
type LookupRequest struct {
	// Rule is the hash of the rule that gave the digests.
	Rule       string
	Digests    []store.Digest
	Partitions []int32
}

// ErrOtherRule is the Note of a store that cannot be searched with the given id rule.
var ErrOtherRule = setting.ID.Errorf("the store was made with another id rule; give the pipeline's own")

// LookupRoute takes a LookupRequest to a running process.
const LookupRoute control.Route[LookupRequest, LookupResult] = "lookup"

// Lookup searches the local stores, through their worker if it is running.
func Lookup(ctx context.Context, c *pipeline.Config, ids [][]string) (LookupResult, error) {
	if c.Digest == nil {
		return LookupResult{}, pipeline.UsageError{Err: errors.New("this kind of pipeline remembers no ids")}
	}
	c = new(c.SecondStage())
	request := LookupRequest{Rule: c.RuleHash(), Partitions: c.Partitions}
	for _, id := range ids {
		digest, err := c.Digest(id)
		if err != nil {
			return LookupResult{}, pipeline.UsageError{Err: fmt.Errorf("%q cannot be an id: %w", id, err)}
		}
		request.Digests = append(request.Digests, digest)
	}
	result, err := pipeline.AskOrLock(ctx, c,
		func() (LookupResult, error) { return LookupRoute.Call(ctx, c.ControlDir(), request) },
		func() (LookupResult, error) { return searchStopped(ctx, c, request) })
	result.Topic = c.Input
	for i := range min(len(ids), len(result.IDs)) {
		result.IDs[i].ID = ids[i]
	}
	return result, err
}

// Search answers LookupRoute from the stores of a group's tasks.
func (r LookupRequest) Search(ctx context.Context, g *pipeline.Group) LookupResult {
	result := r.newResult()
	for _, number := range pipeline.ChosenOr(r.Partitions, g.Session.All()) {
		result.search(ctx, r, number, g.RunningStore(number))
	}
	return result
}

func (r LookupRequest) newResult() LookupResult {
	return LookupResult{IDs: slices.Repeat([]IDResult{{Sightings: []Sighting{}}}, len(r.Digests))}
}

// searchStopped catches each store up in a draft, since a killed worker leaves
// it behind. Where Kafka does not allow that, the store answers as it is.
func searchStopped(ctx context.Context, c *pipeline.Config, request LookupRequest) (LookupResult, error) {
	result, local := request.newResult(), c.LocalStores()
	if len(local) == 0 {
		return result, fmt.Errorf("%w, or make one with `dedup rebuild`", c.NoStoreError("search"))
	}
	numbers := pipeline.ChosenOr(c.Partitions, local)
	session, offline := pipeline.Connect(ctx, *c)
	if offline == nil {
		defer session.Close()
		numbers = session.Chosen()
	}
	for _, number := range numbers {
		behind := offline
		if behind == nil && slices.Contains(local, number) {
			if behind = result.searchDraft(ctx, session, request, number); behind == nil {
				continue
			}
		}
		if coverage := result.search(ctx, request, number, c.ClosedStore(number)); coverage.Searched {
			coverage.Note = fmt.Sprintf("the store may be behind, and cannot catch up: %v", behind)
		}
	}
	return result, ctx.Err()
}

// searchDraft fails only if it has not searched.
func (r *LookupResult) searchDraft(ctx context.Context, s *pipeline.Session, request LookupRequest, number int32) error {
	searched := false
	err := s.WithDraft(number, true, func(d *pipeline.Draft) error {
		if err := d.CatchUp(ctx, d.HasStarted); err != nil {
			return err
		}
		r.search(ctx, request, number, func(_ context.Context, do func(*store.Store) error) error { return d.Partition.Use(do) })
		searched = true
		return nil
	})
	if searched {
		return nil
	}
	return err
}

// search adds what one partition's store knows.
func (r *LookupResult) search(ctx context.Context, request LookupRequest, number int32, access pipeline.StoreAccess) *Coverage {
	var m *mark.Mark
	found := make([]store.Entry, len(request.Digests))
	err := access(ctx, func(ids *store.Store) error {
		m = ids.Mark()
		return ids.Lookup(request.Digests, found)
	})
	coverage := Coverage{Partition: number}
	switch {
	case err != nil:
		coverage.Note = err.Error()
	case m == nil:
		coverage.Note = pipeline.ErrEmptyStore.Error()
	case m.Rule != request.Rule:
		coverage.Note = ErrOtherRule.Error()
	default:
		coverage.Searched, coverage.Position = true, m.Input
		for i, entry := range found {
			if entry.Offset != store.NotFound {
				id, sighting := &r.IDs[i], sight(number, entry, m)
				id.Sightings, id.Remembered = append(id.Sightings, sighting), id.Remembered || !sighting.Expired
			}
		}
	}
	r.Partitions = append(r.Partitions, coverage)
	return &r.Partitions[len(r.Partitions)-1]
}

func sight(number int32, entry store.Entry, m *mark.Mark) Sighting {
	sighting := Sighting{Partition: number, Offset: entry.Offset, Expired: entry.Clock <= m.Horizon()}
	if sinceMs := max(entry.Clock, m.FirstClock); sinceMs != offsets.NoClock {
		sighting.Since = time.UnixMilli(sinceMs).UTC()
		if windowMs := m.Window(m.Input).LengthMs; windowMs != mark.Forever && !sighting.Expired {
			sighting.Until = time.UnixMilli(sinceMs + windowMs).UTC()
		}
	}
	return sighting
}
