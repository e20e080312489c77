package admin

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/kafka/confluent"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/internal/stage/repartition"
)

// This file finds pipelines from their consumer groups alone. survey_targets.go works out their settings.

// groupsAtOnce bounds the connections, since each group is asked through its own.
const groupsAtOnce = 8

// Survey is a look at a cluster. Close it.
type Survey struct {
	// base has the settings that belong to no pipeline.
	base    pipeline.Config
	session *pipeline.Session
	// addresses are all partitions that could be an input.
	addresses []kafka.Address
	topicByID map[string]string
}

// Found is a pipeline on the cluster.
type Found struct {
	Name string
	// Hosts has one for each member of its group. A process that is pinned to partitions is none.
	Hosts []string
	// Targets are as pipeline.Targets gives them, with no id rule. They serve only for ReadStatus.
	Targets []pipeline.Config
}

// NewSurvey takes from the config only the connection, the state directory and the log.
func NewSurvey(ctx context.Context, config pipeline.Config) (*Survey, error) {
	session, partitions, err := pipeline.Reach(ctx, config)
	if err != nil {
		return nil, err
	}
	s := &Survey{base: config, session: session}
	topics := slices.DeleteFunc(slices.Sorted(maps.Keys(partitions)), func(topic string) bool {
		return topic == "__consumer_offsets" || topic == "__transaction_state"
	})
	for _, topic := range topics {
		for number := range partitions[topic] {
			s.addresses = append(s.addresses, kafka.Address{Topic: topic, Partition: number})
		}
	}
	if s.topicByID, err = session.Client.TopicsByID(ctx, topics); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Close ends the connection.
func (s *Survey) Close() { s.session.Close() }

// Find returns nil if no pipeline of that name has committed, or the user may not see its group.
func (s *Survey) Find(ctx context.Context, name string) (*Found, error) {
	names := []string{name, repartition.Name(name)}
	// A question about a group that does not exist would make a new cluster set up its coordinators first.
	if listed, err := s.session.Client.ListGroups(ctx); err == nil {
		names = slices.DeleteFunc(names, func(name string) bool { return !slices.Contains(listed, name) })
	}
	groups, failures := s.readGroups(ctx, names)
	if err := errors.Join(failures...); err != nil {
		return nil, err
	}
	return s.pipelineOf(name, groups), nil
}

// FindAll returns the pipelines in the order of their names, beside an error for the groups that cannot be read.
func (s *Survey) FindAll(ctx context.Context) (all []*Found, _ error) {
	names, listing := s.session.Client.ListGroups(ctx)
	groups, failures := s.readGroups(ctx, names)
	for i, name := range names {
		if main, routes := strings.CutSuffix(name, repartition.Name("")); routes && groups[name].routes(groups[main]) {
			names[i] = main
		}
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if found := s.pipelineOf(name, groups); found != nil {
			all = append(all, found)
		}
	}
	// The user may see a group on the cluster's list, and yet not be allowed to look into it.
	return all, errors.Join(listing, errors.Join(slices.DeleteFunc(failures, kafka.IsDenied)...))
}

// group is a consumer group in which dedup has committed.
type group struct {
	confluent.Membership
	commits map[kafka.Address]mark.Commit
}

// readGroups leaves out those of other programs. It has an error, or nil, for each name.
func (s *Survey) readGroups(ctx context.Context, names []string) (map[string]*group, []error) {
	found, failures := make([]*group, len(names)), make([]error, len(names))
	var calls errgroup.Group
	calls.SetLimit(groupsAtOnce)
	for i, name := range names {
		calls.Go(func() error {
			found[i], failures[i] = s.readGroup(ctx, name)
			return nil
		})
	}
	_ = calls.Wait() // The errors are in failures.
	groups := map[string]*group{}
	for i, name := range names {
		groups[name] = found[i]
	}
	return groups, failures
}

func (s *Survey) readGroup(ctx context.Context, name string) (_ *group, err error) {
	g, client := &group{}, s.session.Client
	// This comes first: a user who may not see the group gets no coordinator, and so would wait for a time-out.
	if g.Membership, err = client.MembershipOf(ctx, name); err != nil {
		return nil, err
	}
	// What its members read is enough to tell another program's group, and far less to ask.
	if len(g.Assigned) > 0 {
		if g.commits, err = client.CommitsOf(ctx, name, g.Assigned); err != nil || len(g.commits) > 0 && !g.isOurs() {
			return nil, err
		}
	}
	if g.commits, err = client.CommitsOf(ctx, name, s.addresses); err != nil || !g.isOurs() {
		return nil, err
	}
	return g, nil
}

func (g *group) isOurs() bool {
	for _, commit := range g.commits {
		if isOurs(commit) {
			return true
		}
	}
	return false
}

// isOurs is also true of a mark that this release cannot read.
func isOurs(commit mark.Commit) bool {
	_, err := mark.Parse(commit.Metadata)
	return !errors.Is(err, mark.ErrNotMark) || commit.TakesOver() != ""
}
