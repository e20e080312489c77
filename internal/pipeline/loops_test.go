package pipeline

import (
	"maps"
	"slices"
	"testing"

	"example.com/kafka-dedup/internal/testkit/expect"
)

func TestTwoPatternsDoNotFeedEachOther(t *testing.T) {
	configs := []Config{
		Options{Brokers: "b", InputPattern: `shop\..*`, Output: "{topic}.unique"}.With(NoStage),
		Options{Brokers: "b", InputPattern: `.*\.unique`, Output: "{topic}.sorted"}.With(NoStage),
	}
	expect.NoError(t, CompleteTogether(configs))
	first, second := configs[0].ownTopics(), configs[1].ownTopics()
	if !first("shop.a.unique.sorted") || first("shop.a.sorted") || second("shop.a.unique") {
		t.Error("the first should leave out only what the second makes of its outputs, which the second should read")
	}
	topics := []string{"shop.a", "shop.a.unique.copy", "shop.eu.shop.a.unique_2", "shop.a.uniqueness", "shop.b.unique.copy"}
	if got := slices.Sorted(maps.Keys(configs[0].echoes(topics, topics))); !slices.Equal(got, topics[1:3]) {
		t.Errorf("the topics %q are taken for echoes", got)
	}
}
