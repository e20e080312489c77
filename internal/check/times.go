package check

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"example.com/kafka-dedup/internal/config/setting"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/stream"
)

// This file checks the times that the window runs on.

// Progress is how far a partition has committed.
type Progress struct {
	// Unread is the first offset that is still to be judged.
	Unread  int64
	ClockMs int64
}

// progressOf returns Sampling.Committed for the input of each first stage. marks are those of the last stage.
// Behind a router, any record may meet the latest of their clocks.
func progressOf(ctx context.Context, stages pipeline.Stages, marks []*mark.Mark) map[string]map[int32]Progress {
	var latestMs int64
	for _, m := range marks {
		latestMs = max(latestMs, m.Clock)
	}
	all := map[string]map[int32]Progress{}
	for _, s := range stages[:max(len(stages)-1, 1)] {
		commits, _ := s.Client.LastCommits(ctx) // Other findings say why they cannot be read.
		all[s.Config.Input] = map[int32]Progress{}
		for _, number := range s.All() {
			var p Progress
			if m := commits[number].Mark(); m != nil && !m.Reset {
				p = Progress{m.Input, m.Clock}
			}
			if len(stages) > 1 {
				p.ClockMs = latestMs
			}
			all[s.Config.Input][number] = p
		}
	}
	return all
}

// times is what a sample shows of its records' times.
type times struct {
	read, earliestMs, latestMs int64
	// unlikely counts those before 1980 or over a day ahead. The first lies at firstUnlikely, and is written as text.
	unlikely      int64
	firstUnlikely Place
	text          string
	// newestMs has the latest time of each partition.
	newestMs map[int32]int64
}

func isLikely(timeMs int64, now time.Time) bool {
	return time.UnixMilli(timeMs).Year() >= 1980 && timeMs <= now.AddDate(0, 0, 1).UnixMilli()
}

// noteOwnTime takes a record as the stage gets it.
func (s *sampler) noteOwnTime(at spot, record *stream.Record, nowMs int64) {
	t, from, timeMs := &s.times, s.Spec.Judging.Time, record.TimestampMs
	if from != nil {
		var err error
		if timeMs, err = from.Take(record); err != nil {
			return // Its watch reports that.
		}
	}
	if timeMs < 0 {
		return
	}
	if t.read++; t.read == 1 {
		t.earliestMs, t.newestMs = timeMs, map[int32]int64{}
	}
	t.earliestMs, t.latestMs, t.newestMs[at.partition] = min(t.earliestMs, timeMs), max(t.latestMs, timeMs), max(t.newestMs[at.partition], timeMs)
	if from == nil || isLikely(timeMs, time.UnixMilli(nowMs)) {
		return
	}
	if t.unlikely++; t.unlikely == 1 {
		text, _ := from.Field.Take(record) // It has just given the time.
		t.firstUnlikely, t.text = s.place(at), fmt.Sprintf("%.40s", strings.TrimSpace(string(text)))
	}
}

func formatTime(timeMs int64) string { return time.UnixMilli(timeMs).UTC().Format(time.RFC3339) }

// checkOwnTimes is for a field that gave some times. has says which records have it.
func (r *Report) checkOwnTimes(t *times, has string) {
	const subject = string(setting.Time)
	span := fmt.Sprintf("%s, from %s to %s", has, formatTime(t.earliestMs), formatTime(t.latestMs))
	if t.unlikely == 0 {
		r.add(OK, subject, "", "%s", span)
		return
	}
	fix, about := adviseOnTime(t.text, time.Now())
	r.add(Warning, subject, fix, "%s; %s a time before 1980 or in the future, such as %s at %v, so the window may cover the wrong records",
		span, share(t.unlikely, t.read, "have"), printable(t.text), t.firstUnlikely).about(about)
}

// adviseOnTime guesses what an unlikely time was meant to be.
func adviseOnTime(text string, now time.Time) (fix string, about setting.Name) {
	const digits = "20060102150405"
	number, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return "look for a producer whose time is wrong, or name another field", setting.Time
	}
	if n := min(len(text), len(digits)); n >= len("20060102") {
		if at, err := time.Parse(digits[:n], text[:n]); err == nil && at.Year() >= 2000 && isLikely(at.UnixMilli(), now) {
			return "that looks like the digits of a date, not a number since 1970; turn it into RFC 3339 with a cel: field", setting.Time
		}
	}
	for i, unit := range []string{"s", "ms", "us", "ns"} {
		if timeMs := number * [...]float64{1e3, 1, 1e-3, 1e-6}[i]; timeMs > 0 && timeMs < 1e15 && isLikely(int64(timeMs), now) {
			return fmt.Sprintf("the unit is probably %s, which gives %s", unit, formatTime(int64(timeMs))), setting.TimeUnit
		}
	}
	return "if the numbers do not count from 1970, that is harmless as long as their unit is right", setting.TimeUnit
}

// meetClock gives the trial the committed clock once it comes to the records that the pipeline has yet to read.
func (s *sampler) meetClock(t *trial, at spot) {
	if p := s.Committed[at.partition]; !s.Spec.Holds() && at.offset >= p.Unread && p.ClockMs > max(t.mark.Clock, 0) {
		t.mark.Tick(p.ClockMs)
	}
}

// behindClock describes the first partition whose whole sample is over a window behind its committed clock, or returns "".
func behindClock(s *Sample, sampling Sampling) string {
	for _, partition := range sampling.Partitions {
		newestMs, has := s.times.newestMs[partition]
		if clockMs := sampling.Committed[partition].ClockMs; has && !sampling.Spec.Holds() && clockMs-newestMs > sampling.Spec.WindowMs {
			return fmt.Sprintf("partition %d has a committed clock of %s, and its newest time is %s", partition, formatTime(clockMs), formatTime(newestMs))
		}
	}
	return ""
}

func (r *Report) checkLate(s *Sample, sampling Sampling) {
	const subject, fix = "late", "lengthen the window, look for a producer whose time is wrong, or choose where they go"
	j, window, behind := &sampling.Spec.Judging, formatMs(sampling.Spec.WindowMs), behindClock(s, sampling)
	fate := "pass, though they may be repeats"
	switch {
	case j.OnLate == stage.Drop && s.forwardsLate:
		fate = "are forwarded while observing, and would otherwise be dropped, though they may be new"
	case j.OnLate == stage.Drop:
		fate = "are dropped, though they may be new"
	case j.OnLate == stage.DeadLetter:
		fate = "go to the dead-letter topic"
	}
	switch asked := j.Time != nil || j.OnLate == stage.Drop || j.OnLate == stage.DeadLetter; {
	case !asked && (s.Late == 0 || s.counts.Stale > 0): // CheckChangeStream reports the stale ones.
	case s.Late > 0:
		finding := r.add(Warning, subject, fix, "%s more than the window of %s behind, the first at %v; such records %s", share(s.Late, s.Records, "are"), window, s.firstLate, fate)
		finding.Detail = behind
		finding.about(setting.Window, setting.OnLate)
	case behind != "":
		r.add(Warning, subject, fix, "%s, so the next records will be late until they are within the window of %s", behind, window).about(setting.Window, setting.OnLate)
	default:
		r.add(OK, subject, "", "no record is more than the window of %s behind", window)
	}
}
