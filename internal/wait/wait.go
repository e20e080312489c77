// Package wait has the one wait that a context can cut short.
package wait

import (
	"context"
	"time"
)

// Sleep returns when the time has passed or ctx has ended. It reports whether
// ctx is still live, so after false ctx.Err is never nil.
func Sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
	return ctx.Err() == nil
}
