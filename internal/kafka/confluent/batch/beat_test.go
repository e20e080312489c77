package batch

import (
	"testing"
	"time"
)

func TestLongWaitsEndOnABeatAndNeverLate(t *testing.T) {
	const ms = time.Millisecond
	for _, c := range []struct{ now, wait, want time.Duration }{
		{0, 1000 * ms, 1000 * ms}, {1010 * ms, 1000 * ms, 990 * ms}, {240 * ms, 520 * ms, 510 * ms}, {10 * ms, 499 * ms, 499 * ms},
	} {
		if got := aligned(c.now, c.wait); got != c.want {
			t.Errorf("a wait of %v at %v became %v, want %v", c.wait, c.now, got, c.want)
		}
	}
}
