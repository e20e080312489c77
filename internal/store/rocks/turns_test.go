package rocks

import (
	"testing"
	"testing/synctest"
)

func TestSlowCallsWaitForOneTurn(t *testing.T) {
	defer func(before chan struct{}) { turns = before }(turns)
	synctest.Test(t, func(t *testing.T) {
		turns = make(chan struct{}, 1)
		dir := Dir(t.TempDir() + "/0")
		open(t, dir.successor()).Close() // Open then erases the directory within its turn.
		var d *db
		for i, call := range []func(){
			func() { d = open(t, dir) },
			func() { must(t, d.Checkpoint(t.TempDir()+"/copy")) },
			func() { d.Close() },
			func() { must(t, dir.Erase()) },
		} {
			end, done := takeTurn(), make(chan struct{})
			go func() { defer close(done); call() }()
			synctest.Wait()
			select {
			case <-done:
				t.Errorf("call %d did not wait", i)
			default:
			}
			end()
			<-done
		}
	})
}
