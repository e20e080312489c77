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
func checkName(whole *stage.Spec, partitions int32, topics stage.Topics) error {
	if topics.Neighbour == nil {
		return nil
	}
	from, routed := originOf(mark.AppendHeader(nil, topics.Neighbour))
	inputID, err := topics.ID(whole.Input)
	if !routed || err != nil || mark.NoTopicID(inputID) {
		return err
	}
	// The input may have grown since the other's intermediate topic was made.
	for count := range partitions {
		router := Router(*whole, count+1)
		if RouteEpoch(&mark.Mark{Identity: mark.Identity{InputID: inputID, Rule: router.RuleHash()}}) == from.epoch {
			other := topics.Neighbour.Pipeline
			return &offsets.Stop{
				Cause:  offsets.OtherPipeline,
				Detail: fmt.Sprintf("pipeline %s has copied this input to this output; under the new name %s, those records would be sent again", other, whole.Name),
				WayOut: fmt.Sprintf("start again with the name %s, since a repartitioned pipeline cannot be renamed; or run `dedup reset` to start afresh", other),
			}
		}
	}
	return nil
}
