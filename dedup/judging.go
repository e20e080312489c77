package dedup

import (
	"errors"
	"maps"
	"slices"
	"time"

	"example.com/kafka-dedup/internal/config/setting"
	"example.com/kafka-dedup/internal/field"
	"example.com/kafka-dedup/internal/stage"
)

// judging is the part of a Rule that says what a repeat has in common with its original.
type judging struct {
	changed     []string
	newer, time string
	// hasChanged and hasNewer tell a missing field from none that was asked for.
	hasChanged, hasNewer, renew bool
	unit                        time.Duration
}

// Changed returns the rule under which a record passes if any of these fields differs from
// the last record of its id that passed. A tombstone is a change, and an unchanged record
// passes again once the window is over.
func (r Rule) Changed(fields ...string) Rule {
	r.judging.changed, r.judging.hasChanged = slices.Concat(r.judging.changed, fields), true
	return r
}

// Newer returns the rule under which a record passes if this field is above that of every record
// of its id that passed. It holds a number of any size, or an RFC 3339 time. A record without one
// is a bad record.
func (r Rule) Newer(field string) Rule {
	r.judging.newer, r.judging.hasNewer = field, true
	return r
}

// Renew returns the rule under which a repeat starts its id's window again. It turns the state topic on.
func (r Rule) Renew() Rule {
	r.judging.renew = true
	return r
}

// WithTime returns the rule whose window runs on a field, and not on the record's timestamp. The
// field holds an RFC 3339 time, or a number since 1970 in a unit from a second down to a nanosecond.
// With a unit of 0, that is guessed from the number's size. A record without a time is a bad record.
func (r Rule) WithTime(field string, unit time.Duration) Rule {
	r.judging.time, r.judging.unit = field, unit
	return r
}

func (j judging) parse(p *field.Parser) (parsed stage.Judging, _ error) {
	var changedErr, newerErr, timeErr error
	if parsed.Renew = j.renew; j.hasChanged {
		parsed.Changed = new(field.Compared)
		*parsed.Changed, changedErr = p.Compared(j.changed)
	}
	if j.hasNewer {
		parsed.Newer, newerErr = p.Version(j.newer)
	}
	if !field.IsTimestamp(j.time) {
		parsed.Time, timeErr = p.Time(j.time, j.unit)
	} else if j.unit != 0 {
		timeErr = setting.TimeUnit.Errorf("a timestamp is always in milliseconds; name the field that the unit is for")
	}
	err := errors.Join(setting.About(changedErr, setting.Changed), setting.About(newerErr, setting.Newer), setting.About(timeErr, setting.Time))
	if err != nil {
		return stage.Judging{}, err
	}
	return parsed, nil
}

// checkJudging refuses what makes no sense together.
func checkJudging(d *stage.Definition) error {
	j := &d.Judging
	ofWindow := used(map[setting.Name]bool{setting.Renew: j.Renew, setting.Time: j.Time != nil, setting.OnLate: j.OnLate != stage.Pass})
	all := append(used(map[setting.Name]bool{setting.Changed: j.Changed != nil, setting.Newer: j.Newer != nil}), ofWindow...)
	switch {
	case j.OnLate != stage.Pass && j.OnLate != stage.Drop && j.OnLate != stage.DeadLetter:
		return setting.OnLate.Errorf("%q is not a policy for late records: use pass, drop or dead-letter", j.OnLate)
	case j.Changed != nil && j.Newer != nil:
		return setting.About(errors.New("a pipeline passes either changes or higher versions, since a version that was dropped as unchanged "+
			"would let an older one through; for both, chain two pipelines, with the one for versions first"), setting.Changed, setting.Newer)
	case d.Changelog && len(all) > 0:
		return setting.About(errors.New("a changelog has its own rules, which drop only replays and never a change that may be new, so it takes "+
			"no other way of judging; turn those rules off and take the key as the id, or chain two pipelines"), append(all, setting.Changelog, setting.Preset)...)
	case stage.Window(d.WindowMs) == Forever && len(ofWindow) > 0:
		return setting.About(errors.New("under a window of forever nothing expires, so nothing is renewed or late, and no time matters; "+
			"give a window, or leave that setting out"), append(ofWindow, setting.Window)...)
	case j.OnLate == stage.DeadLetter:
		return j.OnLate.Check("late", d.DeadLetters)
	}
	return nil
}

func used(settings map[setting.Name]bool) []setting.Name {
	maps.DeleteFunc(settings, func(_ setting.Name, on bool) bool { return !on })
	return slices.Sorted(maps.Keys(settings))
}
