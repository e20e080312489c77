// Package bucket copies checkpoints of stores to a directory or an S3 bucket,
// and back. It knows their files and their mark, not what the files mean.
//
// A partition's backups lie under PIPELINE/PARTITION/SERIES/. A series has one
// writer, and its backups share the files that they have in common. A backup
// exists once its manifest does, which is written last.
package bucket

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/url"
	"path/filepath"
	"strings"
	"sync"
	"time"
)

// backend holds objects under keys that are separated by slashes.
type backend interface {
	// put stores an object whole or not at all.
	put(ctx context.Context, key string, body io.ReadSeeker, size int64) error
	// get copies an object to dst. Its error wraps errNoObject only if the
	// bucket was reached and has no such key.
	get(ctx context.Context, key string, dst io.Writer, size int64) error
	// list returns all objects below a folder, or fails if it cannot know them.
	list(ctx context.Context, folder string) ([]object, error)
	// remove succeeds if the object is gone already.
	remove(ctx context.Context, key string) error
}

type object struct {
	key      string
	size     int64
	modified time.Time
}

var errNoObject = errors.New("no such file")

// Target is a place for backups. It is safe for concurrent use.
type Target struct {
	name    string
	backend backend
	// sums holds the files of each partition's last checkpoint, by folder.
	sums sync.Map
}

const forms = "use file:///absolute/path or s3://bucket/prefix"

// Open reads a target's URL, without contacting it:
//
//	file:///absolute/path
//	s3://[KEY:SECRET@]bucket/prefix[?endpoint=https://host:port&region=name]
//
// Its errors never repeat the URL, which may hold a secret.
func Open(address string) (*Target, error) {
	address = strings.TrimSpace(address)
	scheme, rest, _ := strings.Cut(address, ":")
	switch {
	case filepath.IsAbs(address):
		return openDirectory(address), nil
	case strings.EqualFold(scheme, "s3") && strings.HasPrefix(rest, "//"):
		return openS3(rest[2:])
	case !strings.EqualFold(scheme, "file"):
		return nil, errors.New("this is not a backup target: " + forms)
	}
	parsed, err := url.Parse(address)
	if err != nil || strings.ContainsAny(address, "?#") {
		return nil, errors.New("a file URL cannot hold a bare %, ? or #; give the absolute path without file://")
	}
	if parsed.User != nil || parsed.Host != "" && parsed.Host != "localhost" || !filepath.IsAbs(parsed.Path) {
		return nil, errors.New("a file URL has three slashes and an absolute path, as in file:///var/backups/dedup")
	}
	return openDirectory(parsed.Path), nil
}

// String is the target's URL without credentials.
func (t *Target) String() string { return t.name }

// Check writes, lists, reads and removes a small object, as backups must be
// able to. It leaves nothing behind.
func (t *Target) Check(ctx context.Context) error {
	b := t.backend
	if d, ok := b.(directory); ok {
		b = d.nearestExisting()
	}
	return t.explain(probe(ctx, b))
}

func probe(ctx context.Context, b backend) (err error) {
	text := rand.Text()
	folder := ".probe-" + text
	key := folder + "/probe"
	if err := putText(ctx, b, key, text); err != nil {
		return fmt.Errorf("writing: %w", err)
	}
	defer func() {
		if failure := b.remove(ctx, key); failure != nil && err == nil {
			err = fmt.Errorf("deleting: %w", failure)
		}
	}()
	objects, err := b.list(ctx, folder)
	if err != nil {
		return fmt.Errorf("listing: %w", err)
	}
	var read strings.Builder
	if err := b.get(ctx, key, &read, int64(len(text))); err != nil {
		return fmt.Errorf("reading: %w", err)
	}
	if len(objects) != 1 || read.String() != text {
		return errors.New("it does not give back what was just written")
	}
	return nil
}

func putText(ctx context.Context, b backend, key, text string) error {
	return b.put(ctx, key, strings.NewReader(text), int64(len(text)))
}

func (t *Target) explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("backup target %s: %w", t, err)
}
