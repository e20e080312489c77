package admin

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"example.com/kafka-dedup/internal/mark"
)

// answer is one partition's. Each sighting has the index of its id.
type answer struct {
	Coverage
	sightings []indexedSighting
	// failure, unless nil, is why the cluster has given no store. It is not asked again.
	failure error
}

type indexedSighting struct {
	id int
	Sighting
}

func notSearched(number int32, why error) answer {
	return answer{Coverage: Coverage{Partition: number, Note: why.Error()}}
}

func notBuilt(number int32, why error) answer {
	if stop := mark.StopIn(why); stop != nil {
		// Its way out gives ids up, which a machine that has the store may have no need to do.
		why = fmt.Errorf("%s: %s. Ask on the machine that runs it, or see `dedup status`", stop.Cause, stop.Detail)
	}
	a := notSearched(number, fmt.Errorf("no store can be built from the cluster: %w", why))
	if a.failure = why; errors.Is(why, errNotStarted) {
		a.Note = why.Error()
	}
	return a
}

func (a *answer) isSure() bool { return a.Searched && a.Note == "" }

// answers has them by partition.
type answers map[int32]answer

// open returns those of some partitions for which the cluster may have a better answer.
func (all answers) open(numbers []int32) []int32 {
	return slices.DeleteFunc(slices.Clone(numbers), func(number int32) bool {
		a := all[number]
		return a.isSure() || a.failure != nil || a.Note == ErrOtherRule.Error()
	})
}

// improve replaces a partition's answer, unless that would put none in the place of a doubtful one.
func (all answers) improve(a answer) {
	if doubtful := all[a.Partition]; doubtful.Searched && !a.Searched && !errors.Is(a.failure, errNotStarted) {
		doubtful.Note += "; " + a.Note
		a = doubtful
	}
	all[a.Partition] = a
}

func (all answers) result(ids int) LookupResult {
	result := LookupResult{IDs: slices.Repeat([]IDResult{{Sightings: []Sighting{}}}, ids)}
	for _, number := range slices.Sorted(maps.Keys(all)) {
		result.Partitions = append(result.Partitions, all[number].Coverage)
		for _, s := range all[number].sightings {
			id := &result.IDs[s.id]
			id.Sightings, id.Remembered = append(id.Sightings, s.Sighting), id.Remembered || !s.Expired
		}
	}
	return result
}

// add takes in the result for the ids from index first on. A partition's worst coverage stands.
func (all answers) add(part LookupResult, first int) {
	for _, coverage := range part.Partitions {
		if a, known := all[coverage.Partition]; !known || a.isSure() || a.Searched && !coverage.Searched {
			if a.Coverage = coverage; !a.Searched {
				a.sightings = nil
			}
			all[coverage.Partition] = a
		}
	}
	for i, id := range part.IDs {
		for _, s := range id.Sightings {
			if a := all[s.Partition]; a.Searched {
				s.How = cmp.Or(s.How, Passed) // A worker of an earlier release does not say.
				a.sightings = append(a.sightings, indexedSighting{first + i, s})
				all[s.Partition] = a
			}
		}
	}
}
