package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"example.com/kafka-dedup/integration/internal/harness"
	"example.com/kafka-dedup/internal/testkit/expect"
)

// withoutBuildSettings is the environment of someone who has not run tools/env.
func withoutBuildSettings() []string {
	return slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "CGO_") || strings.HasPrefix(entry, "GOFLAGS=")
	})
}

// buildModule follows the steps in a folder that holds only main.go.
func buildModule(t *testing.T, source, steps string) (program string) {
	t.Helper()
	module := t.TempDir()
	harness.Must(t, os.WriteFile(filepath.Join(module, "main.go"), []byte(source), 0o600))
	succeed(t, module, append(withoutBuildSettings(), "CLONE="+inCheckout(t, ".")), "bash", "-euc", steps)
	return filepath.Join(module, "mailer")
}

func TestSeparateModulesEmbedAPipelineAndReadItAsTheManualSays(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 1)
	page := strings.NewReplacer(
		`"localhost:9092"`, strconv.Quote(p.Brokers), `"emails"`, strconv.Quote(p.Input), `"emails-unique"`, strconv.Quote(p.Output),
	).Replace(expect.File(t, inCheckout(t, "docs/embedding.md")))
	sources, steps := expect.Matches(t, "(?s)```go\n(package main\n.*?)```", page), expect.Matches(t, "(?s)```sh\n(.*?)```", page)
	pipeline, reader := buildModule(t, sources[0], steps[0]+steps[1]), buildModule(t, sources[1], steps[0]+steps[2])

	p.CreateTopic(p.Output)
	p.Send("Ann ANN Bob ann Cy")
	inBackground(t, pipeline)
	reading := inBackground(t, reader)
	harness.Eventually(t, func() error {
		if text := reading.Output(); !strings.Contains(text, "to Ann\nto Bob\nto Cy\n") {
			return fmt.Errorf("the reader has printed %q", text)
		}
		return nil
	})
}
