package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.com/kafka-dedup/internal/config/units"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/offsets"
)

const (
	// bytesPerID is what the store takes on disk.
	bytesPerID    = 21
	secondsPerDay = 24 * 60 * 60
)

// CheckIDs adds what a sample of the input says about the id rule and the timestamps.
func (r *Report) CheckIDs(ctx context.Context, sampling Sampling) {
	s, err := takeSample(ctx, sampling)
	if stop, stops := errors.AsType[*offsets.Stop](err); stops {
		if !slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Cause == stop.Cause }) {
			r.addStop(stop.Cause, "sample", stop.WayOut, "the sample cannot be read, and a partition that has yet to read it would stop with %s: %s", stop.Cause, stop.Detail)
		}
		return
	}
	if err != nil {
		r.add(Fault, "sample", "dedup run would wait here until that is fixed", "%v", err)
		return
	}
	if sampling.Spec.IDs == nil {
		r.checkTimeUnits(s, sampling)
		return
	}
	r.Sample = s
	if len(s.stalled) > 0 {
		r.add(Warning, "sample", "end the producer's open transaction, or check the connection", "partitions %v could not be read to their ends", s.stalled)
	}
	if s.Records == 0 {
		r.add(Warning, "sample", "check again when it has some", "topic %s has no records to try the id on", sampling.Spec.Input)
		return
	}
	r.add(OK, "sample", "", "the newest %d records of topic %s", s.Records, sampling.Spec.Input)
	r.checkPresence(s, sampling.StopsAtBadRecord)
	r.checkTimeUnits(s, sampling)
	r.CheckChangeStream(sampling.Spec, s.counts)
	if sampling.Spec.Changelog {
		r.checkDoubts(s.counts)
	}
	if s.withID > 0 && sampling.Spec.Supersedes {
		// Most ids are meant to repeat, and the disk follows the held records.
		r.add(OK, "duplicates", "", "%s repeat an id of the sample", share(s.Duplicates, s.Records))
		r.checkPlacement(s, sampling)
	} else if s.withID > 0 {
		r.checkDuplicates(s)
		r.checkPlacement(s, sampling)
		r.checkDisk(s, sampling.Spec.WindowMs)
		r.checkStateSize(s, sampling.Spec.WindowMs)
	}
}

func (r *Report) checkTimeUnits(s *Sample, sampling Sampling) {
	if sampling.Repartitions {
		return // The window runs on the time at which a record is routed.
	}
	for unit, example := range s.firstWrong {
		if example != nil {
			r.CheckTimeUnit(share(s.wrongTimes[unit], s.Records), example)
		}
	}
}

func share(count, total int64) string {
	return fmt.Sprintf("%d of %d records (%.3g%%)", count, total, 100*float64(count)/float64(total))
}

func (r *Report) checkPresence(s *Sample, stops bool) {
	if s.WithoutID == 0 {
		r.add(OK, "ids", "", "every record has an id")
		return
	}
	reasons := slices.SortedFunc(maps.Keys(s.Reasons), func(a, b string) int { return cmp.Or(cmp.Compare(s.Reasons[b], s.Reasons[a]), cmp.Compare(a, b)) })
	for i, reason := range reasons {
		reasons[i] = fmt.Sprintf("%s (%d)", reason, s.Reasons[reason])
	}
	level, fix := Warning, "such records are never duplicates; --on-bad-record says where they go"
	if s.withID == 0 && s.keyless < s.WithoutID {
		level, fix = Fault, "compare --id or --preset with that record"
	} else if stops {
		level, fix = Fault, "each would stop its partition; use --on-bad-record pass or dead-letter"
	} else if s.keyless == s.WithoutID {
		fix = "they have no key either, which is usual for a table without one; by default they pass, in doubt"
	}
	r.add(level, "ids", fix, "%s have no usable id, the first at %v: %s", share(s.WithoutID, s.Records), s.firstBad.Place, strings.Join(reasons, "; "))
}

func (r *Report) checkDuplicates(s *Sample) {
	level, fix := OK, ""
	if s.Duplicates*2 > s.Records {
		level, fix = Warning, "make sure that the id names an event, not a customer or a row; --observe drops nothing"
	}
	r.add(level, "duplicates", fix, "%s repeat an id of the sample", share(s.Duplicates, s.Records))
}

func (r *Report) checkPlacement(s *Sample, sampling Sampling) {
	switch {
	case sampling.Repartitions:
		r.add(OK, "partitioning", "", "--repartition brings equal ids together; %d ids are on several partitions", s.Scattered)
	case s.Scattered > 0 && sampling.Spec.Changelog:
		r.add(Warning, "partitioning", "have the producer keep each key on one partition",
			"%d ids are on several partitions and pass on each, such as %v at %v and %v", s.Scattered, s.firstScattered, s.firstScattered.Place, s.scatteredTo)
	case s.Scattered > 0:
		r.add(Fault, "partitioning", "key the records by their id, or add --repartition",
			"%d ids are on several partitions and would pass on each, such as %v at %v and %v", s.Scattered, s.firstScattered, s.firstScattered.Place, s.scatteredTo)
	case s.Duplicates == 0 && len(sampling.Partitions) > 1:
		r.add(OK, "partitioning", "", "no id is on two partitions, but none repeats either; a larger --sample would say more")
	default:
		r.add(OK, "partitioning", "", "equal ids share a partition")
	}
}

func (r *Report) checkDisk(s *Sample, windowMs int64) {
	size := func(seconds float64) int64 { return int64(min(s.IDsPerSecond*seconds*bytesPerID, 1<<62)) }
	switch {
	case s.IDsPerSecond == 0:
		r.add(OK, "disk", "", "the timestamps give no rate; the stores take about %d bytes for each id in the window", bytesPerID)
	case windowMs == mark.Forever:
		r.add(OK, "disk", "", "at %.1f new ids a second the stores grow by about %s a day, for ever", s.IDsPerSecond, units.FormatSize(size(secondsPerDay)))
	default:
		r.storeBytes = size(float64(windowMs) / 1000)
		r.add(OK, "disk", "", "at %.1f new ids a second a window of %s takes about %s over all stores",
			s.IDsPerSecond, units.FormatDuration(stage.Window(windowMs)), units.FormatSize(r.storeBytes))
	}
}
