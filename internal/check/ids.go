package check

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"example.com/kafka-dedup/internal/config/setting"
	"example.com/kafka-dedup/internal/config/units"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/offsets"
)

const (
	// bytesPerID is what the store takes on disk. The others are added to it by a way of judging.
	bytesPerID      = 21
	bytesPerDigest  = 17
	bytesPerVersion = 8
	bytesPerTime    = 8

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
	r.add(OK, "sample", "", "the newest %s of topic %s", english.Plural(int(s.Records), "record", ""), sampling.Spec.Input)
	r.checkSample(s, sampling)
}

// checkSample adds the findings on a sample that has records, from a topic or a file.
func (r *Report) checkSample(s *Sample, sampling Sampling) {
	r.checkPresence(s, sampling.StopsAtBadRecord)
	for _, w := range s.watches {
		r.checkWatch(s, w, sampling.StopsAtBadRecord)
	}
	for _, i := range s.ignoring {
		r.checkIgnored(i)
	}
	r.checkTimeUnits(s, sampling)
	r.CheckChangeStream(sampling.Spec, s.counts)
	r.checkLate(s, sampling)
	if sampling.Spec.Changelog {
		r.checkDoubts(s.counts)
	}
	if s.withID == 0 {
		return
	}
	r.checkDuplicates(s, sampling.Spec)
	r.checkRepeats(s, sampling.Spec)
	if !s.bareValues {
		r.checkPlacement(s, sampling)
	}
	if !s.bareValues && !sampling.Spec.Holds() {
		r.checkDisk(s, sampling.Spec)
		r.checkStateSize(s, sampling.Spec)
	}
}

func (r *Report) checkTimeUnits(s *Sample, sampling Sampling) {
	if sampling.Repartitions || sampling.Spec.Judging.Time != nil {
		return // The window runs on the time at which a record is routed, or on a field.
	}
	for unit, example := range s.firstWrong {
		if example != nil {
			r.CheckTimeUnit(portion(s.wrongTimes[unit], s.Records), example)
		}
	}
}

func portion(count, total int64) string {
	return fmt.Sprintf("%d of %s (%.3g%%)", count, english.Plural(int(total), "record", ""), 100*float64(count)/float64(total))
}

var singularVerbs = map[string]string{"are": "is", "have": "has", "lack": "lacks", "pass": "passes", "repeat": "repeats"}

// share is a portion and what it does. The predicate begins with one of singularVerbs, in the plural.
func share(count, total int64, predicate string) string {
	if verb, _, _ := strings.Cut(predicate, " "); count == 1 {
		predicate = singularVerbs[verb] + predicate[len(verb):]
	}
	return portion(count, total) + " " + predicate
}

func (r *Report) checkPresence(s *Sample, stops bool) {
	if s.WithoutID == 0 {
		r.add(OK, "ids", "", "every record has an id")
		return
	}
	finding := r.add(Warning, "ids", "", "%s no usable id, the first at %v: %v", share(s.WithoutID, s.Records, "have"), s.noID.first, &s.noID)
	switch {
	case s.withID == 0 && s.keyless < s.WithoutID:
		s.noID.blame(finding, s, setting.ID, setting.Preset)
	case s.keyless == s.WithoutID && !stops:
		finding.Fix = "they have no key either, which is usual for a table without one; by default they pass, in doubt"
		s.noID.explain(finding)
	default:
		s.noID.excuse(finding, stops)
	}
}

// expectsRepeats reports whether the way of judging is for ids that come again and again, in records that differ.
func expectsRepeats(spec *stage.Spec) bool {
	return spec.Judging.Compares() || spec.Judging.Renew || spec.Judging.Time != nil || spec.Holds()
}

func (r *Report) checkDuplicates(s *Sample, spec *stage.Spec) {
	level, fix, what := OK, "", "repeat an id of the sample"
	switch {
	case spec.Judging.Changed != nil:
		what = "are unchanged"
	case spec.Judging.Newer != nil:
		what = "are no newer than an earlier one of the same id"
	case spec.Holds():
		what = "are superseded by a later one of the same id"
	case s.Duplicates*2 > s.Records && !expectsRepeats(spec):
		level, fix = Warning, "make sure that the id names an event, not a customer or a row; --observe drops nothing"
	}
	r.add(level, "duplicates", fix, "%s", share(s.Duplicates, s.Records, what))
}

func (r *Report) checkPlacement(s *Sample, sampling Sampling) {
	scattered := english.Plural(int(s.Scattered), "id is", "ids are")
	switch {
	case sampling.Repartitions:
		r.add(OK, "partitioning", "", "--repartition brings equal ids together; %s on several partitions", scattered)
	case s.Scattered > 0 && sampling.Spec.Changelog:
		r.add(Warning, "partitioning", "have the producer keep each key on one partition",
			"%s on several partitions and will pass on each, such as %v at %v and %v", scattered, s.firstScattered, s.firstScattered.Place, s.scatteredTo)
	case s.Scattered > 0:
		r.add(Fault, "partitioning", "key the records by their id, or add --repartition",
			"%s on several partitions and would pass on each, such as %v at %v and %v", scattered, s.firstScattered, s.firstScattered.Place, s.scatteredTo)
	case s.Duplicates == 0 && len(sampling.Partitions) > 1:
		r.add(OK, "partitioning", "", "no id is on two partitions, but none repeats either; a larger --sample would say more")
	default:
		r.add(OK, "partitioning", "", "equal ids share a partition")
	}
}

// valueBytes is what a way of judging keeps with each id.
func valueBytes(j *stage.Judging) (bytes int) {
	if j.Changed != nil {
		bytes += bytesPerDigest
	} else if j.Newer != nil {
		bytes += bytesPerVersion
	}
	if j.Time != nil {
		bytes += bytesPerTime
	}
	return bytes
}

func (r *Report) checkDisk(s *Sample, spec *stage.Spec) {
	each, known := float64(bytesPerID+valueBytes(&spec.Judging)), 0.0
	if expectsRepeats(spec) {
		known = float64(s.IDs) // The rate is that of the ids which are added to these.
	}
	size := func(ids float64) int64 { return int64(min(ids*each, 1<<62)) }
	switch {
	case s.IDsPerSecond == 0 && known > 0:
		r.add(OK, "disk", "", "the stores take about %.0f bytes for each id in the window, however often it comes: %s for the %s of the sample",
			each, units.FormatSize(size(known)), english.Plural(int(s.IDs), "id", ""))
	case s.IDsPerSecond == 0:
		r.add(OK, "disk", "", "the timestamps give no rate; the stores take about %.0f bytes for each id in the window", each)
	case spec.WindowMs == mark.Forever:
		r.add(OK, "disk", "", "at %.1f new ids a second the stores grow by about %s a day, for ever", s.IDsPerSecond, units.FormatSize(size(s.IDsPerSecond*secondsPerDay)))
	default:
		r.storeBytes = size(known + s.IDsPerSecond*float64(spec.WindowMs)/1000)
		r.add(OK, "disk", "", "at %.1f new ids a second a window of %s takes about %s over all stores", s.IDsPerSecond, formatMs(spec.WindowMs), units.FormatSize(r.storeBytes))
	}
}
