// Package judgetest draws ways of judging and records for them, and has a model of
// docs/duplicates.md. The model parses no record: it is told what each was made from.
package judgetest

import (
	"math/rand/v2"
	"time"

	"example.com/kafka-dedup/dedup"
)

// The places of the id. An expression takes it from the value, in any letter case.
const (
	InKey        = "key"
	InValue      = "json:id"
	ByExpression = "cel:value.id.lowerAscii()"
)

// Way is a way of judging. Changed and Newer exclude each other.
type Way struct{ Changed, Newer, Renew, Time bool }

// DrawWay returns any way that is allowed.
func DrawWay(random *rand.Rand) Way {
	kind := random.IntN(5)
	return Way{Changed: kind < 2, Newer: kind == 2, Renew: random.IntN(2) == 0, Time: random.IntN(2) == 0}
}

func (w Way) String() string {
	name := "first"
	if w.Changed {
		name = "changed"
	} else if w.Newer {
		name = "newer"
	}
	if w.Renew {
		name += "+renew"
	}
	if w.Time {
		name += "+time"
	}
	return name
}

// Rule returns the rule that judges a source's records in a way.
func (s *Source) Rule(w Way) dedup.Rule {
	rule, place := dedup.Fields(s.ID), "json:"
	if s.InHeaders {
		place = "header:"
	}
	if w.Changed {
		rule = rule.Changed("json:state")
	}
	if w.Newer {
		rule = rule.Newer(place + "version")
	}
	if w.Renew {
		rule = rule.Renew()
	}
	if w.Time {
		rule = rule.WithTime(place+"at", time.Millisecond)
	}
	return rule
}
