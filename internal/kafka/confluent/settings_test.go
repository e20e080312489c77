package confluent

import (
	"slices"
	"testing"

	"example.com/kafka-dedup/internal/config/setting"
)

func TestRefusedSettingsPointToOurOwn(t *testing.T) {
	err := CheckSettings(map[string]string{"acks": "1", "buffer.memory": "1", "group.id": "g", "linger.ms": "1"})
	if got := setting.Of(err); !slices.Equal(got, []setting.Name{setting.Memory, setting.Pipeline}) {
		t.Errorf("%v is about %v", err, got)
	}
}
