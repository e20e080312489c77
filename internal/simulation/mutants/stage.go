package main

const stage = "dedup/stage.go"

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
}
