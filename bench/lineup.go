package main

import "slices"

// lineup is who takes turns in a shape: dedup, the build of -against if there is
// one, and the peers unless -alone leaves them out. Both builds get the flags.
func (b *bench) lineup(peers []contender, flags ...string) []contender {
	contenders := []contender{dedup(flags...)}
	if b.against != "" {
		contenders = append(contenders, otherBuild(flags...))
	}
	if b.alone {
		return contenders
	}
	return append(contenders, peers...)
}

// backlogLineup includes the bare copy.
func (b *bench) backlogLineup() []contender { return b.lineup([]contender{bareCopy(), kafkaStreams()}) }

// storeLineup has only those that deduplicate.
func (b *bench) storeLineup(flags ...string) []contender {
	return b.lineup([]contender{kafkaStreams()}, flags...)
}

// fromAfar puts the contenders behind the delay line.
func fromAfar(contenders []contender) []contender {
	contenders = slices.Clone(contenders)
	for i := range contenders {
		contenders[i].far = true
	}
	return contenders
}

func farMethod() string {
	return " The contender reaches the broker only through a proxy that adds " + farRoundTrip.String() +
		" to each round trip; the benchmark's own clients connect directly."
}
