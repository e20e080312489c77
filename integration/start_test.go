package integration

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"example.com/kafka-dedup/integration/internal/harness"
	"example.com/kafka-dedup/internal/testkit/testbroker"
)

func TestMissingOutputIsCreated(t *testing.T) {
	t.Parallel()
	const day, unlimited = 24 * time.Hour, -time.Millisecond
	for name, test := range map[string]struct {
		input, window string
		retention     time.Duration
	}{
		"twice the window":      {"retention.ms=86400000", "10d", 20 * day},
		"the input's retention": {"retention.ms=2592000000", "1h", 30 * day},
		"unlimited input":       {"retention.ms=-1", "1h", unlimited},
		"window forever":        {"retention.ms=86400000", "forever", unlimited},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := harness.New(t, 3, test.input)
			p.RunToEnd("--window", test.window)
			if partitions := len(p.Ends(p.Output)); partitions != 3 {
				t.Errorf("the output has %d partitions, want 3", partitions)
			}
			config := p.Config(p.Output)
			if config["cleanup.policy"] != "delete" || config["message.timestamp.type"] != "CreateTime" {
				t.Errorf("cleanup.policy is %s and message.timestamp.type %s", config["cleanup.policy"], config["message.timestamp.type"])
			}
			retentionMs, retentionErr := strconv.ParseInt(config["retention.ms"], 10, 64)
			segmentMs, segmentErr := strconv.ParseInt(config["segment.ms"], 10, 64)
			harness.Must(t, retentionErr, segmentErr)
			if wantMs := test.retention.Milliseconds(); retentionMs < wantMs || (retentionMs < 0) != (wantMs < 0) {
				t.Errorf("retention.ms is %d, want %d or a longer limit", retentionMs, wantMs)
			}
			if segmentMs < (365 * day).Milliseconds() {
				t.Errorf("segment.ms is %d, want a year or more", segmentMs)
			}
		})
	}
}

func TestMissingOutputOfACompactedInput(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		flags []string
		want  map[string]string
	}{
		"is compacted alike":       {nil, map[string]string{"cleanup.policy": "compact", "delete.retention.ms": "12345678"}},
		"keeps all behind routing": {[]string{"--repartition"}, map[string]string{"cleanup.policy": "delete", "retention.ms": "-1"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := harness.New(t, 1, "cleanup.policy=compact", "delete.retention.ms=12345678")
			p.RunToEnd(test.flags...)
			config := p.Config(p.Output)
			for setting, want := range test.want {
				if config[setting] != want {
					t.Errorf("%s is %s, want %s", setting, config[setting], want)
				}
			}
		})
	}
}

func TestNewPipelineStartsAtWhatIsLeftOfTheInput(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 1)
	p.Send("A B A -")
	p.DeleteRecords(p.Input, 0, 1)
	p.RunToEnd()
	harness.Must(t, p.Compare(p.Read(p.Output), p.Sent()[1:]))
}

func TestWrongAddressIsExplained(t *testing.T) {
	t.Parallel()
	p := withHistory(t) // That it has reached other brokers is no reason to wait.
	p.Brokers = testbroker.FreeAddress()
	process := p.Start().WaitLog("level=WARN", p.Brokers, "Connection refused")
	if process.Exited() {
		t.Error("the explanation came only with the exit")
	}
	process.WaitExit(1).WaitLog(p.Brokers, "--brokers")
}

func TestMissingInputIsExplained(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 1)
	p.Input += "-misspelt"
	p.Start().WaitExit(1).WaitLog(p.Input, "not exist")
	topics, err := p.Broker.Admin.ListTopics(harness.Context(t), p.Input, p.Output)
	harness.Must(t, err)
	if topics.Has(p.Input) || topics.Has(p.Output) {
		t.Error("a topic was created")
	}
}

func TestWrongUsageIsExplained(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 1)
	p.Flags = nil
	for flags, want := range map[string]string{
		"":                                     "--id",
		"--id key --windw 1h":                  "windw",
		"--id key --window soon":               "soon",
		"--id jsno:a":                          "jsno",
		"--id key --partitions 3-1":            "3-1",
		"--id key -X isolation.level=whatever": "isolation.level",
		"--id key -X no.such.setting=1":        "no.such.setting",
		"--id key --output " + p.Input:         "output",
	} {
		process := p.Start(strings.Fields(flags)...).WaitExit(2).WaitLog(want)
		if process.Stdout() != "" {
			t.Errorf("with %q, stdout has %q", flags, process.Stdout())
		}
	}
}

func TestStateDirectoryIsNotShared(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 1)
	p.Send("A -")
	first := p.Start().WaitLog(harness.Running)
	p.Start().WaitExit(1).WaitLog(p.StateDir, "--state-dir")
	p.Send("A B")
	p.Expect("A - B")
	if recoveries := len(first.Stop().Lines(harness.Running)); recoveries != 1 {
		t.Errorf("the first process recovered %d times: the second one has disturbed it", recoveries)
	}
}
