package main

import "slices"

const (
	commit   = "internal/partition/commit.go"
	epoch    = "internal/partition/epoch.go"
	recovery = "internal/partition/recover.go"
	send     = "internal/partition/send.go"
	owner    = "internal/partition/owner.go"
	topics   = "internal/partition/topics.go"
	take     = "internal/recovery/take.go"
	resend   = "internal/recovery/resend.go"
	resume   = "internal/resume/resume.go"
	gaps     = "internal/resume/gaps.go"
)

func edit(name, file, old, replacement string) mutant {
	return mutant{name, []patch{{file, old, replacement}}}
}

// never makes a condition false.
func never(name, file, condition string) mutant {
	return edit(name, file, condition, "false && ("+condition+")")
}

// mutants follow the order of docs/design.md.
var mutants = slices.Concat(protocolMutants, stageMutants)

var protocolMutants = []mutant{
	// One batch
	edit("sides-not-awaited", send, "if destination != pipeline.Output {", "if false {"),
	{"offset-before-records", []patch{{commit, "	if e.sender.sentAny() {\n", `
		if err := producer.SendOffset(ctx, e.mark.Entry()); err != nil {
			return err
		}
		if e.sender.sentAny() {
	`}}},
	edit("topics-not-checked", topics, "e.mark.Check(identity); err != nil", "error(nil); err != nil"),
	edit("store-before-commit", commit, "if err := e.publish(ctx); err != nil {", "_ = e.state.Apply(e.mark); if err := e.publish(ctx); err != nil {"),
	edit("no-rollback", "internal/recovery/partition.go", "p.store.Rollback()", ""),
	edit("marker-assumed", commit, "end == e.sender.outputEnd", "true"),
	edit("window-not-committed", epoch, "e.mark.SetWindow(windowMs)\n\t\treturn e.commit(ctx)", "e.mark.SetWindow(windowMs)"),
	never("no-idle-commit", epoch, "time.Since(e.committed) >= recommitEvery"),
	{"producer-outlives-abort", []patch{
		{"internal/memlog/producer.go", "nil, false, errClosed", "nil, false, nil"},
		{"internal/partition/worker.go", "visits       chan visit", "visits chan visit; spare cluster.Producer"},
		{recovery, "if e.sender.producer, err = w.state.Take(ctx, w.confirmOwnership); err != nil {",
			`if e.sender.producer, w.spare = w.spare, nil; e.sender.producer == nil {
				e.sender.producer, err = w.state.Take(ctx, w.confirmOwnership)
			}
			if err != nil {`},
		{recovery, "w.state.Log.Info(\"partition is running\"", "w.spare = e.sender.producer; w.state.Log.Info(\"partition is running\""},
	}},

	// One recovery path
	{"facts-before-fence", []patch{
		{recovery, "if e.sender.producer, err = w.state.Take(", "e.early, e.earlyErr = w.state.Plan(ctx); if e.sender.producer, err = w.state.Take("},
		{recovery, "plan, err := e.state.Plan(ctx)", "plan, err := e.early, e.earlyErr"},
		{epoch, "type epoch struct {", "type epoch struct { early *recovery.Plan; earlyErr error"},
	}},
	edit("output-tail-ignored", resume, "resume.Input = max(resume.Input, last.Offset+1)", ""),
	edit("first-clock-guessed", resume, "resume.Clock = max(resume.Clock, last.Clock)", "resume.Tick(last.Clock)"),
	edit("sides-not-read", "internal/recovery/sides.go", "plan.Named = append(plan.Named, named...)", ""),
	edit("torn-report-believed", epoch, " && !e.reported[record.Offset]", ""),
	edit("resume-point-not-committed", recovery, "err := e.publish(ctx); err != nil", "err := ctx.Err(); err != nil"),
	never("backup-not-verified", "internal/recovery/backups.go", "errors.Is(err, store.ErrDamaged)"),
	never("damage-ignored", "internal/recovery/partition.go", "errors.Is(cause, store.ErrDamaged)"),
	edit("input-not-replayed", gaps, "plan.ReplayInput, plan.ReplayClock = gap, clock", ""),
	edit("refusals-replayed", gaps, "!sameInput || gap.Start < plan.From.Faithful.Input", "!sameInput"),
	edit("dead-letters-replayed", "internal/recovery/replay.go", "return r.refused[record.Offset]", "return false"),
	edit("ids-not-relearned", gaps, "plan.Learn = missing", "if resume.Input == resume.Origin.Input { plan.Learn = missing }"),
	edit("replay-without-expired-ids", gaps, "plan.Learn = expired", ""),
	edit("stop-not-confirmed", recovery, "plan, err = e.state.Plan(ctx)", ""),
	edit("output-not-indexed", "internal/recovery/replay.go", "return r.stage.Remember(record, header)", "return nil"),
	edit("redelivery-believed", "internal/cluster/cluster.go", "offset >= wanted.Start && offset < wanted.End", "offset < wanted.End"),
	edit("rival-ignored", owner, `case rival == "":`, "case true:"),

	// Skipped markers
	edit("offset-not-awaited", commit, "return e.state.AwaitCommit(ctx, entry)", "return nil"),
	never("hanging-offset-left", take, "errors.Is(err, cluster.ErrUnstable)"),
	edit("hanging-records-left", take, "} else if hangs {", "} else if hangs && false {"),
	never("readers-not-watched", epoch, "time.Since(e.readers.asked) >= readableEvery"),
	edit("readable-assumed", "internal/partition/readable.go", "if e.mark.NoteReadable(sent.Topic, now[0]); now[0].Start >= sent.End {",
		"stable := now[0].Start; now[0].Start = now[0].End; e.mark.NoteReadable(sent.Topic, now[0]); if now[0].Start = stable; stable >= sent.End {"),
	edit("late-hang-awaited", take, "p.taken = true", ""),
	edit("counted-marker-believed", "internal/resume/sent.go", "undecided.End <= m.Output", "false"),
	edit("refusals-learned", "internal/recovery/sides.go", "plan.Learn.Empty() || plan.Resume.Life != 0", "true"),
	edit("lost-trail-believed", "dedup/judge.go", "previous.Spot == 0 && len(j.trail.records) < trailRecords", "false"),
	edit("observed-rows-outlive-truncate", "dedup/judge.go", "f.of(wholePartition, anyObserved).after(original)", "false"),
	edit("aborted-not-resent", resend, "owed.Start = w.Start", ""),
	never("torn-sides-not-resent", resend, "passed > 0 && w.Topic != p.Spec.Output"),
	edit("resent-twice", resend, "there[store.Sum(resume.HeaderOf(record))] = true", ""),
	edit("skipped-marker-believed", "internal/resume/sent.go", "doubted.Marker = false", ""),
	never("hanging-rival-awaited", owner, "errors.Is(err, cluster.ErrUnstable)"),

	// Compaction
	edit("compaction-forgotten", "internal/recovery/compaction.go", "mark.Distrust(end)", "mark.Tallies = nil"),
	edit("holes-not-counted", "internal/recovery/replay.go", "missing > 0 {", "missing < 0 {"),

	// Reasons to stop
	edit("deleted-ids-ignored", gaps, "why := f.whyNoReplay()", "why := f.whyNoReplay(); if gap.Start < f.Input.Start { return nil }"),
	never("deleted-tail-ignored", resume, "last == nil && known.Settled() < f.Output.Start"),
	edit("deleted-input-skipped", resume, "case resume.Input < f.Input.Start:", "case resume.Input < f.Input.Start: resume.Input = f.Input.Start; case false:"),
	edit("moved-offset-followed", resume, "case f.Committed.Offset > resume.Input:", "case f.Committed.Offset > resume.Input: resume.Input = f.Committed.Offset; case false:"),
	never("truncation-ignored", resume, "known.Output > f.Output.End"),
	never("source-hash-ignored", resume, "last != nil && last.Hash != identity.Hash()"),

	// Stages that hold records
	edit("store-before-base-used", "internal/resume/rehold.go", " || m.Input == base.Input && m.Holding.Records > 0", ""),
	edit("base-moves-early", "internal/resume/holding.go", " || m.remembers() && h.Next.Latest > m.Disposable()", ""),
	edit("dead-letters-held-again", "internal/recovery/rehold.go", "return len(h.skipped) > 0 && h.skipped[0].Start <= offset", "return false"),
	edit("expiry-before-the-end", "internal/partition/holding.go", "err == nil && e.mark.Input >= e.endOffset", "err == nil"),
}
