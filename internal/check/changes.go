package check

import (
	"fmt"
	"strconv"
	"strings"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/stage"
)

// CheckChanges compares the settings with marks, the last that each partition
// has committed. ambiguous is the window as it was written, if that may have
// meant months; a window like that is a fault if it is shorter than the last.
func (r *Report) CheckChanges(spec *stage.Spec, ambiguous string, marks []*mark.Mark) {
	var lastMs int64
	var joined string
	for _, mark := range marks {
		lastMs = max(lastMs, mark.Window(mark.Input).LengthMs)
		if joined == "" && mark.Rule != spec.RuleHash() {
			joined = joinedFields(spec.Rule, mark.Rule)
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
		r.add(Warning, subject, "if that is a slip, use --window "+last,
			"the window shortens from %s to %s; older ids are forgotten for good, and each may pass once more", last, window)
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

// joinedFields returns the neighbouring fields of a rule that, read as one with
// commas in its name, give the rule of a hash; or "".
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
