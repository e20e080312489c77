//go:build captures

package cdc

import (
	"os"
	"path/filepath"
	"testing"

	"example.com/kafka-dedup/integration/internal/harness"
)

// TestRecord writes the captures anew. Each has four runs of its connector: a
// snapshot; the snapshot again; the changes; and their replay.
func TestRecord(t *testing.T) {
	for _, setup := range setups {
		t.Run(setup.name, func(t *testing.T) {
			s := newSource(t, sharedBroker(t), setup.start(t), setup.forms, 1, 2)
			s.snapshotTwice()
			s.change()
			s.catchUp()
			s.connect.kill()
			s.start()
			s.finish()

			dir := filepath.Join("../internal/capture/testdata", setup.name)
			harness.Must(t, os.RemoveAll(dir))
			for _, feed := range s.feeds {
				harness.Must(t, s.capture(feed).Save(filepath.Join(dir, feed.name()+".jsonl")))
			}
		})
	}
}
