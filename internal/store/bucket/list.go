package bucket

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/offsets"
)

// Backup is one checkpoint in a target.
type Backup struct {
	// Name is the path of its manifest below the target.
	Name      string
	Partition int32
	Created   time.Time
	// Bytes counts all its files, shared ones too.
	Bytes int64
	// Mark is nil if the manifest cannot be read.
	Mark *mark.Mark
	// Err says why it cannot be restored. It is nil if the manifest is sound and
	// every file is there at its size; only Restore reads them.
	Err error

	files []file
}

var (
	seriesKey    = regexp.MustCompile(`^[^/]+/\d+/[0-9a-f]{16}-[a-z2-7]{8}/[^/]+$`)
	manifestName = regexp.MustCompile(`^manifest-.*\.json$`)
)

// series is the objects of one series by their names.
type series map[string]object

// partitionDir is one partition's part of a target.
type partitionDir struct {
	backend
	pipeline  string
	partition int32
}

func (s partitionDir) folder() string { return path.Join(s.pipeline, strconv.Itoa(int(s.partition))) }

// listSeries returns the series below a folder, by their own folders. Other objects there
// are never touched.
func listSeries(ctx context.Context, b backend, folder string) (map[string]series, error) {
	objects, err := b.list(ctx, folder)
	all := map[string]series{}
	for _, o := range objects {
		if folder := path.Dir(o.key); seriesKey.MatchString(o.key) {
			if all[folder] == nil {
				all[folder] = series{}
			}
			all[folder][path.Base(o.key)] = o
		}
	}
	return all, err
}

// Partitions returns the partitions of a pipeline that have files in the target.
func (t *Target) Partitions(ctx context.Context, pipeline string) ([]int32, error) {
	all, err := listSeries(ctx, t.backend, pipeline)
	found := map[int32]bool{}
	for folder := range all {
		if number, err := strconv.ParseInt(strings.Split(folder, "/")[1], 10, 32); err == nil {
			found[int32(number)] = true
		}
	}
	return slices.Sorted(maps.Keys(found)), t.explain(err)
}

// List returns a partition's backups, the highest mark first. A target that
// cannot be reached gives an error, never an empty list.
func (t *Target) List(ctx context.Context, pipeline string, partition int32) ([]Backup, error) {
	s := partitionDir{t.backend, pipeline, partition}
	all, err := listSeries(ctx, s, s.folder())
	if err != nil {
		return nil, t.explain(err)
	}
	backups, err := s.backups(ctx, all)
	return backups, t.explain(err)
}

func (s partitionDir) backups(ctx context.Context, all map[string]series) (backups []Backup, err error) {
	for _, objects := range all {
		for name, o := range objects {
			if !manifestName.MatchString(name) {
				continue
			}
			var text bytes.Buffer
			if o.size <= maxManifestBytes {
				err = s.get(ctx, o.key, &text, o.size)
			}
			if err == nil {
				backups = append(backups, s.describe(o, text.Bytes(), objects))
			} else if !errors.Is(err, errNoObject) {
				return nil, err
			}
			err = nil
		}
	}
	slices.SortFunc(backups, func(a, b Backup) int { return rank(b, a) })
	return backups, nil
}

func (s partitionDir) describe(o object, text []byte, beside series) Backup {
	b := Backup{Name: o.key, Partition: s.partition, Created: o.modified}
	m, mark, err := parseManifest(text)
	if err == nil && (m.Pipeline != s.pipeline || m.Partition != s.partition) {
		err = fmt.Errorf("%w: it is of partition %d of pipeline %.260q", errForeign, m.Partition, m.Pipeline)
	}
	if b.Err = err; err != nil {
		return b
	}
	b.Created, b.Mark, b.files = m.Created, mark, m.Files
	for _, f := range m.Files {
		b.Bytes += f.Size
		if !beside.holds(f) {
			b.Err = fmt.Errorf("%w: file %s is missing or has the wrong size", ErrDamaged, f.Name)
		}
	}
	return b
}

func (s series) holds(f file) bool {
	o, ok := s[f.object()]
	return ok && o.size == f.Size
}

// rank orders by mark and only then by time: a task that was fenced long ago
// may still write a backup now.
func rank(a, b Backup) int {
	p, q := a.position(), b.position()
	return cmp.Or(cmp.Compare(p.Output, q.Output), cmp.Compare(p.Input, q.Input), a.Created.Compare(b.Created), cmp.Compare(a.Name, b.Name))
}

func (b Backup) position() offsets.Position {
	if b.Mark == nil {
		return offsets.Position{Input: -1, Output: -1}
	}
	return b.Mark.Position
}
