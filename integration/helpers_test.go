package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/kafka-dedup/integration/internal/harness"
)

// pause returns a fault that holds a call, such as "before Scan", until release.
func pause(t *testing.T, call string) (fault string, release func()) {
	file := filepath.Join(t.TempDir(), "released")
	return "pause " + call + " until=" + file, func() { harness.Must(t, os.WriteFile(file, nil, 0o600)) }
}

// withHistory returns a pipeline of one partition that is not running and has
// turned "A - B" into output offsets 0 to 2, followed by a marker.
func withHistory(t *testing.T) *harness.Pipeline {
	t.Helper()
	p := harness.New(t, 1)
	p.Send("A - B")
	p.RunToEnd()
	return p
}

// tableFiles returns the size of each table file in the store of partition 0.
func tableFiles(t *testing.T, p *harness.Pipeline) map[string]int64 {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(p.StoreDir(0), "*.sst"))
	if err != nil || len(paths) == 0 {
		t.Fatalf("%s has no table files (%v)", p.StoreDir(0), err)
	}
	sizes := map[string]int64{}
	for _, path := range paths {
		info, err := os.Stat(path)
		harness.Must(t, err)
		sizes[path] = info.Size()
	}
	return sizes
}

// resultOf runs a command that must succeed, and decodes what it prints.
func resultOf[Result any](t *testing.T, p *harness.Pipeline, command string, args ...string) (result Result) {
	t.Helper()
	harness.Must(t, json.Unmarshal([]byte(p.With("--json").Command(command, args...).WaitExit(0).Stdout()), &result))
	return result
}

// expectKeys holds what the output has now against a script, without the model.
func expectKeys(t *testing.T, p *harness.Pipeline, script string) {
	t.Helper()
	harness.Must(t, harness.SameKeys(p.Read(p.Output), script))
}

func sendAndWait(p *harness.Pipeline, script string) {
	p.Send(script)
	p.WaitCaughtUp()
}

// expectOffsets holds the output of one partition against the input records at
// these offsets, for rules that the harness's model does not know.
func expectOffsets(t *testing.T, p *harness.Pipeline, offsets ...int) {
	t.Helper()
	p.WaitCaughtUp()
	var want []*kgo.Record
	for _, offset := range offsets {
		want = append(want, p.Sent()[offset])
	}
	harness.Must(t, p.Compare(p.Read(p.Output), want))
}

// waitProgress waits until every partition has committed more input.
func waitProgress(t *testing.T, p *harness.Pipeline) {
	t.Helper()
	before := p.Committed()
	harness.Eventually(t, func() error {
		for partition, offset := range p.Committed() {
			if offset <= max(before[partition], 0) {
				return fmt.Errorf("partition %d stays at offset %d", partition, offset)
			}
		}
		return nil
	})
}

// forEachDisk runs a test with a disk that survives and with one that does not.
func forEachDisk(t *testing.T, test func(t *testing.T, afterKill func(*harness.Pipeline))) {
	for name, afterKill := range map[string]func(*harness.Pipeline){
		"disk kept": func(*harness.Pipeline) {},
		"disk lost": (*harness.Pipeline).LoseDisk,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, afterKill)
		})
	}
}

// forEachProducer runs a test with a producer for each partition, and with one for all.
func forEachProducer(t *testing.T, partitions int32, test func(*testing.T, *harness.Pipeline)) {
	for name, variant := range map[string]func(*harness.Pipeline) *harness.Pipeline{
		"pinned": (*harness.Pipeline).Pinned,
		"shared": (*harness.Pipeline).Together,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, variant(harness.New(t, partitions)))
		})
	}
}

func lastHeader(record *kgo.Record, name string) string {
	for _, header := range slices.Backward(record.Headers) {
		if header.Key == name {
			return string(header.Value)
		}
	}
	return ""
}

func expectPrinted(t *testing.T, process *harness.Process, want string) {
	t.Helper()
	if !strings.Contains(process.Stdout(), want) {
		t.Errorf("the output lacks %q:\n%s", want, process.Stdout())
	}
}
