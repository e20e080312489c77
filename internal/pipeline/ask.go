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

// answerPatience covers a process that holds the lock but is still starting or
// already stopping.
const answerPatience = 10 * time.Second

// ControlDir is where the pipeline's running process takes questions.
func (c *Config) ControlDir() string { return filepath.Join(c.PipelineDir(), "control") }

// AskOrLock has ask put a question to the pipeline's running process. If there is
// none it calls alone, with the state directory locked if the pipeline has one.
func AskOrLock[Reply any](ctx context.Context, c *Config, ask, alone func() (Reply, error)) (reply Reply, err error) {
	if _, err := os.Stat(c.PipelineDir()); errors.Is(err, fs.ErrNotExist) {
		return alone()
	}
	for deadline := time.Now().Add(answerPatience); ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		unlock, err := c.Lock()
		if err == nil {
			defer unlock()
			c.ClearScratch()
			defer c.ClearScratch()
			return alone()
		}
		if !errors.Is(err, ErrLocked) {
			return reply, err
		}
		if reply, err = ask(); !errors.Is(err, control.ErrNoAnswer) {
			return reply, err
		}
		if time.Now().After(deadline) {
			return reply, fmt.Errorf("the state directory %s %w, which is another command, another pipeline, or a worker that has not reached Kafka yet: %w",
				c.StateDir, ErrLocked, err)
		}
	}
	return reply, ctx.Err()
}

// WorkersRoute asks for the state of each partition that the process owns.
const WorkersRoute control.Route[struct{}, map[int32]WorkerState] = "workers"

// WorkerState is a worker's input position, and why it has stopped if it has.
type WorkerState struct {
	Position int64
	Stop     *offsets.Stop
}

// LookoutDir is where the process takes TroubleRoute. Unlike ControlDir it is
// served before Kafka has answered.
func (c *Config) LookoutDir() string { return filepath.Join(c.PipelineDir(), "lookout") }

// TroubleRoute asks what is wrong in the process, in all its stages.
const TroubleRoute control.Route[struct{}, Trouble] = "trouble"

// Trouble is what has stalled or stopped in a process.
type Trouble struct {
	Stalls []stall.Report
	Stops  []StopReport
}

// StopReport is a partition that has stopped.
type StopReport struct {
	Stage     string
	Partition int32
	Stop      offsets.Stop
}

// BackupRoute asks for a backup of each partition now.
const BackupRoute control.Route[BackupRequest, []BackupReply] = "backup"

// BackupRequest leaves to the running process whatever is zero.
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

// NewBackupReply takes what BackUpStore has returned.
func NewBackupReply(number int32, receipt bucket.Receipt, err error) BackupReply {
	if err != nil {
		return BackupReply{Partition: number, Error: err.Error()}
	}
	return BackupReply{
		Partition: number, Name: receipt.Name, Created: receipt.Created, Mark: &receipt.Mark.Position,
		Bytes: receipt.Bytes, SentBytes: receipt.SentBytes, Kept: receipt.Kept,
	}
}
