package stall

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestWhatIsShownAfterAMinute(t *testing.T) {
	down := errors.New("the registry is down")
	for name, c := range map[string]struct {
		// everySecond is called for 90 seconds.
		everySecond func(w *Watch, second int)
		want        Cause
	}{
		"nothing to do":        {func(*Watch, int) {}, ""},
		"a wait":               {func(w *Watch, _ int) { w.Note(Leader, "") }, Leader},
		"no known reason":      {func(w *Watch, _ int) { w.Expect("") }, NoProgress},
		"a reason is kept":     {func(w *Watch, _ int) { w.Fail(down); w.Expect("") }, Error},
		"the cause changes":    {func(w *Watch, second int) { w.Note([]Cause{Brokers, Leader}[second/45], "") }, Leader},
		"each try gets as far": {func(w *Watch, _ int) { w.Advance(); w.Fail(down); w.Advance() }, Error},
		"work between errors":  {func(w *Watch, _ int) { w.Clear(); w.Fail(down) }, ""},
		"a long rebuild after errors": {func(w *Watch, second int) {
			if second < 5 {
				w.Fail(down)
			}
			w.Advance()
			w.Expect("")
		}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var w Watch
				for second := range 90 {
					c.everySecond(Of(With(t.Context(), &w)), second)
					if early := w.Lasted(time.Minute); second < 60 && early != nil {
						t.Fatalf("after %d s it shows %+v", second, early)
					}
					time.Sleep(time.Second)
				}
				var got Cause
				if shown := w.Lasted(time.Minute); shown != nil {
					got = shown.Cause
				}
				if got != c.want {
					t.Errorf("it shows %q, want %q", got, c.want)
				}
			})
		})
	}
}
