package bucket

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.com/kafka-dedup/internal/testkit/expect"
)

func withoutAWS(t testing.TB) {
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	t.Setenv("AWS_ENDPOINT_URL_S3", "")
	t.Setenv("AWS_ENDPOINT_URL", "")
}

func TestURLs(t *testing.T) {
	withoutAWS(t)
	for address, want := range map[string]string{
		" FILE:///var/my%20backups/\r\n": "file:///var/my%20backups",
		"file://localhost/var/b":         "file:///var/b",
		"/var/b#1":                       "file:///var/b%231",
		"S3://bucket":                    "s3://bucket",
		"s3://bucket//a@b/":              "s3://bucket/a@b",
		"s3://key:12/SECRET+@x@bucket/p?endpoint=store:9000": "s3://bucket/p?endpoint=https://store:9000",
	} {
		if target, err := Open(address); err != nil || target.String() != want {
			t.Errorf("%q opens as %v (%v), want %s", address, target, err, want)
		}
	}
	for _, address := range []string{
		"", "backups", "file://backups/SECRET", "file:backups", "file://a:SECRET@/b", "file:///a%zSECRET", "gs://a:SECRET@bucket", "s3://", "s3:/bucket",
		"s3://key:SECRET/p", "s3://SECRET@bucket", "s3://key:SECRET?x@bucket", "s3://bucket?secret=SECRET", "s3://host:9000/bucket",
		"s3://bucket?endpoint=http://a:SECRET@host", "s3://bucket?endpoint=ftp://host", "s3://bucket?endpoint=http://host/SECRET",
	} {
		if target, err := Open(address); err == nil || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%q opens as %v (%v)", address, target, err)
		}
	}
}

func FuzzOpen(f *testing.F) {
	withoutAWS(f)
	f.Add("a/b+c", "bucket/prefix?endpoint=http://host:1")
	f.Fuzz(func(t *testing.T, secret, rest string) {
		const tag = "SECRET"
		if strings.Contains(strings.ToUpper(rest), tag) || strings.Contains(rest, "%") {
			return
		}
		target, err := Open("s3://key:" + secret + tag + "@" + rest)
		if err != nil && strings.Contains(err.Error(), tag) || err == nil && strings.Contains(target.String(), tag) {
			t.Errorf("the secret shows in %v (%v)", target, err)
		}
	})
}

func TestMissingDirectoryIsNotEmpty(t *testing.T) {
	parent := t.TempDir()
	r := rig{t, openDirectory(filepath.Join(parent, "a", "b"))}
	if backups, err := r.List(t.Context(), pipeline, 0); err == nil {
		t.Errorf("it lists as %v", backups)
	}
	expect.NoError(t, r.Check(t.Context()))
	if left, err := os.ReadDir(parent); len(left) > 0 || err != nil {
		t.Errorf("the check left %v (%v)", left, err)
	}
	receipt := r.writeAt("a", 1, 1)
	expect.NoError(t, os.RemoveAll(filepath.Join(parent, "a")))
	if err := r.Restore(t.Context(), receipt.Backup, t.TempDir(), nil); err == nil || errors.Is(err, ErrDamaged) {
		t.Errorf("restoring from a directory that is gone gives %v", err)
	}
}

// firstFormat must stay readable.
const firstFormat = `{"version":1,"sha256":"b6e1fa9dd0cc7fb83d8451fddee620a8e4b25ff225f99aa8c13f989a45526024","backup":` +
	`{"pipeline":"orders","partition":3,"rule":"key","mark":"dedup/1 {\"inputId\":\"in\",\"input\":7,\"windows\":[{}]}","created":"2026-01-02T03:04:05Z",` +
	`"files":[{"name":"1.log","size":0,"sha256":"e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"}]}}` + "\n"

func TestManifestFormatIsPinned(t *testing.T) {
	m, mark, err := parseManifest([]byte(firstFormat))
	expect.NoError(t, err)
	text, err := m.encode()
	expect.NoError(t, err)
	if text != firstFormat || mark.Input != 7 || m.Created.Month() != time.January || m.Files[0].object() != "e3b0c44298fc1c149afbf4c8996fb924-1.log" {
		t.Errorf("it reads as %+v and is written as %s", m, text)
	}
	m.Files[0].Name = "../1.log"
	text, err = m.encode()
	expect.NoError(t, err)
	if _, _, err := parseManifest([]byte(text)); !errors.Is(err, ErrDamaged) {
		t.Errorf("a file outside the store gives %v", err)
	}
}

func FuzzManifest(f *testing.F) {
	_, body, _ := strings.Cut(strings.TrimSuffix(firstFormat, "}\n"), `"backup":`)
	f.Add(body)
	f.Fuzz(func(t *testing.T, body string) {
		m, mark, err := parseManifest([]byte(`{"version":1,"sha256":"` + checksum([]byte(body)) + `","backup":` + body + `}`))
		if (err == nil) != (mark != nil) || err != nil && !errors.Is(err, ErrDamaged) && !errors.Is(err, errForeign) {
			t.Fatalf("the mark is %v and the error %v", mark, err)
		}
		for _, file := range m.Files {
			if !filepath.IsLocal(file.Name) || filepath.Base(file.object()) != file.object() {
				t.Errorf("file %q is accepted", file.Name)
			}
		}
	})
}
