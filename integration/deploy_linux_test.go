package integration

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/kafka-dedup/integration/internal/harness"
	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/internal/testkit/testbroker"
)

const deployedProgram = "/usr/local/bin/dedup"

// updatedOrder is a change event of Debezium's PostgreSQL connector.
const updatedOrder = `{"before":null,"after":{"id":17},"op":"u","source":{"connector":"postgresql","name":"shop","db":"shop",` +
	`"schema":"public","table":"orders","snapshot":"false","ts_ms":1798277654359,"sequence":"[\"24961112\",\"24961112\"]","txId":775,"lsn":24961112}}`

// deployment is what a file in deploy/ gives the program.
type deployment struct {
	args, env []string
	// files are by their paths on the machine, and stateDir is the one that is kept.
	files    map[string]string
	stateDir string
	port     string
	// estate says that it reads Debezium's topics by a pattern, each into "{topic}.unique".
	estate bool
}

// start runs the real binary that way, and sees a repeat dropped. Only the
// paths, the addresses and the topics are changed for the test's own.
func (d deployment) start(t *testing.T) (*harness.Pipeline, *harness.Process, site) {
	t.Helper()
	p, root, address := harness.New(t, 1), t.TempDir(), testbroker.FreeAddress()
	local := strings.NewReplacer(
		"/etc/dedup", root+"/etc/dedup", "/var/lib/dedup", root+"/var/lib/dedup", "localhost:"+d.port, address, ":"+d.port, address,
	)
	for path, text := range d.files {
		harness.Must(t, os.MkdirAll(filepath.Dir(root+path), 0o700), os.WriteFile(root+path, []byte(local.Replace(text)), 0o600))
	}
	expectRealVariables(t, d.env)
	localize := func(words []string) []string { return strings.Split(local.Replace(strings.Join(words, "\n")), "\n") }
	env := append(localize(d.env), "DEDUP_BROKERS="+p.Brokers, "DEDUP_NAME="+p.Name)
	topics, order, store := []string{"DEDUP_INPUT=" + p.Input, "DEDUP_OUTPUT=" + p.Output}, `{"order":{"id":17}}`, "0"
	if d.estate {
		p.Output = p.Input + ".unique"
		topics, order, store = []string{"DEDUP_INPUT_PATTERN=" + regexp.QuoteMeta(p.Input)}, updatedOrder, filepath.Join("topics", p.Input, "0")
	}
	env = append(env, topics...)
	process := harness.Exec(t, env, localize(d.args)...).WaitLog("partition is running")

	p.Produce(&kgo.Record{Key: []byte("order"), Value: []byte(order)}, &kgo.Record{Key: []byte("order"), Value: []byte(order)})
	p.WaitCaughtUp()
	expectKeys(t, p, "order")
	expect.File(t, filepath.Join(root, d.stateDir, p.Name, store, "CURRENT"))
	expect.Matches(t, `(lag 0)`, harness.Exec(t, env, slices.Concat([]string{"status"}, localize(d.args)[1:])...).WaitExit(0).Stdout())
	return p, process, site{t, "http://" + address}
}

// expectRealVariables leaves DEDUP_X_* to librdkafka, which refuses unknown settings.
func expectRealVariables(t *testing.T, env []string) {
	t.Helper()
	flags := expect.Matches(t, `--([a-z-]+)`, harness.Exec(t, nil, "run", "--help").WaitExit(0).Stdout())
	for _, entry := range env {
		name := expect.Matches(t, `^DEDUP_(\w+)=`, entry)[0]
		if !strings.HasPrefix(name, "X_") && !slices.Contains(flags, strings.ToLower(strings.ReplaceAll(name, "_", "-"))) {
			t.Errorf("DEDUP_%s stands for no flag", name)
		}
	}
}

func TestTheSystemdUnit(t *testing.T) {
	t.Parallel()
	unit := expect.File(t, inCheckout(t, "deploy/systemd/dedup.service"))
	_, process, _ := deployment{
		args:     strings.Fields(expect.Matches(t, `(?m)^ExecStart=`+deployedProgram+` (.+)`, unit)[0]),
		files:    map[string]string{"/etc/dedup/dedup.yaml": expect.File(t, inCheckout(t, "deploy/systemd/dedup.yaml"))},
		stateDir: "/var/lib/" + expect.Matches(t, `(?m)^StateDirectory=(.+)`, unit)[0], port: "9464",
	}.start(t)

	// systemd-analyze wants the program to exist, and only warns of a key that it does not know.
	analyze, copied := neededTool(t, "systemd-analyze"), filepath.Join(t.TempDir(), "dedup.service")
	program, err := os.Readlink(fmt.Sprintf("/proc/%d/exe", process.PID()))
	harness.Must(t, err, os.WriteFile(copied, []byte(strings.Replace(unit, deployedProgram, program, 1)), 0o600))
	if warnings := succeed(t, "", nil, analyze, "verify", copied); strings.Contains(warnings, "dedup.service") {
		t.Error(warnings)
	}
	succeed(t, "", nil, analyze, "security", "--offline=true", "--threshold=20", copied)

	final := strings.Fields(expect.Matches(t, `(?m)^RestartPreventExitStatus=(.+)`, unit)[0])
	if status := process.Signal(syscall.SIGQUIT).Wait(); slices.Contains(final, fmt.Sprint(status)) {
		t.Errorf("a crash ends with status %d, after which the unit is not restarted", status)
	}
}

// composeService is a service as Compose has understood it.
type composeService struct {
	Build       struct{ Context, Dockerfile string }
	Environment map[string]string
	Ports       []struct{ Target json.Number }
	Volumes     []struct{ Target string }
}

func readCompose(t *testing.T) composeService {
	t.Helper()
	// Reading the file needs no engine, so it is given none.
	env := []string{"HOME=" + t.TempDir(), "DOCKER_HOST=unix://" + filepath.Join(t.TempDir(), "none")}
	text := succeed(t, "..", env, neededTool(t, "docker-compose"), "-f", "deploy/docker/compose.yaml", "config", "--format", "json")
	var project struct {
		Services struct{ Dedup composeService }
	}
	harness.Must(t, json.Unmarshal([]byte(text), &project))
	return project.Services.Dedup
}

func TestTheDockerfileAndTheComposeFile(t *testing.T) {
	t.Parallel()
	service := readCompose(t)
	dockerfile := expect.File(t, filepath.Join(service.Build.Context, service.Build.Dockerfile))
	instruction := func(name string) []string { return expect.Matches(t, `(?m)^`+name+` (.+)`, dockerfile) }
	words := func(name string) (words []string) {
		harness.Must(t, json.Unmarshal([]byte(instruction(name)[0]), &words))
		return words
	}
	d := deployment{args: words("CMD"), env: instruction("ENV"), stateDir: service.Volumes[0].Target, port: service.Ports[0].Target.String()}
	for name, value := range service.Environment {
		d.env = append(d.env, name+"="+value)
	}
	goVersion := expect.Matches(t, `(?m)^go (.+)`, expect.File(t, inCheckout(t, "go.mod")))[0]
	for _, line := range []string{"FROM golang:" + goVersion + "-", `ENTRYPOINT ["` + deployedProgram + `"]`, "USER 10001:", "EXPOSE " + d.port, "VOLUME " + d.stateDir} {
		if !strings.Contains(dockerfile, "\n"+line) {
			t.Errorf("the Dockerfile lacks %s", line)
		}
	}

	_, process, served := d.start(t)
	served.await("/healthz", http.StatusOK)
	_, port, err := net.SplitHostPort(strings.TrimPrefix(served.url, "http://"))
	harness.Must(t, err)
	probe := words("HEALTHCHECK CMD")
	isHealthy := func() bool {
		command := exec.Command(probe[0], probe[1:]...)
		command.Env = []string{"DEDUP_LISTEN=:" + port}
		return command.Run() == nil
	}
	if !isHealthy() {
		t.Error("the health check fails while dedup runs")
	}
	if process.Stop(); isHealthy() {
		t.Error("the health check passes without dedup")
	}
}
