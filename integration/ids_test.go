package integration

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/kafka-dedup/integration/internal/harness"
	"example.com/kafka-dedup/internal/field/registry"
	"example.com/kafka-dedup/internal/testkit/registrytest"
)

func keyedValue(key, value string) *kgo.Record {
	return &kgo.Record{Key: []byte(key), Value: []byte(value), Timestamp: harness.Epoch}
}

func rowChange(row int, op string, lsn, envelopeMs int) *kgo.Record {
	return keyedValue(fmt.Sprintf(`{"id":%d}`, row), fmt.Sprintf(`{"before":null,"after":{"id":%d},"op":%q,"ts_ms":%d,`+
		`"source":{"connector":"postgresql","name":"shop","db":"d","schema":"public","table":"t","lsn":%d}}`, row, op, envelopeMs, lsn))
}

func rowTombstone(row int) *kgo.Record {
	return &kgo.Record{Key: fmt.Appendf(nil, `{"id":%d}`, row), Timestamp: harness.Epoch}
}

func TestDebeziumReplayIsDroppedWithItsTombstone(t *testing.T) {
	t.Parallel()
	forEachDisk(t, func(t *testing.T, afterStop func(*harness.Pipeline)) {
		p := harness.New(t, 1).Pinned()
		p.Flags = append(p.Flags[2:], "--preset", "debezium")
		for envelopeMs := range 2 {
			p.Produce(rowChange(1, "c", 100, envelopeMs), rowChange(2, "c", 100, envelopeMs), rowChange(3, "c", 90, envelopeMs))
		}
		for envelopeMs := range 2 {
			p.Produce(rowChange(1, "d", 110, envelopeMs), rowTombstone(1), rowChange(1, "c", 120, envelopeMs))
			p.RunToEnd()
			afterStop(p)
		}
		p.Produce(rowChange(1, "d", 130, 0), rowTombstone(1))
		p.RunToEnd()
		expectOffsets(t, p, 0, 1, 2, 6, 7, 8, 12, 13)
		p.Command("verify").WaitExit(0)
	})
}

// startRegistry serves schemas over TLS and behind a password, and returns the
// flags for that.
func startRegistry(t *testing.T, schemas ...registrytest.Schema) (*registrytest.Registry, []string) {
	handler := &registrytest.Registry{Authorization: "Basic bWU6c2VjcmV0"}
	for _, schema := range schemas {
		handler.Register("orders-value", schema)
	}
	server := httptest.NewTLSServer(handler)
	t.Cleanup(server.Close)
	authority := filepath.Join(t.TempDir(), "ca.pem")
	harness.Must(t, os.WriteFile(authority, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	return handler, []string{"--schema-registry", server.URL, "--schema-registry-ca", authority, "--schema-registry-auth", "me:secret"}
}

func TestRegistryOutagePausesAndDeadLettersNothing(t *testing.T) {
	t.Parallel()
	for field, test := range map[string]struct {
		schemas []registrytest.Schema
		// old and current take a one-letter id, under schemas 1 and 2.
		old, current string
		// outage is the least time for which the registry is down.
		outage time.Duration
	}{
		"avro:id": {[]registrytest.Schema{
			{Text: `{"type":"record","name":"O","fields":[{"name":"id","type":"string"}]}`},
			{Text: `{"type":"record","name":"O","fields":[{"name":"n","type":"int"},{"name":"id","type":"string"}]}`},
		}, "\x00\x00\x00\x00\x01\x02%s", "\x00\x00\x00\x00\x02\x0e\x02%s", 30 * time.Second},
		"proto:id": {[]registrytest.Schema{
			{Type: registry.Protobuf, Text: `syntax = "proto3"; message O { string id = 1; }`},
			{Type: registry.Protobuf, Text: `syntax = "proto3"; message N {} message O { string id = 1; int32 n = 2; }`},
		}, "\x00\x00\x00\x00\x01\x00\x0a\x01%s", "\x00\x00\x00\x00\x02\x02\x02\x10\x07\x0a\x01%s", 0},
	} {
		t.Run(field, func(t *testing.T) {
			t.Parallel()
			schemas, flags := startRegistry(t, test.schemas...)
			p := harness.New(t, 1)
			p.Flags = []string{"--id", field, "--on-bad-record", "dead-letter", "--dead-letter-topic", p.Name + "-dead"}
			p.Produce(keyedValue("A", fmt.Sprintf(test.old, "A")))
			process := p.Start(append(flags, "--listen", anyPort)...)
			p.WaitCaughtUp()

			schemas.FailWith.Store(http.StatusServiceUnavailable)
			p.Produce(keyedValue("A", fmt.Sprintf(test.current, "A")), keyedValue("B", fmt.Sprintf(test.current, "B")))
			process.WaitLines(2, "schema registry", "503")
			time.Sleep(test.outage) // The length is the input: it outlasts the worker's timeouts.
			siteOf(t, process).await("healthz", http.StatusOK)
			harness.Must(t, harness.SameKeys(p.Read(p.Name+"-dead"), ""))
			expectKeys(t, p, "A")
			schemas.FailWith.Store(0)
			p.WaitCaughtUp()
			process.Stop().ExpectLines(0, lostPartition)

			// A rebuild waits as well, and may use another address.
			schemas, flags = startRegistry(t, test.schemas...)
			schemas.FailWith.Store(http.StatusUnauthorized)
			p.LoseDisk()
			p.Produce(keyedValue("B", fmt.Sprintf(test.old, "B")), keyedValue("X", "no framing"), keyedValue("C", fmt.Sprintf(test.old, "C")))
			p.Start(flags...).WaitLog("output offset", "--schema-registry-auth")
			schemas.FailWith.Store(0)
			expectOffsets(t, p, 0, 2, 5)
			harness.Must(t, harness.SameKeys(p.Read(p.Name+"-dead"), "X"))
			p.Command("verify", flags...).WaitExit(0)
		})
	}
}

func TestCloudEventIsTheSameInBothModes(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 1)
	p.Flags = []string{"--preset", "CloudEvents"}
	binary := keyedValue("", "data")
	binary.Headers = []kgo.RecordHeader{{Key: "ce_source", Value: []byte("/shop")}, {Key: "ce_id", Value: []byte("A")}}
	p.Produce(binary, keyedValue("", `{"specversion":"1.0","source":"/shop","id":"A"}`), keyedValue("", `{"specversion":"1.0","source":"/mail","id":"A"}`))
	p.RunToEnd()
	expectOffsets(t, p, 0, 2)
	p.Command("verify").WaitExit(0)
	if printed := p.Command("lookup", "/mail", "A").WaitExit(0).Stdout(); !strings.Contains(printed, "offset 2") {
		t.Errorf("lookup prints %s", printed)
	}
}

// convertedRow is an event of Debezium's CloudEvents converter. Its id holds the last
// commit that the connector has seen, which a restart changes.
func convertedRow(row int, op string, lsn int, lastCommit string) *kgo.Record {
	return keyedValue(fmt.Sprintf(`{"id":%d}`, row), fmt.Sprintf(`{"specversion":"1.0","source":"/debezium/postgresql/shop",`+
		`"id":"name:shop;lsn:%d;txId:7;sequence:[%s,%[1]d]","iodebeziumop":%[3]q,"data":{"before":null,"after":{"id":%d}}}`, lsn, lastCommit, op, row))
}

func TestCloudEventsOfDebeziumLoseNoRow(t *testing.T) {
	t.Parallel()
	forEachDisk(t, func(t *testing.T, afterStop func(*harness.Pipeline)) {
		p := harness.New(t, 1).Pinned()
		p.Flags = append(p.Flags[2:], "--preset", "cloudevents")
		p.Produce(convertedRow(1, "r", 100, "null"), convertedRow(2, "r", 100, "null"), convertedRow(3, "r", 100, "null"))
		for _, lastCommit := range []string{"100", "null"} {
			p.Produce(convertedRow(4, "c", 110, lastCommit), convertedRow(5, "c", 110, lastCommit), convertedRow(6, "c", 110, lastCommit))
			p.Produce(convertedRow(4, "d", 120, lastCommit), rowTombstone(4), convertedRow(4, "c", 130, lastCommit))
			p.RunToEnd()
			if lastCommit != "null" {
				afterStop(p)
			}
		}
		expectOffsets(t, p, 0, 1, 2, 3, 4, 5, 6, 7, 8)
		p.Command("verify").WaitExit(0)
		last := convertedRow(4, "c", 130, "null")
		if printed := p.Command("lookup", string(last.Key), string(last.Value)).WaitExit(0).Stdout(); !strings.Contains(printed, "offset 8") {
			t.Errorf("lookup prints %s", printed)
		}
	})
}

func TestIDAddsToAPreset(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 1).Pinned()
	p.Flags = append(p.Flags[2:], "--preset", "cloudevents", "--id", "json:data.line")
	event := func(line int) *kgo.Record {
		return keyedValue("", fmt.Sprintf(`{"specversion":"1.0","source":"/shop","id":"A","data":{"line":%d,"temp":NaN}}`, line))
	}
	p.Produce(event(1), event(2), event(1))
	p.RunToEnd()
	expectOffsets(t, p, 0, 1)
	p.Command("verify").WaitExit(0)
}
