package cdc

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/kafka-dedup/integration/internal/harness"
	"example.com/kafka-dedup/internal/testkit/testbroker"
	"example.com/kafka-dedup/internal/testkit/testservers"
)

// settings are those of a Connect worker or of a connector.
type settings map[string]string

func (s settings) with(more settings) settings {
	all := maps.Clone(s)
	maps.Copy(all, more)
	return all
}

// need returns the path that tools/need prints.
func need(t *testing.T, what ...string) string {
	t.Helper()
	var messages bytes.Buffer
	command := exec.Command("../../tools/need", what...)
	command.Stderr = &messages
	path, err := command.Output()
	if err != nil {
		t.Fatalf("tools/need %v: %v\n%s", what, err, &messages)
	}
	return strings.TrimSpace(string(path))
}

// connect is a standalone Kafka Connect worker. It stores its offsets only when
// its connectors are stopped, so a kill makes it send again all that came since.
type connect struct {
	t          *testing.T
	address    string
	connectors []string
	arguments  []string
	// process is nil while the worker is down.
	process *testservers.Process
}

func newConnect(t *testing.T, brokers, plugin string, connectors map[string]settings) *connect {
	c, dir := &connect{t: t, address: testbroker.FreeAddress(), connectors: slices.Sorted(maps.Keys(connectors))}, t.TempDir()
	plugins := filepath.Join(dir, "plugins")
	harness.Must(t, os.Mkdir(plugins, 0o700), os.Symlink(need(t, "debezium", plugin), filepath.Join(plugins, plugin)))
	c.arguments = []string{
		"-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData",
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", filepath.Join(need(t, "connect"), "*"),
		"org.apache.kafka.connect.cli.ConnectStandalone",
	}
	addFile := func(name string, settings settings) {
		var text []byte
		for name, value := range settings {
			text = fmt.Appendf(text, "%s=%s\n", name, value)
		}
		path := filepath.Join(dir, name+".properties")
		harness.Must(t, os.WriteFile(path, text, 0o600))
		c.arguments = append(c.arguments, path)
	}
	addFile("worker", settings{
		"bootstrap.servers":                 brokers,
		"listeners":                         "http://" + c.address,
		"plugin.path":                       plugins,
		"plugin.discovery":                  "service_load",
		"key.converter":                     "org.apache.kafka.connect.json.JsonConverter",
		"value.converter":                   "org.apache.kafka.connect.json.JsonConverter",
		"key.converter.schemas.enable":      "false",
		"value.converter.schemas.enable":    "false",
		"offset.storage.file.filename":      filepath.Join(dir, "offsets"),
		"offset.flush.interval.ms":          "86400000",
		"offset.flush.timeout.ms":           "60000",
		"task.shutdown.graceful.timeout.ms": "60000",
		// The judge takes two equal records of one run for two changes, so the
		// producer must not repeat a batch when the broker restarts.
		"producer.enable.idempotence": "true",
	})
	for name, connector := range connectors {
		addFile(name, connector.with(settings{"name": name}))
	}
	return c
}

func (c *connect) start() {
	c.process = testservers.Start(c.t, exec.Command(os.Getenv("TEST_JAVA"), c.arguments...))
}

func (c *connect) kill() {
	c.process.Kill()
	c.process = nil
}

// waitUntil is like harness.Eventually, but allows for the start of a JVM on a
// busy machine, and fails at once if a task has.
func (c *connect) waitUntil(check func() error) {
	c.t.Helper()
	const patience = 3 * harness.Patience
	deadline := time.Now().Add(patience)
	for err := check(); err != nil; err = check() {
		for _, name := range c.connectors {
			status, _ := c.call(http.MethodGet, name+"/status") // The worker may not listen yet.
			if len(status.Tasks) > 0 && status.Tasks[0].State == "FAILED" {
				c.t.Fatalf("connector %s has failed: %s", name, status.Tasks[0].Trace)
			}
		}
		if time.Now().After(deadline) {
			c.t.Fatalf("after %v: %v", patience, err)
		}
		time.Sleep(200 * time.Millisecond)
	}
}

// stopConnectors returns once they have sent all that they read, and stored their offsets.
func (c *connect) stopConnectors() { c.putAll("stop", "STOPPED", 0) }

func (c *connect) resumeConnectors() { c.putAll("resume", "RUNNING", 1) }

func (c *connect) putAll(action, state string, tasks int) {
	for _, name := range c.connectors {
		c.waitUntil(func() error {
			_, err := c.call(http.MethodPut, name+"/"+action)
			return err
		})
		c.waitUntil(func() error {
			status, err := c.call(http.MethodGet, name+"/status")
			if err == nil && (status.Connector.State != state || len(status.Tasks) != tasks) {
				return fmt.Errorf("after %s, connector %s is %+v", action, name, status)
			}
			return err
		})
	}
}

type connectorStatus struct {
	Connector struct{ State string }
	Tasks     []struct{ State, Trace string }
}

func (c *connect) call(method, path string) (status connectorStatus, err error) {
	ctx, cancel := context.WithTimeout(c.t.Context(), harness.Patience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, "http://"+c.address+"/connectors/"+path, nil)
	if err != nil {
		return status, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return status, err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		return status, fmt.Errorf("%s %s: %s", method, path, response.Status)
	}
	if method == http.MethodGet {
		err = json.NewDecoder(response.Body).Decode(&status)
	}
	return status, err
}
