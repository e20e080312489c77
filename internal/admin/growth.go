package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"example.com/kafka-dedup/internal/check"
	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/internal/recovery"
	"example.com/kafka-dedup/internal/recovery/decide"
	"example.com/kafka-dedup/offsets"
)

// This file plans what follows when the input has gained partitions. growth_move.go does it.

// Growth is what a resolution does about an input that has gained partitions.
type Growth struct {
	Topic string `json:"topic"`
	From  int32  `json:"from"`
	To    int32  `json:"to"`
	// Widens lists the topics that get as many partitions, and CannotWiden those
	// that the user may not give them to.
	Widens      []string `json:"widens,omitempty"`
	CannotWiden []string `json:"cannotWiden,omitempty"`
	// MovesIDs says that each partition gets the ids that may have moved to it, which
	// StateTopic then keeps. Otherwise WhyNot has the reason.
	MovesIDs   bool   `json:"movesIds"`
	StateTopic string `json:"stateTopic,omitempty"`
	WhyNot     string `json:"whyNot,omitempty"`
	// Partitioner is the hash that the input's keys have proved, or "".
	Partitioner string `json:"partitioner,omitempty"`
	// Judges counts the unread input offsets that are processed before the last ids are moved.
	Judges int64 `json:"judges,omitempty"`

	session *pipeline.Session
	// marks has each partition's latest, or nil.
	marks []*mark.Mark
	// An id can only have moved between partitions that are equal modulo stride.
	stride    int32
	proposals []Proposal
	// unread has an element for each partition. whyUnread is the reason for what is left of it.
	unread    []unread
	whyUnread string
}

// Lines is the plan as an operator reads it.
func (g *Growth) Lines() []string {
	lines := []string{fmt.Sprintf("Topic %s has grown from %d to %d partitions.", g.Topic, g.From, g.To)}
	add := func(format string, args ...any) { lines = append(lines, "  "+fmt.Sprintf(format, args...)) }
	if len(g.Widens) > 0 {
		add("These topics get %d partitions too: %s.", g.To, strings.Join(g.Widens, ", "))
	}
	if len(g.CannotWiden) > 0 {
		add("Before the next start, %s.", g.widenByHand())
	}
	switch {
	case !g.MovesIDs:
		add("The ids are not moved, since %s.", g.WhyNot)
		return lines
	case g.Partitioner != "":
		add("The keys are placed by %s, so each partition gets the ids of at most %d of the old ones.", g.Partitioner, g.From/g.stride)
	default:
		add("Each partition gets the ids of all old partitions.")
	}
	add("State topic %s keeps those ids until they expire, so the pipeline's Kafka user must be allowed to use it.", g.StateTopic)
	if g.Judges > 0 {
		add("This command first processes %d unread input offsets, so its settings must be the pipeline's.", g.Judges)
		add("If a record stops that, the rest of its partition stays unread, and an id that is new there may pass twice.")
	}
	return lines
}

func (g *Growth) widenByHand() string {
	return fmt.Sprintf("give %d partitions to %s, for which the Kafka user lacks the permission Alter", g.To, strings.Join(g.CannotWiden, " and "))
}

// planGrowth returns nil unless a partition has a mark of this input with fewer partitions.
func planGrowth(ctx context.Context, v view) (_ *Growth, err error) {
	s := v.session
	g := &Growth{Topic: s.Config.Input, From: s.InputPartitions, To: s.InputPartitions, session: s, stride: 1}
	if g.marks, err = latestMarks(ctx, v); err != nil {
		return nil, err
	}
	for _, m := range g.marks {
		if m != nil && !m.Reset {
			g.From = min(g.From, m.Partitions)
		}
	}
	if g.From == g.To {
		return nil, nil
	}
	if g.WhyNot, err = g.findObstacle(ctx); g.WhyNot == "" && err == nil {
		g.WhyNot, err = g.proposeAll(ctx, v)
	}
	if err != nil {
		return nil, err
	}
	if g.MovesIDs = g.WhyNot == ""; g.MovesIDs {
		g.StateTopic = cmp.Or(s.Config.StateTopic, cmp.Or(g.stateTopicsInUse()...), s.Config.StateTopicOrDefault())
		if err := g.checkAccess(ctx, v); err != nil {
			return nil, nothingChanged(g.Topic, err)
		}
		if err := g.findStride(ctx); err != nil {
			return nil, err
		}
	}
	return g, g.findShortTopics(ctx)
}

// latestMarks leaves out the marks of another input.
func latestMarks(ctx context.Context, v view) ([]*mark.Mark, error) {
	s := v.session
	input, err := v.Topic(ctx, s.Config.Input)
	if err != nil {
		return nil, err
	}
	commits, err := v.LastCommits(ctx)
	if err != nil {
		return nil, err
	}
	marks := make([]*mark.Mark, s.InputPartitions)
	for _, number := range s.All() {
		m := commits[number].Mark()
		if m == nil {
			if m, err = uncommittedMark(ctx, v, number); err != nil && mark.StopIn(err) == nil {
				return nil, inTopic(s, number, err)
			}
		}
		if m != nil && (m.Reset || m.MatchIDs(mark.Identity{InputID: input.ID}).InputID == m.InputID) {
			marks[number] = m
		}
	}
	return marks, nil
}

func uncommittedMark(ctx context.Context, v view, number int32) (*mark.Mark, error) {
	state := v.partition(number)
	defer pipeline.Release(state)
	facts, err := state.Facts(ctx)
	if err != nil {
		return nil, err
	}
	return recovery.Settle(ctx, facts, state.Answer, decide.LatestMark)
}

// isPending reports whether a partition has yet to be given its ids.
func (g *Growth) isPending(number int32) bool {
	m := g.marks[number]
	return m == nil || !m.Reset && m.Partitions < g.To
}

// isSource reports whether ids may have passed on a partition.
func (g *Growth) isSource(number int32) bool {
	m := g.marks[number]
	if m == nil {
		return number < g.From
	}
	return !m.Reset && (number < g.From || m.Output > m.Origin.Output)
}

// countOf returns the input's partition count under which a partition can recover.
func (g *Growth) countOf(number int32) int32 {
	switch {
	case !g.isPending(number):
		return g.To
	case g.marks[number] != nil:
		return g.marks[number].Partitions
	case g.marks[0] != nil && g.isPending(0): // A partition without a mark goes by that one.
		return g.marks[0].Partitions
	}
	return g.From
}

func (g *Growth) stateTopicsInUse() (topics []string) {
	for _, m := range g.marks {
		if m != nil && m.State.On() && !slices.Contains(topics, m.State.Topic) {
			topics = append(topics, m.State.Topic)
		}
	}
	return topics
}

// findObstacle says why the pipeline cannot move its ids, or returns "".
func (g *Growth) findObstacle(ctx context.Context) (string, error) {
	c := &g.session.Config
	switch {
	case c.Whole != nil:
		return "this is the intermediate topic of a repartitioned pipeline", nil
	case !c.CanKeepState():
		return fmt.Sprintf("the %s stage has no state topic", c.StageName()), nil
	case c.Changelog || slices.ContainsFunc(g.marks, holdsChanges):
		return "a changelog's replay is safe to drop only on the partition that has seen all changes of its key", nil
	case c.StateTopic != "" || len(g.stateTopicsInUse()) > 0:
		return "", nil
	}
	name := c.StateTopicOrDefault()
	err := g.session.TryStateTopic(ctx, name)
	if kafka.IsDenied(err) {
		return fmt.Sprintf("they need state topic %s. To keep them, grant Create, Read, Write, Delete and DescribeConfigs on it before you accept", name), nil
	}
	return "", err
}

// checkAccess finds what would fail only once some partitions have been changed.
func (g *Growth) checkAccess(ctx context.Context, v view) error {
	if !slices.Contains(g.stateTopicsInUse(), g.StateTopic) {
		if err := tryStateTopic(ctx, v, 0, g.StateTopic); err != nil {
			return err
		}
	}
	return check.RequireTopicPermissions(ctx, g.session)
}

func nothingChanged(topic string, err error) error {
	return fmt.Errorf("topic %s has grown, but nothing was changed: %w; then run `dedup resolve` again", topic, err)
}

// proposeAll looks at every partition, chosen or not, since each needs the ids of the others.
// It says why that cannot be done from here, or returns "".
func (g *Growth) proposeAll(ctx context.Context, v view) (string, error) {
	s := g.session
	proposals, resumes := make([]Proposal, g.To), slices.Clone(g.marks)
	for _, number := range g.only(func(n int32) bool { return g.marks[n] != nil || g.isSource(n) }) {
		v.inputPartitions = g.countOf(number)
		proposal, err := propose(ctx, v, number)
		if mark.StopIn(err) != nil {
			return "", nothingChanged(g.Topic, inTopic(s, number, err))
		} else if err != nil {
			return "", inTopic(s, number, err)
		}
		if len(proposal.Losses) == 1 && isAtRecord(proposal.Losses[0].Cause) {
			// Other settings may get past that record, which no run could show before the ids are moved.
			proposal.Losses, proposal.remedy = nil, decide.Remedy{}
		}
		if len(proposal.Losses) > 0 && !slices.Contains(s.Chosen(), number) {
			return fmt.Sprintf("partition %d, which was not chosen, would stop here with %s. To keep the other ids, choose all partitions",
				number, proposal.Losses[0].Cause), nil
		}
		proposals[number], resumes[number] = proposal, cmp.Or(proposal.remedy.Commit.Mark(), resumes[number])
	}
	if err := g.planUnread(ctx, resumes); err != nil {
		return "", err
	}
	for _, number := range s.All() {
		proposal := proposals[number]
		proposal.Topic, proposal.Partition, proposal.view.session = g.Topic, number, s
		u := &g.unread[number]
		behind := g.isPending(number) && slices.ContainsFunc(resumes, func(m *mark.Mark) bool { return m != nil && u.isBehind(m.Clock) })
		if behind || g.isPending(number) && (g.marks[number] != nil || !u.left.Empty()) {
			proposal.Losses = append(slices.Clone(proposal.Losses), g.lossOf(number, behind))
		}
		if len(proposal.Losses) > 0 {
			g.proposals = append(g.proposals, proposal)
		}
	}
	return "", nil
}

// lossOf says what is at risk although the ids are moved.
func (g *Growth) lossOf(number int32, behind bool) decide.Loss {
	loss := decide.Loss{
		Resolution: mark.Resolution{Cause: offsets.PartitionsChanged, WallMs: nowMs(), TookIn: true},
		Detail:     fmt.Sprintf("the input had %d partitions and now has %d, so keys have moved", g.countOf(number), g.To), GivesUp: "nothing",
	}
	left := g.unread[number].left
	if behind {
		loss.GivesUp = "the ids that have passed a window or more after its next record, since it is over a window behind another partition. " +
			"Each may pass once more"
	} else if !left.Empty() {
		loss.GivesUp = "no id that has passed"
	}
	if !left.Empty() {
		loss.GivesUp += fmt.Sprintf(". Input offsets %v stay unread, since %s. "+
			"An id that is new there may pass on both its old and its new partition", left, g.whyUnread)
	}
	return loss
}

// findShortTopics fails if ids are to be moved to a partition that a topic cannot be given.
func (g *Growth) findShortTopics(ctx context.Context) error {
	c, client := &g.session.Config, g.session.Client
	names := slices.Concat([]string{c.Output, c.StateTopic}, c.Sides(), g.usedSides(), g.stateTopicsInUse())
	if g.MovesIDs {
		names = append(names, g.StateTopic)
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if name == "" {
			continue
		}
		topic, err := client.Topic(ctx, name)
		if errors.Is(err, kafka.ErrNoTopic) || err == nil && topic.Partitions >= g.To {
			continue
		} else if err != nil {
			return err
		}
		switch err := client.TryAddingPartitions(ctx, name, g.To); {
		case kafka.IsDenied(err):
			g.CannotWiden = append(g.CannotWiden, name)
		case err != nil:
			return err
		default:
			g.Widens = append(g.Widens, name)
		}
	}
	if g.MovesIDs && len(g.CannotWiden) > 0 {
		return nothingChanged(g.Topic, errors.New(g.widenByHand()))
	}
	return nil
}

func (g *Growth) addPartitions(ctx context.Context, report func(string)) error {
	for _, name := range g.Widens {
		if err := g.session.AddPartitions(ctx, name); err != nil {
			return err
		}
		report(fmt.Sprintf("Topic %s has %d partitions now.", name, g.To))
	}
	return nil
}
