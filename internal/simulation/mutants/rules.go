package main

import "slices"

// mutants follow the sections of docs/design.md.
var mutants = slices.Concat(oneBatch, recovery, ownership, sharedTransactions, skippedMarkers, topicsThatChange, growth, theWindow, theStore,
	waysToJudge, stagesThatHold, debouncing, repartitioning, merging, changelogs, stateTopic, estates)

var (
	dedup     = histories("dedup").among(4000)
	changelog = histories("changelog")
	assemble  = histories("assemble")
	sort      = histories("sort")

	bothStages         = test("internal/stage/repartition", "TestBothStagesUnderFaults")
	changelogScenarios = test("dedup", "TestChangelogScenarios")
	eachStop           = test(decide, "TestEachStopHasAWayOut")
	whereItResumes     = test(decide, "TestWhereAPartitionResumes")
)

const (
	task   = "internal/task"
	decide = "internal/recovery/decide"
	mark   = "internal/mark"
	store  = "internal/store"
)

var oneBatch = []mutant{
	{"no-lookup-in-batch", always("look-in-batch"), dedup},
	{"no-lookup-in-store", instead("look-in-store", "return entry, false"), dedup},
	{"sides-not-awaited", never("sides-first"), dedup},
	{"offset-before-records", before("records-first", "if err := a.producer.SendOffset(ctx, a.mark.Commit()); err != nil { return err }"), dedup},
	{"marker-assumed", always("count-marker"), scenario("TestAMarkClaimsNoMarkerThatCameEarly")},
	{"store-before-commit", moveBefore("store-last", "publish"), scenario("TestAFailedCommitLeavesTheStoreBehind")},
	{"batch-never-due", instead("commit-interval", "return time.Hour"), scenario("TestABacklogIsCommittedEachInterval")},
	{"silence-not-noticed", never("commit-after-silence"), scenario("TestARecordAfterASilenceIsCommittedAtOnce")},
	{"no-idle-commit", never("idle-commit"), dedup},
	{"no-turns", always("take-turns"), test(task, "TestAStuckTaskHoldsItsTurnForOneInterval")},
	{"endless-turn", skip("turn-ends"), test(task, "TestAStuckTaskHoldsItsTurnForOneInterval")},
	{"refusals-not-foreseen", always("foresee-refusals"), scenario("TestRefusalsCostFewTransactions")},
	{"refused-size-forgotten", skip("learn-size"), scenario("TestRefusalsCostFewTransactions")},
	{"own-clock-believed", always("broker-clock-first"), scenario("TestAWrongClockRefusesNothing")},
	{"refused-record-not-sought", skip("find-refused-record"), test(task, "TestTheSearchForARefusedRecordFitsInATransaction")},
	{"producer-outlives-abort", together(
		declare("fence", "var lastAttempt = map[*Task]*attempt{}"),
		before("one-producer", "lastAttempt[t] = a"),
		after("closed-for-good", "p.failure = nil"),
		instead("fence", `
			if last := lastAttempt[t]; last != nil {
				a.producer, lastAttempt[t] = last.producer, nil
			} else if a.producer, err = t.state.Acquire(ctx, t.confirmOwnership); err != nil {
				return nil, err
			}`),
	), dedup},
}

var recovery = []mutant{
	{"facts-before-fence", together(
		before("confirm-before-fence", `early, _ := t.state.Plan(ctx); ctx = context.WithValue(ctx, "plan", early)`),
		after("decide", `if early := ctx.Value("plan").(*recovery.Plan); early != nil { plan, err = early, nil }`),
	), anyTakeover},
	{"output-end-read-first", moveBefore("ends-last", "commit-first"), scenario("TestAPlanBesideALiveTask")},
	{"output-tail-ignored", skip("resume-after-output"), dedup},
	{"stored-position-ignored", never("resume-after-store"), scenario("TestAStoreAheadOfTheCommitGivesTheResumePoint")},
	{"first-clock-guessed", instead("first-clock-from-replay", "resume.Tick(last.Clock)"), dedup},
	{"sides-not-read", skip("read-sides"), dedup},
	{"torn-report-believed", never("judge-reports-again"), dedup},
	{"stop-not-confirmed", never("stop-twice"), scenario("TestStaleFactsStopNothing")},
	{"resume-point-not-committed", instead("commit-resume-point", "return nil"), scenario("TestTheOriginIsCommittedBeforeAnyRecord")},
	{"backups-ignored", always("use-backups"), scenario("TestABackupReplacesWhatTheTopicsHaveLost")},
	{"backup-not-verified", never("verify-backup"), dedup},
	{"input-not-replayed", skip("replay-input"), dedup},
	{"refusals-replayed", never("no-replay-of-refusals"), dedup},
	{"dead-letters-replayed", skip("replay-skips-refused"), scenario("TestARefusedIDIsNeverLearned")},
	{"refusals-learned", always("refusals-not-learned"), scenario("TestARefusedIDIsNeverLearned")},
	{"ids-not-relearned", before("learn-again", "if resume.Input != resume.Origin.Input { missing = offsets.Range{} }"), dedup},
	{"replay-without-expired-ids", skip("replay-needs-expired"), scenario("TestAReplayUsesLearnedIDsThatHaveExpired")},
	{"output-not-indexed", instead("index-output", "return nil"), dedup},
	{"redelivery-believed", never("skip-redelivered"), dedup},
	{"deleted-ids-ignored", before("deleted-ids-stop", "if gap.Start < f.Input.Start { return nil }"), dedup},
	{"deleted-tail-ignored", never("deleted-tail-stops"), dedup},
	{"deleted-input-skipped", instead("deleted-input-stops", "resume.Input = f.Input.Start"), dedup},
	{"moved-offset-followed", instead("moved-offset-stops", "resume.Input = f.Committed.Offset"), dedup},
	{"truncation-ignored", never("truncation-stops"), dedup},
}

var ownership = []mutant{
	{"fence-not-confirmed", skip("confirm-before-fence"), dedup},
	{"second-fence-not-confirmed", skip("confirm-between-fences"), scenario("TestAProcessThatIsEvictedDuringARepairFencesNoMore")},
	{"claim-not-confirmed", skip("confirm-before-claim"), dedup},
	{"member-goes-by-commits", never("member-asks-group"), dedup},
	{"lost-batch-finished", always("drop-lost-batch"), dedup},
	{"revoked-batch-dropped", never("drop-lost-batch"), scenario("TestARevokedTaskFinishesItsBatch")},
	{"rival-ignored", always("look-for-rival"), dedup},
	{"pinned-rival-awaited", never("pinned-yields"), dedup},
	{"hanging-rival-awaited", never("rival-may-hang"), dedup},
}

var skippedMarkers = []mutant{
	{"offset-not-awaited", instead("await-offset", "return nil"), dedup},
	{"sent-not-noted", skip("note-sent"), dedup},
	{"readers-not-watched", never("watch-readers"), dedup},
	{"readable-assumed", before("note-readable", "all := undecided[0]; all.Start = all.End; o.mark.NoteReadable(sent.Topic, all)"), dedup},
	{"any-transaction-disturbs", always("own-hang-only"), test(task, "TestAnotherProducersOpenTransactionDisturbsNothing")},
	{"hanging-offset-left", never("abort-hanging-offset"), dedup},
	{"hanging-records-left", never("abort-hanging-records"), dedup},
	{"late-hang-awaited", skip("late-hang"), test(task, "TestWhatARivalLeavesHangingDuringARecoveryIsRepaired")},
	{"aborted-not-resent", skip("resend-aborted"), dedup},
	{"torn-sides-not-resent", never("resend-torn-sides"), dedup},
	{"resent-twice", skip("resend-once"), dedup},
	{"aborted-store-used", before("aborted-store", "return nil"), scenario("TestAStoreOrBackupOfAbortedRecordsIsNotUsed")},
	{"aborted-backup-used", always("aborted-backup"), scenario("TestAStoreOrBackupOfAbortedRecordsIsNotUsed")},
	{"skipped-marker-believed", skip("doubt-marker"), whereItResumes},
	{"counted-marker-believed", never("marker-needs-room"), test(mark, "TestAMarkerIsBelievedOnlyIfTheOutputHasRoomForIt")},
	{"first-release-not-repaired", never("first-release-run"), test(task, "TestWhatHungUnderTheFirstReleaseIsRepaired")},
}

var topicsThatChange = []mutant{
	{"topics-not-checked", skip("check-topics"), dedup},
	{"topics-checked-when-idle", skip("topics-before-commit"), dedup},
	{"new-input-ignored", never("new-input-stops"), eachStop},
	{"new-output-ignored", never("new-output-stops"), eachStop},
	{"new-rule-ignored", never("new-rule-stops"), eachStop},
	{"growth-ignored", never("growth-stops"), eachStop},
	{"added-partition-runs", always("added-partition-stops"), test(decide, "TestOnlyAnAddedPartitionIsStoppedByItsSibling")},
	{"source-hash-ignored", never("other-source-stops"), dedup},
	{"lost-commit-unnoticed", always("commit-still-there"), scenario("TestARecreatedInputWithoutAnID")},
	{"sample-ignored", skip("same-input"), scenario("TestARecreatedInputWithoutAnID")},
	{"compacted-output-used", never("compacted-output-stops"), dedup},
	{"settings-not-watched", never("watch-settings"), dedup},
	{"compaction-forgotten", instead("note-compaction", "m.Tallies = nil"), dedup},
	{"holes-not-counted", never("count-output"), scenario("TestCompactionWhileNoTaskRanIsFoundByCounting")},
	{"compacted-input-replayed", always("no-replay-of-compacted"), eachStop},
	{"input-compaction-not-committed", skip("commit-input-compaction"), test(task, "TestABriefCompactionOfAnIdleInputIsCommitted")},
	{"input-compaction-forgotten", never("input-once-compacted"), scenario("TestAnInputThatWasCompactedReplacesNoOutput")},
	{"other-name-ignored", always("other-name-stops"), scenario("TestAnotherNameStops")},
}

var theWindow = []mutant{
	{"clock-runs-backwards", instead("clock-only-rises", "return timestampMs"), dedup},
	{"wall-clock-no-cap", skip("wall-clock-caps"), dedup},
	{"future-believed", never("ignore-far-future"), dedup},
	{"duplicates-move-clock", before("duplicates-keep-clock", "step.out.Tick(now)"), dedup},
	{"observed-remembered", never("observed-not-remembered"), dedup},
	{"nothing-expires", always("first-clock"), dedup},
	{"no-first-clock", never("first-clock"), dedup},
	{"window-not-committed", skip("commit-window"), dedup},
	{"no-floor", after("window-floor", "next.Floor = NoHorizon"), dedup},
}

var theStore = []mutant{
	{"no-rollback", skip("rollback"), dedup},
	{"full-table-not-saved", never("save-when-full"), test(store, "TestAFullTableIsSavedByApply")},
	{"open-batch-saved", skip("save-only-applied"), test(store, "TestStoreAgreesWithAModel")},
	{"runs-dropped-before-manifest", moveToStart("manifest-first"), test(store, "TestEveryFailedCallIsReportedAndLeavesAWholeStore")},
	{"oldest-run-wins", never("newest-run-wins"), test(store, "TestStoreAgreesWithAModel")},
	{"filter-ignored", always("filter-spares-reads"), test(store, "TestFewNewIDsCostARead")},
	{"filters-never-folded", after("fold-filters", "allowed = size"), test(store, "TestFiltersFoldToTheirShareAndUnfoldAgain")},
	{"runs-never-merged", skip("merge-runs"), test(store, "TestStoreAgreesWithAModel")},
	{"merges-without-limit", never("merge-limit"), test(store, "TestDiskUseLevelsOffAsIDsExpire")},
	{"expired-runs-kept", never("delete-expired"), test(store, "TestDiskUseLevelsOffAsIDsExpire")},
	{"damage-ignored", never("discard-damaged"), dedup},
	{"other-generation-kept", never("other-generation"), whereItResumes},
}

var stagesThatHold = []mutant{
	{"offset-passes-held", skip("offset-is-oldest"), sort},
	{"oldest-not-recalled", skip("header-has-oldest"), scenario("TestAHeaderGivesTheOldestHeldOffset")},
	{"results-read-last", skip("first-order"), assemble},
	{"results-free-nothing", skip("results-free-held"), sort},
	{"dead-letters-held-again", never("dead-letters-not-held"), sort},
	{"store-before-base-used", never("store-after-base"), scenario("TestAStoreOlderThanTheBaseIsReplaced")},
	{"partial-store-used", never("no-partial-store"), scenario("TestAHalfRebuiltStoreIsReplaced")},
	{"base-passes-held", never("base-waits-for-held"), sort},
	{"base-moves-early", never("base-waits-for-ids"), assemble},
	{"expiry-before-the-end", always("read-to-end"), assemble},
	{"expiry-beyond-the-commit", never("release-from-commit"), scenario("TestTheWallClockReleasesOnlyFromACommit")},
	{"reads-not-noted", skip("note-reads"), sort},
	{"thinning-hastens", before("thinning-delays", "reads[nearest+1][1] = reads[nearest][1]"), scenario("TestThinningHastensNoDeadline")},
	{"held-rolled-back", never("reopen-held"), sort},
	{"compacted-input-held", never("compacted-input-stops-holding"), scenario("TestACompactedInputStopsAStageThatHolds")},
}

var repartitioning = []mutant{
	{"not-routed-by-id", skip("route-by-id"), bothStages},
	{"routed-assumed-readable", after("resend-from-unread", "r.mark.Resend = new(r.mark.Input)"), scenario("TestARouterResendsWhatAnAbortHasTaken")},
	{"router-never-resends", skip("router-resends"), bothStages},
	{"receiver-takes-repeats", never("skip-repeats"), bothStages},
	{"seen-not-restored", skip("restore-seen"), bothStages},
	{"trimmed-to-position", instead("trim-below-emitted", "return m.Input"), bothStages},
}

var changelogs = []mutant{
	{"position-never-shared", never("shared-position"), changelogScenarios},
	{"order-ignored", never("out-of-order"), changelogScenarios},
	{"never-too-old", never("too-old"), changelogScenarios},
	{"no-id-no-doubt", instead("no-id-is-doubt", "s.passed(c, verdict{}, record.Offset, step.out.Clock)"), changelog},
	{"doubt-of-key-ignored", never("doubt-of-key"), changelog},
	{"doubt-of-partition-ignored", never("doubt-of-partition"), changelogScenarios},
	{"never-set-back", never("set-back"), changelogScenarios},
	{"truncate-dropped-after-doubt", never("truncate-after-doubt"), changelog},
	{"truncate-erases-nothing", always("truncate-erases"), changelogScenarios},
	{"truncate-undoes-all", always("truncate-erases-later"), changelog},
	{"truncate-never-missed", never("missing-truncate"), changelogScenarios},
	{"no-equal-rows", always("equal-rows"), changelog},
	{"position-never-moves-on", never("position-moved-on"), changelogScenarios},
	{"restart-unseen", never("restart-ends-stretch"), changelog},
	{"lost-trail-believed", never("lost-trail"), test("dedup", "TestARepeatAfterALostTrailMayBeAnEqualRow")},
	{"every-id-a-position", never("id-without-position"), changelog},
	{"tombstone-never-a-replay", never("opaque-after-tombstone"), changelogScenarios},
	{"observed-never-applied", always("observed-applied"), changelog},
	{"observed-rows-outlive-truncate", never("truncate-after-observed"), changelogScenarios},
	{"replayed-never-applied", never("replayed-applied"), changelog},
	{"any-record-a-delete", always("tombstone-follows-delete"), changelog},
	{"tombstone-never-dropped", never("drop-tombstone"), changelog},
	{"tombstone-dropped-unseen", after("tombstone-was-seen", "seenSinceDelete = original.found"), changelog},
	{"content-ignored", always("content-in-id"), changelog},
	{"key-not-in-id", after("key-in-id", `c.ID = r.sum("change", r.id.Bytes, content)`), changelog},
	{"doubts-not-remembered", instead("remember-doubts", "return verdict{}, true"), changelog},
	{"trail-not-committed", skip("commit-trail"), changelog},
	{"trail-not-restored", skip("restore-trail"), changelogScenarios},
}
