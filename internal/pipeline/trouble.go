package pipeline

import (
	"maps"
	"slices"
	"sync"
	"time"

	"example.com/kafka-dedup/internal/stall"
)

// inputTrouble is what keeps a pipeline from reading inputs that it is asked for. The zero
// value is ready, and is safe for concurrent use.
type inputTrouble struct {
	mutex sync.Mutex
	// current has the fault of each such input, or under "" that there is none at all.
	current map[string]inputFault
	// blind notes that the inputs cannot be listed.
	blind stall.Watch
	// toldOfOwn says that the log has named a topic which the pattern matches in vain.
	toldOfOwn bool
}

type inputFault struct {
	err   error
	since time.Time
}

// note takes the faults of one look at the cluster, and logs those that are new.
func (t *inputTrouble) note(c *Config, found Selection, faults map[string]error, running int) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.blind.Clear()
	if len(found.Own) > 0 && !t.toldOfOwn {
		t.toldOfOwn = true
		c.Log.Info("the pattern matches names that the pipeline writes to, and those topics are not read", "topics", len(found.Own), "first", found.Own[0])
	}
	now := map[string]inputFault{}
	for input, err := range faults {
		now[input] = inputFault{err, time.Now()}
	}
	if running == 0 && len(faults) == 0 {
		now[""] = inputFault{c.NoInputError(found), time.Now()}
	}
	for _, input := range slices.Sorted(maps.Keys(now)) {
		switch before, known := t.current[input]; {
		case known:
			now[input] = inputFault{now[input].err, before.since}
		case input == "":
			c.Log.Warn("there is nothing to read yet", "error", now[input].err)
		default:
			c.Log.Error("an input cannot be read; it is tried again while the others run", "input", input, "error", now[input].err)
		}
	}
	t.current = now
}

// noteBlind takes the error of a look that has failed.
func (t *inputTrouble) noteBlind(c *Config, err error) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.blind.Lasted(0) == nil {
		c.Log.Warn("new topics cannot be looked for; that is tried again", "error", err)
	}
	t.blind.Note(stall.Input, "new topics cannot be looked for: "+err.Error())
}

// faults returns those of the inputs, by name.
func (t *inputTrouble) faults() map[string]error {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	faults := map[string]error{}
	for input, fault := range t.current {
		if input != "" {
			faults[input] = fault.err
		}
	}
	return faults
}

// Stalls returns one for each input that has no feed, and for having or finding no input.
func (p *Pipeline) Stalls() (reports []stall.Report) {
	t := &p.trouble
	t.mutex.Lock()
	defer t.mutex.Unlock()
	for _, input := range slices.Sorted(maps.Keys(t.current)) {
		fault := t.current[input]
		reports = append(reports, stall.Report{
			Stage: p.config.StageName(), Topic: input, Stall: stall.Stall{Cause: stall.Input, Detail: fault.err.Error(), Since: fault.since},
		})
	}
	if lasted := t.blind.Lasted(stall.Patience()); lasted != nil {
		reports = append(reports, stall.Report{Stage: p.config.StageName(), Topic: p.config.InputsText(), Stall: *lasted})
	}
	return reports
}
