package main

import (
	"time"

	"golang.org/x/sys/unix"
)

// sleepUntil is exact to about a tenth of a millisecond. Go's timers can be a
// whole one late, so it spends the end of the time in the kernel.
func sleepUntil(due time.Time) {
	const timerSlack = 1200 * time.Microsecond
	time.Sleep(time.Until(due) - timerSlack)
	for left := time.Until(due); left > 0; left = time.Until(due) {
		timeout := unix.NsecToTimeval(left.Nanoseconds())
		_, _ = unix.Select(0, nil, nil, nil, &timeout) // If a signal ends it early, the loop goes on.
	}
}
