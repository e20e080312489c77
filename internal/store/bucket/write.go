package bucket

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/kafka-dedup/internal/mark"
)

// transfers is how many files of one backup move at once.
const transfers = 4

// Checkpoint is a snapshot of a store on the local disk.
type Checkpoint struct {
	// Dir holds its files, which do not change.
	Dir       string
	Pipeline  string
	Partition int32
	// Rule is the id rule in words, if it is known.
	Rule string
	Mark *mark.Mark
	// Writer names the store. Backups share files only with those of the same
	// writer, and one writer must not write two at once.
	Writer string
}

// Receipt is the result of a Write.
type Receipt struct {
	Backup
	// SentBytes leaves out the files that were there already.
	SentBytes int64
	// Kept is false if enough other backups have higher marks.
	Kept bool
}

// Write backs a checkpoint up, and then prunes all but the keep backups with
// the highest marks. After an error it can simply be called again.
func (t *Target) Write(ctx context.Context, checkpoint Checkpoint, keep int) (Receipt, error) {
	if keep < 1 || checkpoint.Mark == nil || checkpoint.Writer == "" {
		return Receipt{}, errors.New("a backup needs a mark, a writer, and room for at least one to be kept")
	}
	u := &upload{partitionDir: partitionDir{t.backend, checkpoint.Pipeline, checkpoint.Partition}, checkpoint: checkpoint, created: time.Now().UTC()}
	var err error
	if u.files, err = t.sum(ctx, u.folder(), checkpoint); err != nil {
		return Receipt{}, fmt.Errorf("reading the checkpoint: %w", err)
	}
	if d, ok := t.backend.(directory); ok {
		if err := d.create(); err != nil {
			return Receipt{}, t.explain(err)
		}
	}
	receipt, err := u.run(ctx, keep)
	return receipt, t.explain(err)
}

// stamp identifies a table file, so that its checksum can be reused.
type stamp struct {
	writer, name     string
	size, modifiedNs int64
}

// sum lists a checkpoint's files, and reads only those that are new.
func (t *Target) sum(ctx context.Context, folder string, checkpoint Checkpoint) (files []file, err error) {
	entries, err := os.ReadDir(checkpoint.Dir)
	if err != nil {
		return nil, err
	}
	loaded, _ := t.sums.Load(folder)
	before, _ := loaded.(map[stamp]string)
	now := map[stamp]string{}
	for _, entry := range entries {
		info, err := entry.Info()
		if err != nil {
			return nil, err
		}
		if !info.Mode().IsRegular() || !plainName.MatchString(info.Name()) {
			return nil, fmt.Errorf("%w: %q is not a file of a store", fs.ErrInvalid, info.Name())
		}
		key := stamp{checkpoint.Writer, info.Name(), info.Size(), info.ModTime().UnixNano()}
		if now[key] = before[key]; now[key] == "" || filepath.Ext(key.name) != ".sst" {
			if now[key], err = sumFile(ctx, filepath.Join(checkpoint.Dir, key.name)); err != nil {
				return nil, err
			}
		}
		files = append(files, file{key.name, key.size, now[key]})
	}
	t.sums.Store(folder, now)
	return files, nil
}

func sumFile(ctx context.Context, name string) (string, error) {
	source, err := os.Open(name)
	if err != nil {
		return "", err
	}
	defer source.Close()
	hash := sha256.New()
	err = copyUntilDone(ctx, hash, source)
	return hex.EncodeToString(hash.Sum(nil)), err
}

// upload is one Write.
type upload struct {
	partitionDir
	checkpoint Checkpoint
	created    time.Time
	files      []file
	// own is the folder of the writer's series.
	own string
}

func (u *upload) run(ctx context.Context, keep int) (receipt Receipt, err error) {
	present, err := u.claim(ctx)
	if err != nil {
		return receipt, err
	}
	// Delete the leftovers of failed attempts first, or a full target would stay full.
	earlier, err := u.backups(ctx, map[string]series{u.own: present})
	if err != nil {
		return receipt, err
	}
	if err := u.sweep(ctx, present, append(earlier, Backup{Name: path.Join(u.own, "next"), files: u.files})); err != nil {
		return receipt, err
	}
	if receipt.SentBytes, err = u.sendMissing(ctx, present); err != nil {
		return receipt, err
	}
	name, err := u.publish(ctx)
	if err != nil {
		return receipt, err
	}
	receipt.Backup, receipt.Kept, err = u.prune(ctx, name, keep)
	return receipt, err
}

// claim marks the writer's series as being written to, and returns what it
// holds. It begins a new one if the old one is deleted or being deleted.
func (u *upload) claim(ctx context.Context) (series, error) {
	all, err := listSeries(ctx, u, u.folder())
	if err != nil {
		return nil, err
	}
	prefix := path.Join(u.folder(), checksum([]byte(u.checkpoint.Writer))[:16]) + "-"
	for _, u.own = range slices.Sorted(maps.Keys(all)) {
		if !strings.HasPrefix(u.own, prefix) || all[u.own].has(retiredMarker) {
			continue
		}
		present, err := u.mark(ctx, u.own, writingMarker)
		if err != nil || !present.has(retiredMarker) && len(present) > 1 {
			return present, err
		}
		if err := u.remove(ctx, path.Join(u.own, writingMarker)); err != nil {
			return nil, err
		}
	}
	u.own = prefix + randomWord()
	return u.mark(ctx, u.own, writingMarker)
}

func randomWord() string { return strings.ToLower(rand.Text()[:8]) }

func (u *upload) sendMissing(ctx context.Context, present series) (sentBytes int64, err error) {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(transfers)
	for _, f := range u.files {
		if present.holds(f) {
			continue
		}
		sentBytes += f.Size
		group.Go(func() error {
			source, err := os.Open(filepath.Join(u.checkpoint.Dir, f.Name))
			if err != nil {
				return err
			}
			defer source.Close()
			return u.put(ctx, path.Join(u.own, f.object()), source, f.Size)
		})
	}
	return sentBytes, group.Wait()
}

func (u *upload) publish(ctx context.Context) (name string, err error) {
	m := manifest{u.pipeline, u.partition, u.checkpoint.Rule, u.checkpoint.Mark.String(), u.created, u.files}
	text, err := m.encode()
	if err != nil {
		return "", err
	}
	name = path.Join(u.own, fmt.Sprintf("manifest-%s-%s.json", u.created.Format("20060102T150405Z"), randomWord()))
	if err := putText(ctx, u, name, text); err != nil {
		return "", err
	}
	return name, u.remove(ctx, path.Join(u.own, writingMarker))
}
