package integration

import (
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"example.com/kafka-dedup/integration/internal/harness"
	"example.com/kafka-dedup/internal/testkit/expect"
)

const packagedVersion = "1.2.3-test"

var partOfGlibc = regexp.MustCompile(`^/(usr/)?lib.*/(lib(c|m|dl|rt|pthread|resolv|nss_\w+)\.so|ld-linux)[^/]*$`)

// expectSelfContained runs the program with an empty environment, and judges
// the loader's account of each file that it tried and each that it took.
func expectSelfContained(t *testing.T, program, prefix string) {
	t.Helper()
	account := filepath.Join(t.TempDir(), "loader")
	env := []string{"LD_DEBUG=libs", "LD_DEBUG_OUTPUT=" + account}
	expect.Matches(t, `(Checked): 13 records went in, 6 came out`, succeed(t, t.TempDir(), env, program, "demo"))
	expect.Matches(t, `(?s)dedup `+packagedVersion+` .*(RocksDB) 11`, succeed(t, t.TempDir(), []string{}, program, "version"))

	files, err := filepath.Glob(account + ".*")
	if err != nil || len(files) != 1 {
		t.Fatalf("the loader wrote %v (%v)", files, err)
	}
	text := expect.File(t, files[0])
	prefix, err = filepath.EvalSymlinks(prefix)
	harness.Must(t, err)
	bundled := func(path string) bool { return strings.HasPrefix(filepath.Clean(path), prefix+"/lib/dedup/") }
	for _, path := range expect.Matches(t, `trying file=(.+)`, text) {
		if !bundled(path) && !partOfGlibc.MatchString(path) {
			t.Errorf("the loader looked at %s, outside the package and glibc", path)
		}
	}
	for _, path := range expect.Matches(t, `calling init: (.+)`, text) {
		if name, _, _ := strings.Cut(filepath.Base(path), ".so"); bundled(path) {
			expect.File(t, filepath.Join(prefix, "share/doc/dedup/licenses", name+".txt"))
		} else if !partOfGlibc.MatchString(path) {
			t.Errorf("the loader took %s", path)
		}
	}
	expect.Matches(t, `calling init: .*(librocksdb)`, text)
}

func TestTheArchiveNeedsOnlyGlibc(t *testing.T) {
	t.Parallel()
	folder, name := t.TempDir(), "dedup-"+packagedVersion+"-linux-"+runtime.GOARCH
	succeed(t, "..", nil, "make", "dist", "DIST_DIR="+folder, "VERSION="+packagedVersion)
	succeed(t, folder, nil, "sha256sum", "--check", name+".tar.gz.sha256")
	succeed(t, folder, nil, "tar", "-xf", name+".tar.gz")
	prefix, link := filepath.Join(folder, name), filepath.Join(t.TempDir(), "dedup")
	harness.Must(t, os.Symlink(filepath.Join(prefix, "bin/dedup"), link))
	expectSelfContained(t, link, prefix)

	manual := filepath.Join(prefix, "share/doc/dedup")
	expect.Matches(t, `glibc (2\.\d+) or later`, expect.File(t, filepath.Join(manual, "REQUIREMENTS")))
	for _, file := range []string{
		"docs/runbook.md", "deploy/systemd/dedup.service", "licenses/go/librdkafka/LICENSES.txt", "licenses/go/github.com/linxGnu/grocksdb/LICENSE",
	} {
		expect.File(t, filepath.Join(manual, file))
	}
}

func TestAStagedInstallRunsWhereverItIsMoved(t *testing.T) {
	t.Parallel()
	staging, moved := filepath.Join(t.TempDir(), "two words"), filepath.Join(t.TempDir(), "moved here")
	succeed(t, "..", nil, "make", "install", "DESTDIR="+staging, "PREFIX=/opt/dedup", "VERSION="+packagedVersion)
	harness.Must(t, os.Rename(filepath.Join(staging, "opt/dedup"), moved))
	expectSelfContained(t, filepath.Join(moved, "bin/dedup"), moved)
}
