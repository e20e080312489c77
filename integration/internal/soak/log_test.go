package soak

import "testing"

func TestOnlyAStoreThatIsKeptCountsAsWarm(t *testing.T) {
	const (
		warm     = `msg="the standby is warm" input=a partition=1 standby=true` + "\n"
		running  = `msg="partition is running" input=a partition=1 position=5` + "\n"
		other    = `msg="partition is running" input=b partition=1 position=5` + "\n"
		replaced = `msg="the store is out of date, and is replaced" input=a partition=1` + "\n"
	)
	for log, want := range map[string]int{
		running + warm: 0, warm + other: 0, warm + replaced + running: 0, warm + running + running: 1, warm + running + warm + running: 2,
	} {
		if got := warmTakeovers(log); got != want {
			t.Errorf("got %d, want %d for\n%s", got, want, log)
		}
	}
}
