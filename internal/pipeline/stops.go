package pipeline

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"example.com/kafka-dedup/offsets"
)

// RecordedStop is a stop as the state directory keeps it for `dedup status`. A
// process exits once all its partitions have stopped, and Kafka does not show
// every cause. Recovery never reads it.
type RecordedStop struct {
	Stop offsets.Stop
	At   time.Time
}

func (c *Config) stopFile(partition int32) string {
	return filepath.Join(c.PipelineDir(), fmt.Sprintf("stop-%d.json", partition))
}

// recordStop keeps a stop until forgetStop.
func (c *Config) recordStop(partition int32, stop *offsets.Stop) {
	text, err := json.Marshal(RecordedStop{*stop, time.Now()})
	if err == nil {
		err = os.WriteFile(c.stopFile(partition), text, 0o600)
	}
	if err != nil {
		c.Log.Warn("the stop cannot be kept for `dedup status`", "partition", partition, "error", err)
	}
}

// forgetStop is for a partition that is tried again.
func (c *Config) forgetStop(partition int32) {
	_ = os.Remove(c.stopFile(partition)) // If it stays, the next commit outdates it.
}

// LastStop returns how a partition last stopped in this directory, or nil.
func (c *Config) LastStop(partition int32) *RecordedStop {
	var recorded RecordedStop
	text, err := os.ReadFile(c.stopFile(partition))
	if err != nil || json.Unmarshal(text, &recorded) != nil || recorded.Stop.Cause == "" {
		return nil
	}
	return &recorded
}
