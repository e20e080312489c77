package confluent

import (
	"testing"
	"time"

	ckafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

func TestTheUsersWaitIsThatOfEveryFetch(t *testing.T) {
	c := &Client{options: Options{Settings: map[string]string{"fetch.wait.max.ms": "40"}}, connection: &connection{}}
	if pace := c.pace(1 << 20); pace.ShortWait != 40*time.Millisecond || pace.LongWait != pace.ShortWait {
		t.Errorf("the pace is %+v", pace)
	}
}

func TestSmallQueuesDoNotLimitAWholeResponse(t *testing.T) {
	for name, test := range map[string]struct {
		settings map[string]string
		want     ckafka.ConfigValue
	}{
		"by default":           {nil, 4 << 20},
		"the user's own limit": {map[string]string{"fetch.max.bytes": "2000000"}, "2000000"},
		"larger messages":      {map[string]string{"message.max.bytes": "9000000"}, nil},
		"little room":          {map[string]string{"receive.message.max.bytes": "4194304"}, nil},
	} {
		c := &Client{options: Options{Name: "pipeline", Settings: test.settings}, connection: &connection{logs: make(chan ckafka.LogEvent, 16)}}
		config := c.fetcherConfig(1 << 20)
		if got := (*config)["fetch.max.bytes"]; got != test.want {
			t.Errorf("%s: fetch.max.bytes is %v, want %v", name, got, test.want)
		}
		consumer, err := ckafka.NewConsumer(config) // It is given no broker.
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		_ = consumer.Close()
	}
}
