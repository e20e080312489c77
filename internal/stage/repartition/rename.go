package repartition

import (
	"fmt"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/offsets"
)

// checkName stops a new pipeline whose work another has done. Each name has its
// own intermediate topic, so only the router's epoch shows that, and one
// cannot take the other over.
func checkName(whole *stage.Spec, topics stage.Topics) error {
	if topics.Neighbour == nil {
		return nil
	}
	from, routed := originOf(mark.AppendHeader(nil, topics.Neighbour))
	for _, input := range inputsOf(whole) {
		if !routed || from.input != "" && from.input != input.Name {
			continue
		}
		id, err := topics.ID(input.Name)
		if err != nil {
			return err
		}
		if couldRoute(whole, id, from) { //rule:no-renamed-merge
			other := topics.Neighbour.Pipeline
			return &offsets.Stop{
				Cause:  offsets.OtherPipeline,
				Detail: fmt.Sprintf("pipeline %s has copied input %s to this output; under the new name %s, those records would be sent again", other, input.Name, whole.Name),
				WayOut: fmt.Sprintf("start again with the name %s, since a repartitioned pipeline cannot be renamed; or run `dedup reset` to start afresh", other),
			}
		}
	}
	return nil
}

// couldRoute reports whether a record is from the topic with an id, and was routed by this pipeline's id rule.
func couldRoute(whole *stage.Spec, inputID string, from origin) bool {
	m := mark.Mark{Identity: mark.Identity{InputID: inputID}}
	if mark.NoTopicID(inputID) {
		if from.input == "" {
			return false
		}
		m.Seen = from.input
	}
	// The other's intermediate topic may have any partition count.
	for count := range int32(MaxSources) {
		if m.Rule = new(Router(*whole, count+1)).RuleHash(); RouteEpoch(&m) == from.epoch {
			return true
		}
	}
	return false
}
