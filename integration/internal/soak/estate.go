package soak

import (
	"context"
	"path/filepath"
	"slices"
	"time"

	"example.com/kafka-dedup/integration/internal/harness"
	"example.com/kafka-dedup/integration/internal/proxy"
	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/internal/pipeline/control"
)

// estate has the topics that come and go. During a storm only the brokers' lane uses it, so
// no topic is created or deleted while a broker is down.
type estate struct {
	*harness.Estate
	// visitors have appeared in this storm, and are judged. The spare is there to be deleted.
	visitors []*feed
	spare    *feed
}

var estateKinds = slices.Concat(fleetKinds, []kind{
	{"kill -9 beside warm standbys", 3, mortals, (*soak).killBesideStandbys},
	{"new topic", 1, brokers, (*soak).addVisitor},
	{"spare input deleted", 1, brokers, func(s *soak, _ fault) { s.removeSpare(); s.addSpare() }},
	{"spare output deleted", 1, brokers, (*soak).deleteSpareOutput},
})

// visitorShare is how much less load the partitions of visitors and spares get.
const visitorShare = 10

func (s *soak) setUpEstate(flags []string) {
	e := s.broker.NewEstate(s.t, partitions/2, partitions/3, partitions/6).With(flags...).With("--standby")
	if s.StateTopic {
		e = e.With("--state-topic", "{topic}.ids")
	}
	// Standbys then look twice a second, and new topics are found within two.
	e.Env = []string{"TEST_PATIENCE=12s"}
	s.name, s.estate, s.report = e.Name, &estate{Estate: e}, newReport(estateKinds, true)
	for i, p := range e.Topics {
		s.feeds = append(s.feeds, newFeed(p, s.seedOf(i)))
	}
	for range anyInstance {
		own, network := e.Elsewhere(), proxy.New(s.t, e.Brokers)
		own.Brokers = network.Brokers()
		s.instances = append(s.instances, &instance{start: own.Start, stateDir: own.StateDir, network: network})
	}
}

// seedOf gives the topics different records with the same ids, so that a mix-up shows.
func (s *soak) seedOf(topic int) uint64 { return s.Seed + uint64(topic)*partitions }

func (s *soak) addTopic(count int32) *feed {
	seed := s.seedOf(len(s.estate.Topics))
	f := newFeed(s.estate.Add(count), seed)
	s.startLoad(f, s.Records/partitions/visitorShare+1)
	return f
}

func (s *soak) addVisitor(f fault) {
	visitor := s.addTopic(1 + f.random.Int32N(2))
	s.startJudge(visitor)
	s.estate.visitors = append(s.estate.visitors, visitor)
}

func (s *soak) addSpare() { s.estate.spare = s.addTopic(1) }

func (s *soak) doom(f *feed, topic string) {
	s.mutex.Lock()
	s.doomed = append(s.doomed, f.Input)
	s.mutex.Unlock()
	f.DeleteTopic(topic)
}

func (s *soak) removeSpare() {
	spare := s.estate.spare
	s.doom(spare, spare.Input)
	spare.abandonLoad()
	s.estate.spare = nil
}

// deleteSpareOutput waits until there is one, and leaves its input under load for a while.
func (s *soak) deleteSpareOutput(f fault) {
	spare := s.estate.spare
	spare.Ends(spare.Output)
	s.doom(spare, spare.Output)
	f.sleep(2*time.Second, 5*time.Second)
	s.removeSpare()
	s.addSpare()
}

// removeVisitors judges them, and leaves the only process with the lasting inputs alone.
func (s *soak) removeVisitors(process *harness.Process) {
	s.removeSpare()
	for _, f := range s.estate.visitors {
		f.finishLoad()
		s.conclude(f)
		s.doom(f, f.Input)
	}
	for _, f := range s.estate.visitors {
		process.WaitLog("the input has been deleted", "input="+f.Input+"\n")
	}
	s.estate.visitors = nil
}

// killBesideStandbys keeps the victim down until the others have taken over. It does not wait
// for long, since another fault may keep their standbys from catching up.
func (s *soak) killBesideStandbys(f fault) {
	ctx, cancel := context.WithTimeout(s.t.Context(), s.Gap)
	defer cancel()
	for ctx.Err() == nil && !s.hasWarmStandbys(ctx, s.instances[veteran]) {
		time.Sleep(100 * time.Millisecond)
	}
	s.restart(f, func(*instance) { f.outlast(sessionTimeout) })
}

func (s *soak) hasWarmStandbys(ctx context.Context, i *instance) bool {
	trouble, err := pipeline.TroubleRoute.Call(ctx, control.Address{Dir: filepath.Join(i.stateDir, s.name, "lookout")}, struct{}{})
	isCold := func(report pipeline.StandbyReport) bool { return time.Since(report.CaughtUp) > recoveryTime }
	return err == nil && len(trouble.Standbys) > 0 && !slices.ContainsFunc(trouble.Standbys, isCold)
}
