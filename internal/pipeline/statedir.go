package pipeline

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"example.com/kafka-dedup/internal/config/setting"
	"example.com/kafka-dedup/internal/store/rocks"
	"example.com/kafka-dedup/offsets"
)

// ErrLocked says that another process is using the state directory.
var ErrLocked = errors.New("is in use by another process")

// Lock takes the state directory for this process, until unlock is called or
// the process ends.
func (c *Config) Lock() (unlock func(), err error) {
	if err := c.MakePipelineDir(); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(c.StateDir, "lock"))
	locked, err := lock.TryLock()
	if err != nil {
		return nil, setting.StateDir.Errorf("the state directory cannot be locked; choose another: %w", err)
	}
	if !locked {
		return nil, setting.StateDir.Errorf("the state directory %s %w; give each process its own", c.StateDir, ErrLocked)
	}
	return func() { _ = lock.Close() }, nil // Closing frees the lock even if it fails.
}

// claims are the state directories that this process's workers have locked, by their real paths.
var claims = struct {
	sync.Mutex
	dirs map[string]*claim
}{dirs: map[string]*claim{}}

type claim struct {
	unlock    func()
	pipelines map[string]bool
}

// Claim is Lock for running the pipeline. Other pipelines of this process may share the directory.
func (c *Config) Claim() (release func(), err error) {
	if err := c.MakePipelineDir(); err != nil {
		return nil, err
	}
	dir, err := filepath.Abs(c.StateDir)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return nil, setting.StateDir.Errorf("the state directory cannot be found; choose another: %w", err)
	}
	claims.Lock()
	defer claims.Unlock()
	held := claims.dirs[dir]
	if held == nil {
		held = &claim{pipelines: map[string]bool{}}
		if held.unlock, err = c.Lock(); err != nil {
			return nil, err
		}
	} else if held.pipelines[c.Name] {
		return nil, setting.StateDir.Errorf("the state directory %s %w, or by pipeline %s in this one; give each its own", c.StateDir, ErrLocked, c.Name)
	}
	claims.dirs[dir], held.pipelines[c.Name] = held, true
	c.clearScratch()
	return func() {
		claims.Lock()
		defer claims.Unlock()
		if delete(held.pipelines, c.Name); len(held.pipelines) == 0 {
			held.unlock()
			delete(claims.dirs, dir)
		}
	}, nil
}

// PipelineDir holds everything of the pipeline in the state directory.
func (c *Config) PipelineDir() string { return filepath.Join(c.StateDir, c.Name) }

// FeedDir holds the stores of one input, and what goes with them.
func (c *Config) FeedDir() string {
	if c.Feed == "" {
		return c.PipelineDir()
	}
	return filepath.Join(c.PipelineDir(), "topics", c.Feed)
}

// LocalFeeds returns the inputs that have a FeedDir, in order.
func (c *Config) LocalFeeds() (inputs []string) {
	entries, _ := os.ReadDir(filepath.Join(c.PipelineDir(), "topics")) // Without it, there are none.
	for _, entry := range entries {
		inputs = append(inputs, entry.Name())
	}
	return inputs
}

// BackupName is the pipeline's folder in the backup target. Each of many inputs has its own.
func (c *Config) BackupName() string {
	if c.Feed == "" {
		return c.Name
	}
	return c.Name + "@" + c.Feed
}

// MakePipelineDir creates PipelineDir, unless it exists.
func (c *Config) MakePipelineDir() error {
	if err := os.MkdirAll(c.PipelineDir(), 0o700); err != nil {
		return setting.StateDir.Errorf("the state directory cannot be made; choose another: %w", err)
	}
	return nil
}

// StoreDir is where a partition's store lives.
func (c *Config) StoreDir(partition int32) rocks.Dir {
	return rocks.Dir(filepath.Join(c.FeedDir(), strconv.Itoa(int(partition))))
}

// reachedFile names the brokers that the pipeline last reached from this
// directory. It tells an outage from a wrong address.
func (c *Config) reachedFile() string { return filepath.Join(c.PipelineDir(), "brokers") }

// beganFile has the time at which a pattern first ran from this directory.
func (c *Config) beganFile() string { return filepath.Join(c.PipelineDir(), "began") }

// scratchDir holds checkpoints and unfinished stores, on the stores' own file
// system. Whoever takes the lock may clear it.
func (c *Config) scratchDir() string { return filepath.Join(c.PipelineDir(), "scratch") }

func (c *Config) newScratch() (string, error) {
	if err := os.MkdirAll(c.scratchDir(), 0o700); err != nil {
		return "", err
	}
	return os.MkdirTemp(c.scratchDir(), "")
}

// clearScratch deletes what an earlier process left unfinished. The caller holds
// the lock.
func (c *Config) clearScratch() {
	sweepWorkspaces(c.PipelineDir())
	if err := os.RemoveAll(c.scratchDir()); err != nil {
		c.Log.Warn("leftovers of an earlier process cannot be deleted", "error", err)
	}
}

// LocalStores returns the chosen partitions that have a store on the disk.
func (c *Config) LocalStores() (numbers []int32) {
	entries, _ := os.ReadDir(c.FeedDir()) // Without it, there are none.
	for _, entry := range entries {
		digits, _, _ := strings.Cut(entry.Name(), ".")
		if number, err := strconv.ParseInt(digits, 10, 32); err == nil && c.StoreDir(int32(number)).Exists() {
			numbers = append(numbers, int32(number))
		}
	}
	slices.Sort(numbers)
	return c.ChosenOf(slices.Compact(numbers))
}

// ErrNoStore is in every NoStoreError.
var ErrNoStore = errors.New("holds no store")

// NoStoreError is the error of a command that has found no store to work on.
func (c *Config) NoStoreError(verb string) error {
	err := fmt.Errorf("%s %w of pipeline %s to %s; check the state directory and the pipeline's name", c.StateDir, ErrNoStore, c.Name, verb)
	return setting.About(err, setting.StateDir, setting.Pipeline)
}

// RecordedStop is a stop as the state directory keeps it for `dedup status`. A
// process exits once all its partitions have stopped, and Kafka does not show
// every cause. Recovery never reads it.
type RecordedStop struct {
	Stop offsets.Stop
	At   time.Time
}

func (c *Config) stopFile(partition int32) string {
	return filepath.Join(c.FeedDir(), fmt.Sprintf("stop-%d.json", partition))
}

// recordStop keeps a stop until forgetStop.
func (c *Config) recordStop(partition int32, stop *offsets.Stop) {
	text, err := json.Marshal(RecordedStop{*stop, time.Now()})
	if err == nil {
		err = cmp.Or(os.MkdirAll(c.FeedDir(), 0o700), os.WriteFile(c.stopFile(partition), text, 0o600))
	}
	if err != nil {
		c.Log.Warn("the stop cannot be kept for `dedup status`", "partition", partition, "error", err)
	}
}

// forgetStop is for a partition that is tried again.
func (c *Config) forgetStop(partition int32) {
	_ = os.Remove(c.stopFile(partition)) // If it stays, the next commit outdates it.
}

// LastStop returns how a partition last stopped in this directory, or nil.
func (c *Config) LastStop(partition int32) *RecordedStop {
	var recorded RecordedStop
	text, err := os.ReadFile(c.stopFile(partition))
	if err != nil || json.Unmarshal(text, &recorded) != nil || recorded.Stop.Cause == "" {
		return nil
	}
	return &recorded
}
