package soak

import (
	"strings"

	"example.com/kafka-dedup/integration/internal/harness"
)

// attribute returns a value without spaces from a line of the log, or "".
func attribute(line, key string) string {
	_, rest, _ := strings.Cut(line, " "+key+"=")
	value, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
	return value
}

// warmTakeovers counts the partitions that one process has started on the store of its standby.
func warmTakeovers(log string) (count int) {
	warm := map[string]bool{}
	for line := range strings.Lines(log) {
		has := func(text string) bool { return strings.Contains(line, text) }
		switch partition := attribute(line, "input") + "/" + attribute(line, "partition"); {
		case has("the standby is warm"):
			warm[partition] = true
		case has("the store is damaged"), has("and is replaced"), has("will be rebuilt"), has("from=backup"):
			delete(warm, partition)
		case has(harness.Running) && warm[partition]:
			delete(warm, partition)
			count++
		}
	}
	return count
}
