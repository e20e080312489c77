package control

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const shout Route[string, string] = "shout"

func listen(t *testing.T, dir string) (stop func()) {
	t.Helper()
	var server Server
	shout.Handle(&server, func(_ context.Context, _, text string) (string, error) {
		if text == "" {
			return "", errors.New("nothing to shout")
		}
		return strings.ToUpper(text), nil
	})
	stop, err := server.Listen(dir)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(stop)
	return stop
}

func TestCallsOnShortAndLongPaths(t *testing.T) {
	for _, name := range []string{"c", strings.Repeat("c", 200)} {
		dir := filepath.Join(t.TempDir(), name)
		stop := listen(t, dir)
		if reply, err := shout.Call(t.Context(), Address{Dir: dir}, "hello"); reply != "HELLO" || err != nil {
			t.Errorf("the reply is %q (%v)", reply, err)
		}
		if _, err := shout.Call(t.Context(), Address{Dir: dir}, ""); err == nil || !strings.Contains(err.Error(), "nothing to shout") {
			t.Errorf("a refusal gives %v", err)
		}
		if _, err := Route[int, string](shout).Call(t.Context(), Address{Dir: dir}, 1); err == nil || !strings.Contains(err.Error(), "same release") {
			t.Errorf("a request of another shape gives %v", err)
		}
		stop()
		if _, err := shout.Call(t.Context(), Address{Dir: dir}, "hello"); !errors.Is(err, ErrNoAnswer) {
			t.Errorf("after the stop a call gives %v", err)
		}
	}
}

func TestOnlyTheOwnerHasAccess(t *testing.T) {
	dir := t.TempDir()
	socket := filepath.Join(dir, socketName)
	if err := errors.Join(os.Chmod(dir, 0o777), os.WriteFile(socket, nil, 0o600)); err != nil {
		t.Fatal(err)
	}
	listen(t, dir)
	for _, path := range []string{dir, socket} {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s is %v (%v)", path, info, err)
		}
	}
}
