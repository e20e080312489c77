package check

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"example.com/kafka-dedup/internal/config/setting"
	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/kafka/confluent"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/store"
)

// CheckChanges compares the settings with marks, the last that each partition
// has committed. ambiguous is the window as it was written, if that may have
// meant months; a window like that is a fault if it is shorter than the last.
func (r *Report) CheckChanges(spec *stage.Spec, ambiguous string, marks []*mark.Mark) {
	var lastMs int64
	var joined string
	for _, m := range marks {
		lastMs = max(lastMs, m.Window(m.Input).LengthMs)
		if joined == "" && m.Rule != spec.RuleHash() {
			joined = joinedFields(spec.Rule, m.Rule)
		}
	}
	if joined != "" {
		r.add(Warning, "rule", "run `dedup resolve`, which goes on with the separate fields and takes their ids from the output",
			"the pipeline ran under a release that took %s for a single field, so no record had an id; as several fields it is another rule", joined)
	}
	r.checkWindow(spec.WindowMs, lastMs, ambiguous)
}

// checkWindow takes a lastMs of 0 for a pipeline that has had no window.
func (r *Report) checkWindow(windowMs, lastMs int64, ambiguous string) {
	const subject, thirtyDaysMs = "window", 30 * 24 * 60 * 60 * 1000
	window, last := formatMs(windowMs), formatMs(lastMs)
	spell := fmt.Sprintf("write %s for minutes, or days for months, as in %s", window, formatMs(max(windowMs/60_000, 1)*thirtyDaysMs))
	switch {
	case windowMs < lastMs && ambiguous != "":
		r.add(Fault, subject, spell, "%s is ambiguous: M means minutes, not months, so the window would shorten from %s to %s and older ids would be forgotten for good",
			ambiguous, last, window)
	case windowMs < lastMs:
		r.add(Warning, subject, "if that is a mistake, set the window to "+last,
			"the window shortens from %s to %s; older ids are forgotten for good, and each may pass once more", last, window).about(setting.Window)
	case ambiguous != "":
		r.add(Warning, subject, spell, "%s is read as minutes, not months, so the window is %s", ambiguous, window)
	case windowMs > lastMs && lastMs > 0:
		r.add(OK, subject, "", "the window grows from %s to %s; ids that are forgotten already stay so", last, window)
	case strings.Trim(window, "0123456789") == "m":
		r.add(OK, subject, "", "the window is %s, in minutes and not months", window)
	case windowMs > 0:
		r.add(OK, subject, "", "the window is %s", window)
	}
}

// joinedFields finds the fields that an earlier release read as one, with commas in its
// name. It tries each run of neighbouring fields until the rule has the hash, or returns "".
func joinedFields(rule, hash string) string {
	words := strings.Split(rule, " ")
	for from := range words {
		for to := from + 2; to <= len(words); to++ {
			for _, joined := range []string{strings.Join(words[from:to], ","), strconv.QuoteToASCII(strings.Join(words[from:to], ", "))} {
				if mark.RuleHash(strings.Replace(rule, strings.Join(words[from:to], " "), joined, 1)) == hash {
					return joined
				}
			}
		}
	}
	return ""
}

// ConfirmChanges logs how the settings differ from those that the pipeline last
// ran with. It returns a UsageError for a change that may be a mistake and cannot
// be undone, so call it before anything is committed.
func ConfirmChanges(ctx context.Context, s *pipeline.Session) error {
	ambiguous := s.Config.CommandLine.AmbiguousWindow
	marks, err := lastMarks(ctx, s)
	if err != nil && (ambiguous != "" || confluent.IsOutage(err)) {
		return err
	}
	// Any other error costs only a warning, and the tasks will meet it too.
	var report Report
	report.CheckChanges(&s.Config.Spec, ambiguous, marks)
	for _, finding := range report.Findings {
		if finding.Level == Fault {
			return pipeline.UsageError{Err: fmt.Errorf("%s; %s", finding.Found, finding.Fix)}
		}
	}
	// The command line has already warned of an ambiguous window.
	report.Findings = slices.DeleteFunc(report.Findings, func(f Finding) bool { return ambiguous != "" && f.Subject == "window" })
	report.Log(s.Config.Log)
	return nil
}

// lastMarks returns the last mark of each chosen partition that has run. It
// does not wait for open transactions.
func lastMarks(ctx context.Context, s *pipeline.Session) (marks []*mark.Mark, _ error) {
	commits, err := s.Client.LastCommits(ctx)
	if err != nil {
		// A user who may not see the group gets no coordinator, and so a time-out.
		if denied := s.Client.TryGroup(ctx, s.Config.Name); kafka.IsDenied(denied) {
			return nil, denied
		}
		return nil, err
	}
	for _, number := range s.Chosen() {
		m, err := mark.Parse(commits[number].Metadata)
		if errors.Is(err, mark.ErrNotMark) {
			if m, err = savedMark(ctx, s, number); err != nil {
				return nil, err
			}
		}
		if m != nil && !m.Reset {
			marks = append(marks, m)
		}
	}
	return marks, nil
}

// savedMark returns the mark of the store, or nil, for a partition whose commit has expired
// or was overwritten. It asks the backups too, but only if the window may have to be refused.
func savedMark(ctx context.Context, s *pipeline.Session, number int32) (*mark.Mark, error) {
	ambiguous := s.Config.CommandLine.AmbiguousWindow
	if !s.Config.StoreDir(number).Exists() && ambiguous == "" {
		return nil, nil
	}
	state := s.ReadOnly(number)
	defer pipeline.Release(state)
	var m *mark.Mark
	// A store that cannot be read has no mark.
	_ = pipeline.WithStore(state.Disk, state.Share, func(ids *store.Store) error { m = ids.Mark(); return nil })
	if m != nil || state.Backups == nil || ambiguous == "" {
		return m, nil
	}
	backups, err := state.Backups.List(ctx)
	if err != nil {
		return nil, fmt.Errorf("%s may mean minutes or months, and the backups cannot say which window the pipeline had; write m or d: %w", ambiguous, err)
	}
	if len(backups) == 0 {
		return nil, nil
	}
	return backups[0].Mark, nil
}
