package formats

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/kafka-dedup/integration/internal/harness"
	"example.com/kafka-dedup/internal/testkit/testbroker"
)

// record runs the real binary, and keeps its state directory, its backups and
// its topics in dir. Each fixture has a broker of its own, so all share a name.
func (f fixture) record(t *testing.T, dir string) {
	dir, err := filepath.Abs(dir)
	harness.Must(t, err, os.Mkdir(dir, 0o755))
	p, words := harness.StartBroker(t, testbroker.Options{}).New(t, 1), strings.Fields(f.command)
	p.Name, p.Input, p.Output, p.StateDir, p.Flags = pipelineName, "input", "output", filepath.Join(dir, "state"), words[1:]
	p.CreateTopic(p.Input)
	for _, record := range records(f.before, harness.Epoch) {
		sent := &kgo.Record{Key: record.Key, Value: record.Value, Timestamp: time.UnixMilli(record.TimestampMs)}
		for _, header := range record.Headers {
			sent.Headers = append(sent.Headers, kgo.RecordHeader{Key: string(header.Name), Value: header.Value})
		}
		p.Produce(sent)
	}
	process := p.Command(words[0]).WaitLog(harness.Running)
	harness.Eventually(t, func() error {
		if got := len(p.Read(p.Output)); got != len(strings.Fields(f.emitted)) {
			return fmt.Errorf("the output has %d records", got)
		}
		return nil
	})
	process.Stop()
	p.Command("backup", "--backup-to", filepath.Join(dir, "backups")).WaitExit(0)

	text, err := json.MarshalIndent(readTopics(t, p), "", "  ")
	harness.Must(t, err, os.WriteFile(filepath.Join(dir, "topics.json"), append(text, '\n'), 0o600), removeLogs(p.StateDir))
}

func readTopics(t *testing.T, p *harness.Pipeline) topics {
	ctx, held := harness.Context(t), topics{map[string]string{}, map[string][]textRecord{}}
	details, err := p.Broker.Admin.ListTopics(ctx)
	harness.Must(t, err)
	for _, topic := range details.Names() {
		for _, record := range p.Read(topic) {
			text := textRecord{Key: string(record.Key), Value: string(record.Value), TimestampMs: record.Timestamp.UnixMilli(), Offset: record.Offset}
			for _, header := range record.Headers {
				text.Headers = append(text.Headers, header.Key+": "+string(header.Value))
			}
			held.Records[topic] = append(held.Records[topic], text)
		}
	}
	groups, err := p.Broker.Admin.ListGroups(ctx)
	harness.Must(t, err)
	for _, group := range groups.Groups() {
		committed, err := p.Broker.Admin.FetchOffsets(ctx, group)
		harness.Must(t, err)
		committed.Each(func(entry kadm.OffsetResponse) { held.Commits[group] = entry.Metadata })
	}
	return held
}

// removeLogs deletes RocksDB's logs, which nothing reads and which name paths.
func removeLogs(dir string) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && strings.HasPrefix(entry.Name(), "LOG") {
			return os.Remove(path)
		}
		return err
	})
}
