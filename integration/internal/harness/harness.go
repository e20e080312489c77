// Package harness drives the real binary on real Kafka, and judges what it
// wrote with a second client (franz-go) against a simple model.
//
//	func TestRepeatIsDropped(t *testing.T) {
//		t.Parallel()
//		p := harness.New(t, 1)
//		p.Send("A - B")
//		p.Pinned().WithFaults("kill after Commit records").Start().WaitKilled()
//		p.Send("A C")
//		p.RunToEnd()
//		p.Expect("A - B C")
//	}
//
// A helper that fails ends the test, so call them on the test's goroutine. A
// failed test shows the log of each process that it started.
//
// The tests share one broker and one binary, built with the tag "faults".
// TEST_BINARY names such a binary to use instead. Go's test cache cannot see
// the binary's sources, so run the tests with -count=1.
package harness

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/kafka-dedup/internal/testkit/testbroker"
)

// Patience bounds every wait. It is far more than any should take, since it
// must also be enough for an overloaded machine.
const Patience = 90 * time.Second

// testsPerCore is above one because tests mostly wait. More would cost more than
// it gains, since a waiting process still polls. -parallel overrides it.
const testsPerCore, maxParallel = 2, 16

var (
	binary string
	shared *Broker
)

// Main is the body of TestMain.
func Main(m *testing.M) int {
	if err := flag.Set("test.parallel", strconv.Itoa(min(testsPerCore*runtime.GOMAXPROCS(0), maxParallel))); err != nil {
		panic(err)
	}
	flag.Parse()
	dir, err := os.MkdirTemp("", "dedup-integration-")
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	defer os.RemoveAll(dir)

	var building sync.WaitGroup
	var buildErr error
	building.Go(func() { binary, buildErr = build(dir) })
	if shared, err = startBroker(testbroker.Options{Settings: map[string]string{"log.cleaner.backoff.ms": "300"}}); err == nil {
		defer shared.stop()
	}
	building.Wait()
	if err := errors.Join(err, buildErr); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return m.Run()
}

func build(dir string) (string, error) {
	if path := os.Getenv("TEST_BINARY"); path != "" {
		return path, nil
	}
	path := filepath.Join(dir, "dedup")
	tags := "-tags=faults"
	for flag := range strings.FieldsSeq(os.Getenv("GOFLAGS")) {
		if strings.HasPrefix(flag, "-tags=") {
			tags = flag + ",faults"
		}
	}
	command := exec.Command("go", "build", tags, "-o", path, "example.com/kafka-dedup/cmd/dedup")
	if output, err := command.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building dedup: %w\n%s", err, output)
	}
	return path, nil
}

// Eventually waits until check returns nil, and fails with its last error.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := 10 * time.Millisecond; ; pause = min(pause*3/2, 200*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("after %v: %v", Patience, err)
		}
		time.Sleep(pause)
	}
}

// Must ends the test if any of the errors is not nil.
func Must(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// Context ends after Patience, or with the test.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	t.Cleanup(cancel)
	return ctx
}
