package monitor

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"example.com/kafka-dedup/internal/stall"
)

const (
	usualNotices = 10
	// usualFindings is for the different texts within one notice.
	usualFindings = 2
)

// notice is one kind of trouble in one pipeline, however many partitions have it.
type notice struct {
	Tone  condition `json:"tone"`
	Title string    `json:"title"`
	Cause string    `json:"cause,omitempty"`
	Fault bool      `json:"fault,omitempty"`
	// Findings has one entry for each different text. Its key identifies the notice.
	Findings list[finding] `json:"findings"`
	// WayOut is empty if the findings' differ.
	WayOut string `json:"wayOut,omitempty"`
	// Restart says that only a restart lets the partitions go on.
	Restart bool `json:"restart,omitempty"`
}

type finding struct {
	Where  string `json:"where,omitempty"`
	Detail string `json:"detail"`
	WayOut string `json:"wayOut,omitempty"`
}

// trouble is what one partition, topic or stage has to report.
type trouble struct {
	kind
	// topic is empty unless the pipeline has many inputs, and partition is nil for a whole topic or stage.
	topic          string
	partition      *int32
	detail, wayOut string
	since          time.Time
}

// kind is what the troubles of one notice share.
type kind struct {
	tone condition
	// stage is empty unless the pipeline has two.
	stage, cause string
	scope        scope
	// verb follows the subject in the title. For ofAllWork it is the whole title.
	verb string
}

// isFault reports whether a pipeline or a topic cannot work at all.
func (k kind) isFault() bool { return k.tone == stopped && k.cause != "" && k.scope != ofPartitions }

type scope int

const (
	ofAllWork scope = iota
	ofStage
	ofTopics
	ofPartitions
	ofStandbys
)

var faultTitles = map[stall.Cause]string{
	stall.Brokers: "Kafka does not answer", stall.Topic: "A topic cannot be used", stall.Input: "There is nothing to read",
}

// noticesOf says what needs attention, the worst first. The filter does not apply.
func noticesOf(q query, snapshots []Snapshot) list[notice] {
	var notices []notice
	for _, s := range snapshots {
		for _, alike := range groupBy(troublesOf(s), func(t trouble) kind { return t.kind }) {
			n := noticeOf(q, s.Name, alike)
			if len(snapshots) > 1 {
				n.Title = s.Name + ": " + n.Title
			}
			notices = append(notices, n)
		}
	}
	slices.SortStableFunc(notices, func(a, b notice) int { return cmp.Compare(a.Tone.rank(), b.Tone.rank()) })
	return cut(q, "notices", notices, usualNotices)
}

func troublesOf(s Snapshot) []trouble {
	var troubles []trouble
	if err := s.healthy(); err != nil {
		troubles = append(troubles, trouble{kind: kind{tone: stopped, verb: "The process is stuck"}, detail: err.Error(), wayOut: "restart the process, which is safe"})
	}
	for _, report := range s.Stalls {
		if report.Cause != stall.Backup { // Each partition reports that itself, and sooner.
			troubles = append(troubles, troubleOfStall(report))
		}
	}
	faults := s.faults()
	for i := range s.Partitions {
		troubles = appendTroubles(troubles, s, &s.Partitions[i], faults)
	}
	for _, standby := range s.Standbys {
		if standby.Err != nil && faults.ofAll == nil && !faults.topics[standby.Topic] {
			troubles = append(troubles, trouble{
				kind:  kind{tone: recovering, stage: standby.Stage, scope: ofStandbys, verb: "cannot catch up"},
				topic: s.TopicAmongMany(Partition{Topic: standby.Topic}), partition: &standby.Partition, detail: standby.Err.Error(),
			})
		}
	}
	if total := s.Total; total.Bad > 0 && total.Bad == total.In && total.Reason != nil {
		troubles = append(troubles, trouble{kind: kind{tone: recovering, verb: "No record so far has a usable id; check the id rule"}, detail: total.Reason.Error()})
	}
	if !slices.ContainsFunc(pointersTo(s.Partitions), func(p *Partition) bool { return p.Stage != s.Partitions[0].Stage }) {
		for i := range troubles {
			troubles[i].stage = ""
		}
	}
	return troubles
}

func troubleOfStall(r stall.Report) trouble {
	t := trouble{
		kind:  kind{tone: stalled, stage: r.Stage, cause: string(r.Cause), scope: ofStage, verb: "stalled"},
		topic: r.Topic, partition: r.Partition, detail: r.Detail, wayOut: r.Cause.WayOut(), since: r.Since,
	}
	switch {
	case r.IsFault():
		t.tone, t.stage, t.scope, t.verb = stopped, "", ofAllWork, faultTitles[r.Cause]
	case isTopicFault(r):
		t.tone, t.stage, t.scope, t.verb = stopped, "", ofTopics, "cannot be used"
	case r.Partition != nil:
		t.scope = ofPartitions
	case r.Topic != "":
		t.scope = ofTopics
	}
	return t
}

// appendTroubles leaves out the stalls and errors that a fault explains.
func appendTroubles(troubles []trouble, s Snapshot, p *Partition, faults faults) []trouble {
	add := func(tone condition, verb, cause, detail, wayOut string) {
		troubles = append(troubles, trouble{kind{tone, p.Stage, cause, ofPartitions, verb}, s.TopicAmongMany(*p), &p.Partition, detail, wayOut, time.Time{}})
	}
	switch {
	case p.Stop != nil:
		add(stopped, "stopped", string(p.Stop.Cause), p.Stop.Detail, p.Stop.WayOut)
	case faults.ofAll != nil || faults.topics[p.Topic]:
	case p.Stall != nil:
		troubles = append(troubles, troubleOfStall(stall.Report{Stage: p.Stage, Topic: s.TopicAmongMany(*p), Partition: &p.Partition, Stall: *p.Stall}))
	case p.Err != nil:
		add(recovering, "recovering after an error", "", p.Err.Error(), "")
	}
	if p.Backup != nil && p.Backup.Err != nil {
		add(recovering, "could not be backed up", "", p.Backup.Err.Error(), "")
	}
	return troubles
}

// noticeOf gathers troubles of one kind.
func noticeOf(q query, pipeline string, alike []trouble) notice {
	first := alike[0]
	n := notice{
		Tone: first.tone, Title: titleOf(alike), Cause: first.cause,
		Fault: first.isFault(), Restart: first.scope == ofPartitions && first.tone == stopped,
	}
	if !slices.ContainsFunc(alike, func(t trouble) bool { return t.wayOut != first.wayOut }) {
		n.WayOut = first.wayOut
	}
	var findings []finding
	for _, same := range groupBy(alike, func(t trouble) [2]string { return [2]string{t.detail, t.wayOut} }) {
		f := finding{Detail: same[0].detail}
		if len(same) < len(alike) || len(byTopic(same)) > 1 {
			f.Where = placesOf(same)
		}
		if n.WayOut == "" {
			f.WayOut = same[0].wayOut
		}
		findings = append(findings, f)
	}
	n.Findings = cut(q, fmt.Sprint("notice/", pipeline, first.kind), findings, usualFindings)
	return n
}
