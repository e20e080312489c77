package main

const (
	stage     = "dedup/stage.go"
	changes   = "dedup/change.go"
	changelog = "dedup/changelog.go"
	judge     = "dedup/judge.go"
	trail     = "dedup/trail.go"
)

// stageMutants remove the rules by which the dedup stage judges.
var stageMutants = []mutant{
	edit("no-lookup-in-batch", stage, "entry, ok := s.store.Recent(s.digests[at])", "entry, ok := store.Entry{}, false"),

	// The window
	edit("clock-runs-backwards", stage, "return max(clock, min(timestampMs, wallMs))", "return min(timestampMs, wallMs)"),
	edit("wall-clock-no-cap", stage, "max(clock, min(timestampMs, wallMs))", "max(clock, timestampMs)"),
	never("future-believed", stage, "timestampMs > wallMs+pipeline.MaxFutureMs"),
	edit("duplicates-move-clock", stage, "return s.duplicate(step, record, winner)", "step.mark.Tick(now); return s.duplicate(step, record, winner)"),
	never("observed-remembered", stage, "bytes.HasPrefix(header.Note, duplicateNote)"),
	edit("no-first-clock", "internal/resume/window.go", " || nowMs-m.FirstClock < window.LengthMs", " || nowMs < window.LengthMs"),
	edit("no-floor", "internal/resume/window.go", "Floor: m.Horizon()}", "Floor: NoHorizon}"),

	// Changelogs. Rules that need compaction, several partitions or an earlier release, or
	// that another rule mostly makes up for, are held by the scenarios of package dedup.
	edit("never-too-old", judge, "case stale:", "case false:"),
	edit("no-id-no-doubt", changelog, "s.passed(c, inDoubt(pipeline.NoID),", "s.passed(c, verdict{},"),
	never("doubt-of-key-ignored", judge, "f.of(key, lastDoubt).after(original)"),
	never("truncate-dropped-after-doubt", judge, "f.of(wholePartition, anyDoubt).after(original)"),
	never("truncate-erases-nothing", judge, "j.truncated(c, original)"),
	edit("truncate-undoes-all", judge, "c.Order == 0 || c.Order >=", "true || c.Order >="),
	never("no-equal-rows", judge, "j.mayBeTwin(c, original)"),
	never("restart-unseen", judge, "previous.Run != c.Run"),
	never("every-id-a-position", judge, "c.Positionless && last != original"),
	never("tombstone-never-a-replay", judge, "c.Opaque && last.found"),
	edit("observed-never-applied", judge, "case j.observing:", "case true:"),
	edit("learned-never-applied", changelog, "> sent || learned", "> sent"),
	edit("any-record-a-delete", judge, "!previous.MayDelete || ", ""),
	never("tombstone-never-dropped", judge, "!j.undone(c.key, deleted)"),
	edit("tombstone-dropped-unseen", judge, "case original.after(deleted):", "case original.found:"),
	edit("content-ignored", changes, "if r.coverage.Value {", "if true {"),
	edit("key-not-in-id", changes, `r.sum("change", record.Key, `, `r.sum("change", `),
	edit("doubts-not-remembered", changelog, "return inDoubt(reason), true", "return verdict{}, true"),
	edit("trail-not-committed", changelog, "mark.Changes = s.trail.String()", "_ = mark"),
	edit("trail-not-surveyed", trail, "mark.Changes = t.String()", ""),
}
