//go:build soak

package integration

import (
	"testing"

	"example.com/kafka-dedup/integration/internal/harness"
)

// Only the owner's store, or its backup, shows that the pipeline has run.
func TestSoakStatePreloadingAPipelineThatLooksNew(t *testing.T) {
	t.Parallel()
	for _, trace := range []string{"store", "backup"} {
		t.Run(trace, func(t *testing.T) {
			t.Parallel()
			p := harness.New(t, 1).Pinned()
			owner := p.With("--backup-to", "file://"+t.TempDir())
			p.Send("A B")
			owner.RunToEnd()
			p.Empty(p.Output)
			p.DeleteGroup()
			preload := []string{"--ids-from", fileOfIDs(t, "X\n")}
			expectChanged(t, edit(t, p, "remember", preload...), 1)
			if trace == "backup" {
				p.LoseDisk()
			}
			p.Send("A X C")
			owner.Start("--exit-at-end").WaitExit(3).WaitLog("state-lost")
			expectPrinted(t, owner.Command("resolve", "--yes").WaitExit(0), "`dedup remember` again")
			expectChanged(t, resultOf[editResult](t, owner.With("--yes"), "remember", preload...), 1)
			owner.RunToEnd()
			expectKeys(t, p, "C")
		})
	}
}
