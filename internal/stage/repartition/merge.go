package repartition

import (
	"hash/fnv"
	"slices"

	"example.com/kafka-dedup/internal/config/setting"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/stage"
)

// This file is what a receiver knows of the set of inputs, as they come and go.

// inputKey stands for an input's name, which would not fit in a mark.
type inputKey uint32

// unnamed is the key of records whose stamp names no input.
const unnamed inputKey = 0

func keyOf(input string) inputKey {
	if input == "" {
		return unnamed
	}
	hash := fnv.New32a()
	hash.Write([]byte(input))
	return inputKey(max(hash.Sum32(), 1))
}

// CheckMerge fails if a receiver could not keep track of these inputs. It takes the partition count of each.
func CheckMerge(inputs []string, partitions map[string]int32) error {
	var sources int32
	names := map[inputKey]string{}
	for _, input := range inputs {
		if other := names[keyOf(input)]; other != "" {
			return setting.Input.Errorf("inputs %s and %s cannot be merged, since their names have the same hash; copy one to a topic with another name", other, input)
		}
		sources, names[keyOf(input)] = sources+partitions[input], input
	}
	if len(inputs) > MaxFeeds || sources > MaxSources {
		return setting.Input.Errorf("%d inputs with %d partitions in all would be merged, and the limits are %d and %d; merge fewer",
			len(inputs), sources, MaxFeeds, MaxSources)
	}
	return nil
}

// inputsOf returns a pipeline's inputs, or its only one.
func inputsOf(whole *stage.Spec) []stage.MergedInput {
	if whole.Merged == nil {
		return []stage.MergedInput{{Name: whole.Input}}
	}
	return whole.Merged()
}

// makeRoom keeps the text within what the limits on inputs allow. It forgets inputs that are
// no longer read, first those that have been silent longest. That can lose no record, but one
// that such an input sends a second time is taken as new.
func (s *seen) makeRoom(whole *stage.Spec) {
	s.feeds = slices.DeleteFunc(s.feeds, func(f feed) bool { return f.size() == 0 })
	if !s.isTooLarge() {
		return
	}
	// Nothing says whose the unnamed entries are, so they go last.
	read := map[inputKey]bool{unnamed: true}
	for _, input := range inputsOf(whole) {
		read[keyOf(input.Name)] = true //rule:keep-inputs-in-use
	}
	for s.isTooLarge() {
		at := slices.IndexFunc(s.feeds, func(f feed) bool { return !read[f.key] })
		if at < 0 && whole.Merges {
			at = s.index(unnamed)
		}
		if at < 0 {
			return
		}
		s.feeds = slices.Delete(s.feeds, at, at+1)
	}
}

func (s *seen) isTooLarge() bool {
	var named, sources int
	for _, f := range s.feeds {
		if sources += f.size(); f.key != unnamed {
			named++
		}
	}
	return named > MaxFeeds || sources > MaxSources //rule:seen-is-bounded
}

// size leaves out the unnamed entries that their input has taken over.
func (f *feed) size() (sources int) {
	for _, known := range f.sources {
		if f.key != unnamed || known.next > 0 {
			sources++
		}
	}
	return sources
}

// NeverReceived reports whether the marks of all receivers show that none has had a record of
// an input. others are the marks of the other inputs' routers. A mark may be nil.
func NeverReceived(input string, receivers, others []*mark.Mark) bool {
	foreign := map[uint32]bool{}
	for _, m := range others {
		if m != nil {
			foreign[RouteEpoch(m)] = true
		}
	}
	mayBeOwn := func(known source) bool { return known.next > 0 && !foreign[known.epoch] }
	for _, m := range receivers {
		// A mark that was made from the output lacks an input that has had only duplicates.
		if m == nil || m.Generation == 0 {
			return false
		}
		s, err := parseSeen(m.Seen)
		if err != nil || s.index(keyOf(input)) >= 0 { //rule:received-input-is-not-new
			return false
		}
		if at := s.index(unnamed); at >= 0 && slices.ContainsFunc(s.feeds[at].sources, mayBeOwn) { //rule:unnamed-may-be-own
			return false
		}
	}
	return true
}
