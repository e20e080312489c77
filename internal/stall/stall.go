// Package stall reports why work is waiting. Each job that may wait or retry has a
// Watch, and the code that learns the reason notes it there. The log, the metrics, the
// status page and `dedup status` show every wait that has lasted for Patience.
package stall

import (
	"fmt"
	"slices"
	"time"
)

// Cause is the kind of a Stall. Its values appear in metrics and do not change.
type Cause string

// The causes, which docs/runbook.md explains.
const (
	Brokers         Cause = "brokers"
	Topic           Cause = "topic"
	Input           Cause = "input"
	Group           Cause = "group"
	Leader          Cause = "leader"
	OpenTransaction Cause = "open-transaction"
	Error           Cause = "error"
	NoProgress      Cause = "no-progress"
	RebuildQueue    Cause = "rebuild-queue"
	OtherInstances  Cause = "other-instances"
	Backup          Cause = "backup"
	Trim            Cause = "trim"
)

var waysOut = map[Cause]string{
	Brokers:         "restore the cluster or the network; work resumes by itself",
	Topic:           "create the topic again, or restore its ACL; a new input or output then stops its partitions",
	Input:           "fix the cause; the input is tried again every few seconds, and the others run meanwhile",
	Group:           "look at the group's coordinator, and at its members with kafka-consumer-groups.sh --describe --members",
	Leader:          "bring back a broker that holds the partition, or the network to it",
	OpenTransaction: "wait until the transaction times out; if it never does, kafka-transactions.sh find-hanging names its producer",
	Error:           "fix the cause of the error; work resumes by itself",
	NoProgress:      "look at the brokers' load and quotas, and at the disk of the state directory",
	RebuildQueue:    "let the other rebuilds finish; backups shorten them",
	OtherInstances:  "look at the other instances, with `dedup status`",
	Backup:          "look at the backup target's address, credentials and free space",
	Trim:            "fix the cause of the error before the brokers' disks fill",
}

// WayOut says what the operator can do.
func (c Cause) WayOut() string { return waysOut[c] }

// Stall is a wait that is worth showing.
type Stall struct {
	Cause  Cause  `json:"cause"`
	Detail string `json:"detail"`
	// Since is zero if that is not known.
	Since time.Time `json:"since,omitzero"`
}

// HeldBack is the stall of a reader that waits for an open transaction.
func HeldBack(topic string, offset int64) Stall {
	return Stall{Cause: OpenTransaction, Detail: fmt.Sprintf("an open transaction holds topic %s back at offset %d", topic, offset)}
}

// Report is a stall with its place in a pipeline.
type Report struct {
	Stage string `json:"stage"`
	// Topic is set if the stall is that of one of many inputs.
	Topic string `json:"topic,omitempty"`
	// Partition is nil if the stall is that of the whole stage or topic.
	Partition *int32 `json:"partition,omitempty"`
	Stall
}

// IsFault reports whether the stage cannot work at all.
func (r Report) IsFault() bool {
	return r.Partition == nil && r.Topic == "" && (r.Cause == Brokers || r.Cause == Topic || r.Cause == Input)
}

// Alike are the stalls of one stage and topic that share a cause. Report is the first.
type Alike struct {
	Report
	// Partitions is empty if the stall is that of the whole stage.
	Partitions []int32
}

// Gather groups the reports that are alike, in order of first appearance.
func Gather(reports []Report) (gathered []Alike) {
	for _, report := range reports {
		i := slices.IndexFunc(gathered, func(a Alike) bool { return a.IsLike(report) })
		if i < 0 {
			i, gathered = len(gathered), append(gathered, Alike{Report: report})
		}
		if report.Partition != nil {
			gathered[i].Partitions = append(gathered[i].Partitions, *report.Partition)
		}
	}
	return gathered
}

// IsLike reports whether Gather would put the two together.
func (r Report) IsLike(other Report) bool {
	return r.Stage == other.Stage && r.Topic == other.Topic && r.Cause == other.Cause && (r.Partition == nil) == (other.Partition == nil)
}
