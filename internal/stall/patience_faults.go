//go:build faults

package stall

import (
	"cmp"
	"os"
	"sync"
	"time"
)

var patience = sync.OnceValue(func() time.Duration {
	duration, err := time.ParseDuration(cmp.Or(os.Getenv("TEST_PATIENCE"), "1m"))
	if err != nil {
		panic(err)
	}
	return duration
})

// Patience is a minute, unless a test has set TEST_PATIENCE.
func Patience() time.Duration { return patience() }
