package worker_test

import (
	"os"
	"testing"

	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/stream"
	"example.com/kafka-dedup/worker"
)

func TestTheZeroStageIsRefusedBeforeAnythingIsDone(t *testing.T) {
	config := worker.Config{Brokers: "127.0.0.1:1", Input: "in", Output: "out", StateDir: t.TempDir()}
	expect.Error(t, worker.Run(t.Context(), config, stream.Stage{}), "needs a stage")
	made, err := os.ReadDir(config.StateDir)
	expect.NoError(t, err)
	expect.Equal(t, "files in the state directory", len(made), 0)
}
