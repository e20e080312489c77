package main

// result is all that one trial measured. Steps that did not run leave zeros.
type result struct {
	Contender string   `json:"contender"`
	Workload  workload `json:"workload"`
	Far       bool     `json:"far,omitempty"`
	// Progress follows the first run of the process from its first output, with no
	// records counted as done, through its commits to the last.
	Progress []sample `json:"progress"`
	// AllCommittedSeconds is from the start of the process until every partition
	// had committed records. A commit of the place where it starts does not count.
	AllCommittedSeconds float64 `json:"all_committed_seconds"`
	// LongestPauseSeconds is the longest time in that run without a commit of offsets.
	LongestPauseSeconds float64 `json:"longest_pause_seconds"`
	// StolenShare is the part of the machine's time in it that a hypervisor gave to others.
	StolenShare float64 `json:"stolen_share"`
	// Usage and BrokerBytes are taken at that last commit.
	Usage       usage `json:"usage"`
	BrokerBytes int64 `json:"broker_bytes"`
	// StateBytes is taken after the first clean stop, when StateIDs had come.
	StateBytes    int64 `json:"state_bytes"`
	StateIDs      int64 `json:"state_ids"`
	OutputRecords int64 `json:"output_records"`

	AfterKill restart `json:"after_kill,omitzero"`
	LostDisk  restart `json:"lost_disk,omitzero"`
	// Extra holds the figures of a scenario's own steps.
	Extra map[string]float64 `json:"extra,omitempty"`

	// rounds are the trials of all rounds, in order, if this is their median.
	rounds []*result
}

// sample is the state of a process some time after its start.
type sample struct {
	Seconds    float64 `json:"seconds"`
	Records    int64   `json:"records"`
	StateBytes int64   `json:"state_bytes"`
}

// restart lasts until every partition has committed new records.
type restart struct {
	Seconds float64 `json:"seconds"`
	Usage   usage   `json:"usage"`
}

func (r *result) last() sample { return r.Progress[len(r.Progress)-1] }

// rate is input records a second without start-up: all of them, over the time
// from the first output to the last commit.
func (r *result) rate() float64 { return rateBetween(r.Progress[0], r.last()) }

// overallRate counts from the start of the process.
func (r *result) overallRate() float64 { return rateBetween(sample{}, r.last()) }

func rateBetween(from, to sample) float64 {
	return float64(to.Records-from.Records) / (to.Seconds - from.Seconds)
}

func (r *result) perRecord(total float64) float64 { return total / float64(r.last().Records) }

func mebibytes(bytes int64) float64 { return float64(bytes) / (1 << 20) }
