package main

import (
	"encoding/json"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/urfave/cli/v2"

	"example.com/kafka-dedup/internal/pipeline"
)

// invocation is a `dedup run` that only reads its configuration.
type invocation struct {
	// yaml and properties are the files dedup.yaml and client.properties.
	yaml, properties string
	variables        map[string]string
	args             string
}

type reading struct {
	pipeline.Config
	ids    []string
	output string
	err    error
}

const (
	minimalYAML = "brokers: 127.0.0.1:1\ninput: in\noutput: out\nid: key\n"
	secret      = "hunter2-secret"
)

func (i invocation) read(t *testing.T) (r reading) {
	t.Chdir(t.TempDir())
	for name, text := range map[string]string{"dedup.yaml": i.yaml, "client.properties": i.properties, "password": secret + "\r\n"} {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, variablePrefix) {
			t.Setenv(name, "")
		}
	}
	t.Setenv("DEDUP_CONFIG", "dedup.yaml")
	t.Setenv("DEDUP_CLIENT_PROPERTIES", "client.properties")
	for name, value := range i.variables {
		t.Setenv(name, value)
	}
	probe := &cli.Command{Name: "probe", Flags: runFlags(), Action: func(c *cli.Context) error {
		d, err := runStage.describe(c)
		r.Config, r.ids = d.complete, c.StringSlice("id")
		return err
	}}
	prepare(probe)
	var output strings.Builder
	app := newApp()
	app.Commands = append(app.Commands, probe, &cli.Command{Name: "other", Flags: []cli.Flag{textFlag("elsewhere", "", "")}})
	app.Writer, app.ErrWriter = &output, &output
	r.err = app.RunContext(t.Context(), strings.Fields("dedup probe "+i.args))
	r.output = output.String()
	return r
}

func (i invocation) mustRead(t *testing.T) reading {
	t.Helper()
	r := i.read(t)
	if r.err != nil {
		t.Fatal(r.err)
	}
	return r
}

func TestFlagsBeatVariablesWhichBeatTheFile(t *testing.T) {
	r := invocation{
		yaml: "\ufeffbrokers: [127.0.0.1:1, 127.0.0.1:2]\r\nInput: file\r\noutput: file-out\r\nname: file\r\nid: [key]\r\n" +
			"commit_interval: 2s\r\nexit-at-end: yes\r\npartitions: [0, 2-3]\r\nelsewhere: 1\r\n",
		variables: map[string]string{"DEDUP_NAME": "variable", "DEDUP_INPUT": "variable", "DEDUP_OUTPUT": "", "DEDUP_ID": "json:a,header:b"},
		args:      "--name flag",
	}.mustRead(t)
	got, want := []string{r.Name, r.Input, r.Output, r.Brokers}, []string{"flag", "variable", "file-out", "127.0.0.1:1,127.0.0.1:2"}
	if !slices.Equal(got, want) || !slices.Equal(r.ids, []string{"json:a", "header:b"}) {
		t.Errorf("got %q and ids %q, want %q and the variable's two", got, r.ids, want)
	}
	if !r.ExitAtEnd || r.CommitInterval != 2*time.Second || !slices.Equal(r.Partitions, []int32{0, 2, 3}) {
		t.Errorf("the file's values are missing from %+v", r.Config)
	}
}

func TestAFlagTurnsOffASwitchOfTheFile(t *testing.T) {
	if r := (invocation{yaml: minimalYAML + "exit-at-end: true", args: "--exit-at-end=false"}).mustRead(t); r.ExitAtEnd {
		t.Error("the file beat the flag")
	}
}

func TestCommasStayInsideAValue(t *testing.T) {
	r := invocation{yaml: minimalYAML + "X: {sasl.password: 'a, b'}", args: "-X client.id=c,d --id content-except:e,f"}.mustRead(t)
	if got, want := append(r.ids, r.Settings["sasl.password"], r.Settings["client.id"]), []string{"content-except:e,f", "a, b", "c,d"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestSettingsAddUpAcrossTheLayers(t *testing.T) {
	r := invocation{
		properties: "bootstrap.servers=127.0.0.1\\:1\ngroup.id=theirs\nacks=all\nclient.id=properties\nclient.rack=properties\n" +
			"compression.codec=gzip\nlinger.ms=1\nsasl.mechanisms=PLAIN\n",
		yaml:      "input: in\noutput: out\nid: key\nX:\n  client.id: file\n  client.rack: file\n  compression.type: zstd\n  sasl.password: ${file:password}\n",
		variables: map[string]string{"DEDUP_X": "client.id=variable,client.rack=variable", "DEDUP_X_SASL_USERNAME": "${env:WHO}", "WHO": "me"},
		args:      "-X client.id=first -X Client.ID=flag",
	}.mustRead(t)
	want := map[string]string{
		"client.id": "flag", "client.rack": "variable", "compression.type": "zstd", "linger.ms": "1",
		"sasl.mechanism": "PLAIN", "sasl.username": "me", "sasl.password": secret,
	}
	if !maps.Equal(r.Settings, want) || r.Brokers != "127.0.0.1:1" {
		t.Errorf("got %v on %s, want %v", r.Settings, r.Brokers, want)
	}
	if !strings.Contains(r.output, "settings=group.id,acks") {
		t.Errorf("the log does not name what was ignored: %s", r.output)
	}
}

func TestFaultsAreNamedAndSecretsAreNot(t *testing.T) {
	for want, i := range map[string]invocation{
		`dedup.yaml: line 5: there is no key "windw"; the nearest is window`: {yaml: "windw: 1d"},
		"line 5: input was already set on line 2":                            {yaml: "input: again"},
		`dedup.yaml: line 5: window: "soon"`:                                 {yaml: "window: soon"},
		"line 5: window: the value is missing":                               {yaml: "window:"},
		"line 5: name: expected one value":                                   {yaml: "name: [a, b]"},
		"line 5: exit-at-end: expected true or false":                        {yaml: "exit-at-end: maybe"},
		"belongs under the key X":                                            {yaml: "sasl.password: " + secret},
		"line 5: X: a setting is not KEY=VALUE":                              {yaml: "X: [" + secret + "]"},
		"line 5: yes cannot be set in the file":                              {yaml: "yes: true"},
		"line 5: name: the variable NOT_SET is not set":                      {yaml: "name: ${env:NOT_SET}"},
		"sasl.password: open missing":                                        {args: "-X sasl.password=${file:missing}"},
		"acks cannot be changed":                                             {args: "-X acks=1"},
		"neither a flag nor its value":                                       {args: "-X sasl.password " + secret},
		`property: "sasl.pasword"`:                                           {args: "-X sasl.pasword=" + secret},
		"--config: open missing.yaml":                                        {args: "--config missing.yaml"},
		`--log-level: "loud"`:                                                {args: "--log-level loud"},
		`DEDUP_MEMORY: "much"`:                                               {variables: map[string]string{"DEDUP_MEMORY": "much"}},
		"client.properties: line 2: expected NAME=VALUE":                     {properties: "a=b\n" + secret},
		"sasl.jaas.config: set sasl.username and sasl.password\nonly Java's clients know the setting ssl.truststore.password: export": {
			properties: "sasl.jaas.config=Module required \\\npassword=\"" + secret + "\";\nssl.truststore.password=" + secret,
		},
	} {
		t.Run(want, func(t *testing.T) {
			i.yaml = minimalYAML + i.yaml
			r := i.read(t)
			if r.err == nil || exitStatus(r.err) != exitUsage || !strings.Contains(r.err.Error(), want) || strings.Contains(r.err.Error()+r.output, secret) {
				t.Errorf("got %v\n%s", r.err, r.output)
			}
		})
	}
}

func TestHelpShowsNoValueOfAVariable(t *testing.T) {
	r := invocation{variables: map[string]string{"DEDUP_X": "sasl.password=" + secret, "DEDUP_NAME": secret}, args: "--help"}.mustRead(t)
	if !strings.Contains(r.output, "--name NAME") || strings.Contains(r.output, secret) {
		t.Error(r.output)
	}
}

func TestAJSONLogIsJSONToItsLastLine(t *testing.T) {
	variables := map[string]string{"DEDUP_WINDOWS": "1d", "DEDUP_SERVICE_HOST": "x", "DEDUP_PORT": "x"}
	r := invocation{yaml: minimalYAML + "log-format: JSON\nlog-level: warn\nmemory: 1MiB", properties: "acks=all", variables: variables}.read(t)
	var got []string
	for line := range strings.Lines(r.output) {
		var entry struct{ Msg, Nearest string }
		if err := json.Unmarshal([]byte(line), &entry); err != nil {
			t.Fatalf("%v: %s", err, line)
		}
		got = append(got, entry.Msg+"/"+entry.Nearest)
	}
	if want := []string{"ignoring an unknown variable/DEDUP_WINDOW", "exiting/"}; !slices.Equal(got, want) || exitStatus(r.err) != exitUsage {
		t.Errorf("got %q and %v, want %q", got, r.err, want)
	}
}
