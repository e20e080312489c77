//go:build soak

package integration

import (
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/kafka-dedup/integration/internal/harness"
)

func TestSoakJudgingCheckComparesANewTimeFieldWithTheCommittedClock(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string][]string{"direct": nil, "routed": {"--repartition"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := harness.New(t, 1).With(append(flags, "--window", "1h")...)
			send := func(key string) {
				p.Produce(&kgo.Record{Key: []byte(key), Value: fmt.Appendf(nil, `{"at":%d}`, harness.Epoch.Add(-5*time.Hour).Unix()), Timestamp: harness.Epoch})
			}
			send("A")
			p.RunToEnd()
			byField := p.With("--time", "json:at", "--on-late", "drop")
			// The fault is that the rule has changed.
			expectPrinted(t, byField.Command("check").WaitExit(1), "the next records will be late")
			send("B")
			expectPrinted(t, byField.Command("check").WaitExit(1), "1 of 2 records (50%) is more than the window of 1h behind")
		})
	}
}
