package pipeline

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"example.com/kafka-dedup/internal/pipeline/control"
	"example.com/kafka-dedup/internal/stall"
	"example.com/kafka-dedup/internal/store/bucket"
	"example.com/kafka-dedup/offsets"
)

// answerTimeout covers a process that holds the lock but is still starting or
// already stopping.
const answerTimeout = 10 * time.Second

// ControlDir holds the socket on which the pipeline's worker answers commands.
func (c *Config) ControlDir() string { return filepath.Join(c.PipelineDir(), "control") }

// Control is where that worker answers questions about this input.
func (c *Config) Control() control.Address { return control.Address{Dir: c.ControlDir(), Feed: c.Feed} }

// AskOrLock calls ask if a worker is running the pipeline. Otherwise it calls alone,
// with the state directory locked if the pipeline has one.
func AskOrLock[Reply any](ctx context.Context, c *Config, ask, alone func() (Reply, error)) (reply Reply, err error) {
	if _, err := os.Stat(c.PipelineDir()); errors.Is(err, fs.ErrNotExist) {
		return alone()
	}
	for deadline := time.Now().Add(answerTimeout); ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		unlock, err := c.Lock()
		if err == nil {
			defer unlock()
			c.clearScratch()
			defer c.clearScratch()
			return alone()
		}
		if !errors.Is(err, ErrLocked) {
			return reply, err
		}
		if reply, err = ask(); !errors.Is(err, control.ErrNoAnswer) {
			return reply, err
		}
		if time.Now().After(deadline) {
			return reply, fmt.Errorf("the state directory %s %w, which is another command, a worker that has not reached Kafka yet, or one that does not run this pipeline now: %w",
				c.StateDir, ErrLocked, err)
		}
	}
	return reply, ctx.Err()
}

// TasksRoute asks for the state of each partition that the process owns.
const TasksRoute control.Route[struct{}, map[int32]TaskState] = "workers"

// TaskState is a task's input position, and why it has stopped if it has.
type TaskState struct {
	Position int64
	Stop     *offsets.Stop
}

// TroubleDir holds the socket for TroubleRoute. Unlike that in ControlDir, it is
// served before Kafka has answered.
func (c *Config) TroubleDir() string { return filepath.Join(c.PipelineDir(), "lookout") }

// TroubleRoute asks what is wrong in the process, in all its stages.
const TroubleRoute control.Route[struct{}, Trouble] = "trouble"

// Trouble is what has stalled or stopped in a process.
type Trouble struct {
	Stalls []stall.Report
	Stops  []StopReport
	// Standbys are no trouble, but only their process knows of them.
	Standbys []StandbyReport
}

// StandbyReport is a StandbyStatus with its place. Topic is as in a StopReport.
type StandbyReport struct {
	Stage, Topic string
	Partition    int32
	Behind       int64
	CaughtUp     time.Time
	Error        string
}

// StopReport is a partition that has stopped.
type StopReport struct {
	Stage string
	// Topic is "" unless the pipeline has many inputs.
	Topic     string
	Partition int32
	Stop      offsets.Stop
}

// BackupRoute asks for a backup of each partition now.
const BackupRoute control.Route[BackupRequest, []BackupReply] = "backup"

// BackupRequest asks for backups. For a zero field, the worker uses its own setting.
type BackupRequest struct {
	URL        string
	Keep       int
	Partitions []int32
}

// BackupReply is how one partition's backup went.
type BackupReply struct {
	Partition        int32
	Name             string
	Created          time.Time
	Mark             *offsets.Position
	Bytes, SentBytes int64
	Kept             bool
	Error            string
}

// BackUpEach calls backUp for each partition, and returns how each went.
func BackUpEach(numbers []int32, backUp func(number int32) (bucket.Receipt, error)) (replies []BackupReply) {
	for _, number := range numbers {
		if r, err := backUp(number); err != nil {
			replies = append(replies, BackupReply{Partition: number, Error: err.Error()})
		} else {
			replies = append(replies, BackupReply{number, r.Name, r.Created, &r.Mark.Position, r.Bytes, r.SentBytes, r.Kept, ""})
		}
	}
	return replies
}
