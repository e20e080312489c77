package api

import (
	"slices"
	"strings"
	"testing"
)

// stages is the layer of every folder that layers does not list.
const stages = "a stage"

// layers is the order of the code. A package belongs to the longest folder that holds
// it, and imports only from that folder and from earlier layers.
var layers = [][]string{
	{"internal/config", "internal/stall", "internal/wait", "internal/stage/sealed"},
	{"stream", "offsets"},
	{"internal/mark", "internal/field"},
	{"consumer", "internal/store"},
	{"internal/stage", "internal/statelog"},
	{"dedup"}, // The other stages use its options.
	{stages, "internal/stage/repartition"},
	{"internal/recovery/decide"},
	{"internal/kafka"},
	{"internal/recovery"},
	{"internal/task"},
	{"internal/pipeline", "streamtest"},
	{"internal/check", "internal/monitor", "internal/verify"},
	{"internal/admin"},
	{"worker"},
	{"backup", "rebuild"},
	{"cmd", "examples"},
	{"internal/testkit"},
	{"bench", "integration", "internal/simulation", "tools"},
}

// owners are the only folders that may import each of these libraries.
var owners = map[string][]string{
	"github.com/confluentinc/confluent-kafka-go": {"internal/kafka/confluent", "consumer"},
	"github.com/linxGnu/grocksdb":                {"internal/store/rocks"},
	"github.com/urfave/cli":                      {"cmd"},
}

// The logic that must be deterministic cannot reach a file, a socket or a log.
var (
	pure   = []string{"internal/mark", "internal/recovery/decide", "internal/stage", "internal/stage/repartition", "internal/statelog", "dedup", stages}
	impure = []string{"context", "io/fs", "io/ioutil", "log", "math/rand", "net", "os", "syscall"}
)

func within(path string, folders ...string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return path == folder || strings.HasPrefix(path, folder+"/") })
}

func placeOf(path string) (folder string, layer int) {
	for i, folders := range layers {
		for _, candidate := range folders {
			if within(path, candidate) && len(candidate) > len(folder) {
				folder, layer = candidate, i
			}
		}
	}
	if folder == "" {
		return placeOf(stages)
	}
	return folder, layer
}

// forbids says why a package may not have an import, or returns "".
func forbids(path, imported string) string {
	folder, layer := placeOf(path)
	if own, ok := strings.CutPrefix(imported, module); ok {
		if otherFolder, otherLayer := placeOf(own); otherLayer >= layer && otherFolder != folder {
			return "that is not in an earlier layer"
		}
		return ""
	}
	if slices.Contains(pure, folder) && within(imported, impure...) {
		return "this package must be free of I/O"
	}
	for library, folders := range owners {
		if within(imported, library) && !within(path, folders...) {
			return "only " + strings.Join(folders, " and ") + " may"
		}
	}
	return ""
}

func TestImportsPointOneWay(t *testing.T) {
	for _, line := range goList(t, "-f", `{{.ImportPath}} {{join .Imports " "}}`, module+"...") {
		words := strings.Fields(line)
		path := strings.TrimPrefix(words[0], module)
		for _, imported := range words[1:] {
			if why := forbids(path, imported); why != "" {
				t.Errorf("%s imports %s, but %s", path, imported, why)
			}
		}
	}
}

func TestWrongImportsAreRefused(t *testing.T) {
	for path, imported := range map[string]string{
		"internal/task":            module + "internal/pipeline",
		"internal/check":           module + "internal/verify",
		"debounce":                 module + "internal/kafka",
		"worker":                   module + "internal/testkit/expect",
		"internal/recovery/decide": "context",
		"internal/store":           "github.com/linxGnu/grocksdb",
	} {
		if forbids(path, imported) == "" {
			t.Errorf("%s may import %s", path, imported)
		}
	}
}
