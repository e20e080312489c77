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
	"example.com/kafka-dedup/stream"
)

// record runs the real binary, and keeps its state directory, its backups and
// its topics in dir. Each fixture has a broker of its own, so all share a name.
func (f fixture) record(t *testing.T, dir string) {
	words := strings.Fields(f.command)
	p := newRecording(t, dir, words[1:]...)
	produce(p, records(f.before, harness.Epoch))
	process := p.Command(words[0]).WaitLog(harness.Running)
	harness.Eventually(t, func() error {
		if got := len(p.Read(p.Output)); got != len(strings.Fields(f.emitted)) {
			return fmt.Errorf("the output has %d records", got)
		}
		return nil
	})
	process.Stop()
	finishRecording(t, p)
}

// newRecording returns a pipeline whose state directory is in dir, which must be new.
func newRecording(t *testing.T, dir string, flags ...string) *harness.Pipeline {
	dir, err := filepath.Abs(dir)
	harness.Must(t, err, os.MkdirAll(filepath.Dir(dir), 0o755), os.Mkdir(dir, 0o755))
	p := harness.StartBroker(t, testbroker.Options{}).New(t, 1)
	p.Name, p.Input, p.Output, p.StateDir, p.Flags = pipelineName, "input", "output", filepath.Join(dir, "state"), flags
	p.CreateTopic(p.Input)
	return p
}

func produce(p *harness.Pipeline, records []stream.Record) {
	for _, record := range records {
		sent := &kgo.Record{Key: record.Key, Value: record.Value, Timestamp: time.UnixMilli(record.TimestampMs)}
		for _, header := range record.Headers {
			sent.Headers = append(sent.Headers, kgo.RecordHeader{Key: string(header.Name), Value: header.Value})
		}
		p.Produce(sent)
	}
}

// finishRecording puts a backup and the topics beside the state directory.
func finishRecording(t *testing.T, p *harness.Pipeline) {
	dir := filepath.Dir(p.StateDir)
	p.Command("backup", "--backup-to", filepath.Join(dir, "backups")).WaitExit(0)

	text, err := json.MarshalIndent(readTopics(t, p), "", "  ")
	harness.Must(t, err, os.WriteFile(filepath.Join(dir, "topics.json"), append(text, '\n'), 0o600), removeLitter(p.StateDir))
}

func readTopics(t *testing.T, p *harness.Pipeline) topics {
	ctx, held := harness.Context(t), topics{map[string]string{}, map[string][]textRecord{}}
	details, err := p.Broker.Admin.ListTopics(ctx)
	harness.Must(t, err)
	for _, topic := range details.Names() {
		read := p.Read
		if topic == stateTopic {
			read = p.ReadAll // As recovery does.
		}
		for _, record := range read(topic) {
			text := textRecord{Key: string(record.Key), Value: string(record.Value), TimestampMs: record.Timestamp.UnixMilli(), Offset: record.Offset}
			if topic == stateTopic {
				text.Value, text.Binary = "", record.Value
			}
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

// removeLitter deletes RocksDB's logs, which nothing reads and which name paths,
// and the sockets of a killed process, which git cannot hold.
func removeLitter(dir string) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && (strings.HasPrefix(entry.Name(), "LOG") || entry.Type() == fs.ModeSocket) {
			return os.Remove(path)
		}
		return err
	})
}
