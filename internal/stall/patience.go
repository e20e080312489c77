//go:build !faults

package stall

import "time"

// Patience is how long a wait may last before it is shown.
func Patience() time.Duration { return time.Minute }
