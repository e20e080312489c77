package main

import "slices"

// stateTopic follows the sections of docs/state-design.md.
var stateTopic = slices.Concat(entries, stateRecovery, lossyOutput, keepingSmall, onAndOff, edits)

var (
	state = histories("state")

	whichEntriesCount = test("internal/statelog", "TestWhichEntriesCount")
	whatStateGives    = test(decide, "TestWhatTheStateTopicGives")
	tailsThatLose     = test(decide, "TestATailThatMayHaveLostRecords")
	resolvedChain     = test(decide, "TestAResolutionGivesUpAChainWithTheWrongIDs")
)

var entries = []mutant{
	{"entry-without-ids", skip("entry-has-ids"), state},
	{"any-entry-counts", instead("entry-needs-mark", "if open.Parts > 0 { f.last, f.fromBase = open, false; return f.sink.Confirm(committed) }"), state},
	{"uncommitted-entry-kept", skip("discard-entry"), state},
	{"aborted-entries-unread", after("read-aborted-entries", "open = r.Cluster.Scan"), state},
	{"gap-ignored", instead("chain-has-no-gap", "f.last = wanted; return nil"), scenario("TestAHoleThatOneMachineFindsIsMendedByAnother")},
	{"stale-epoch-believed", never("ignore-stale-epoch"), whichEntriesCount},
	{"epoch-stays", skip("new-epoch"), scenario("TestAFormerOwnersLateEntryIsPassedOver")},
	{"twin-believed", never("own-entries-only"), state},
	{"lost-end-unnoticed", never("entries-only-follow"), scenario("TestLaterEntriesDoNotHideALostEnd")},
	{"hanging-entries-left", never("abort-hanging-entries"), state},
	{"state-in-old-format", never("state-version"), test(mark, "TestAMarkWithAStateTopicHasALaterFormat")},
	{"large-mark-not-packed", never("pack-large-mark"), test(mark, "TestAFullMarkWithAStateTopicFitsInACommit")},
	{"no-seal-when-idle", never("seal-when-idle"), state},
	{"no-seal-at-start", never("seal-at-start"), scenario("TestANewOwnerSealsBeforeItReads")},
	{"no-seal-after-repeats", skip("seal-after-repeats"), state},
}

var stateRecovery = []mutant{
	{"entries-not-loaded", skip("load-entries"), state},
	{"copies-not-loaded", instead("load-copies", "l.skips = kind == statelog.Copy"), state},
	{"any-store-catches-up", always("store-in-chain"), state},
	{"other-branch-believed", instead("other-branch", "if errors.Is(err, statelog.ErrOtherBranch) { return nil }"), scenario("TestAStoreOnAnAbandonedBranchIsReplaced")},
	{"partial-store-unmarked", skip("mark-partial"), scenario("TestAHalfLoadedStoreDoesNotOutliveItsTopic")},
	{"half-loaded-store-used", never("partial-store"), scenario("TestAHalfLoadedStoreDoesNotOutliveItsTopic")},
	{"state-assumed-there", always("state-still-there"), state},
	{"base-assumed-there", skip("base-still-there"), state},
	{"rewrite-assumed-there", never("rewrite-still-there"), test(decide, "TestARewriteBeginsAgainIfItsFirstPiecesAreGone")},
	{"damage-not-noted", skip("note-damage"), scenario("TestAHoleThatOneMachineFindsIsMendedByAnother")},
	{"no-mark-from-state", after("mark-from-state", "answer.Mark = nil"), state},
	{"no-repair-from-state", after("repair-from-state", "last = committed.Mark()"), state},
	{"later-entry-ignored", never("later-entry"), whatStateGives},
	{"tail-taken-as-logged", never("fall-behind"), state},
	{"tail-not-logged", skip("log-tail"), state},
	{"store-ahead-of-state", together(never("store-not-ahead-of-state"), before("log-tail", "if r.journal == nil { r.journal = Unlogged }")), scenario("TestARebuildLeavesTheTailToTheTask")},
	{"chain-outlives-rule", skip("new-rule-drops-chain"), resolvedChain},
	{"chain-outlives-truncation", skip("truncation-drops-chain"), resolvedChain},
}

var lossyOutput = []mutant{
	{"output-not-announced", always("announce"), state},
	{"announced-late", instead("announce-first", "return a.producer.Send(ctx, a.mark.State.Topic, records)"), state},
	{"shared-announced-late", never("shared-announce-first"), test("internal/kafka/shared", "TestNoOutputIsWrittenIfTheFirstRecordsAreRefused")},
	{"guard-not-committed", skip("commit-guard"), scenario("TestAGuardHoldsFromItsFirstBatch")},
	{"no-guard-against-retention", never("guard-against-retention"), scenario("TestAGuardHoldsFromItsFirstBatch")},
	{"silence-believed-unguarded", instead("announcement-needs-guard", "if known == nil { return false, nil }"), state},
	{"announcements-not-read", instead("read-announcements", "return false, err"), state},
	{"announcements-not-believed", instead("read-announcements", "return err == nil, err"), state},
	{"guard-forgets-compaction", never("guard-notes-compaction"), scenario("TestCompactionThatHasEndedKeepsTheStateTopicOn")},
	{"tail-assumed-uncompacted", never("tail-may-be-compacted"), state},
	{"compacted-tail-believed", always("compacted-tail-stops"), state},
	{"tombstones-never-expire", always("tombstones-expire"), tailsThatLose},
	{"broken-tail-indexed", instead("unbroken-tail-only", "_ = begins"), state},
	{"cleaner-never-overtakes", together(never("still-unbroken"), never("unbroken-to-its-end")), scenario("TestTheCleanerOvertakesARecovery")},
}

var keepingSmall = []mutant{
	{"base-passes-live-ids", always("base-follows-clock"), state},
	{"base-never-moves", never("base-follows-clock"), scenario("TestTheTopicIsTrimmedAsIDsExpire")},
	{"step-ignores-edits", skip("step-covers-edits"), state},
	{"base-before-last-piece", never("base-after-last-piece"), state},
	{"trim-before-base", skip("base-before-trim"), state},
	{"trim-before-save", never("save-before-trim"), scenario("TestTheTopicIsTrimmedAsIDsExpire")},
	{"never-trimmed", skip("trim-state"), state},
	{"never-rewritten", never("rewrite-when-large"), scenario("TestATopicOfIDsThatNeverExpireIsRewritten")},
	{"dead-ids-rewritten", always("walk-live-only"), test(store, "TestAWalkAndTheChangesMeanwhileGiveEveryLiveID")},
	{"never-mended", before("mend-state", "return nil"), scenario("TestAnIdleTaskMendsADeletedStateTopic")},
}

var onAndOff = []mutant{
	{"compacted-without-state", never("compaction-needs-state"), state},
	{"foreign-topic-used", never("foreign-state-stops"), scenario("TestATopicWithAnothersRecordsIsNotUsed")},
	{"chain-start-not-saved", instead("save-at-chain-start", "return nil"), scenario("TestACrashWhileTheTopicIsBeingFilled")},
	{"off-at-once", never("off-only-if-output-serves"), state},
	{"unused-topic-kept", skip("empty-unused-state"), scenario("TestATopicThatIsTurnedOffIsEmptied")},
}

var edits = []mutant{
	{"forgotten-still-found", never("forgotten-not-found"), state},
	{"shadow-dropped", never("keep-shadow"), scenario("TestAForgottenIDStaysHiddenAfterItHasPassedAndExpired")},
	{"lower-clock-unshadowed", never("lower-clock-casts-shadow"), test(store, "TestRevise")},
	{"edit-not-noted", skip("note-edit"), state},
	{"edit-not-sealed", instead("seal-edit", "return a.commit(ctx)"), state},
	{"edit-in-partial-chain", skip("edit-needs-whole-chain"), state},
	{"edit-takes-ownership", instead("edit-keeps-owner", "plan.Resume.Owner = a.task.owner.claim(plan.Facts.Committed)"), scenario("TestAPinnedOwnerWaitsForAnEditAndGoesOn")},
	{"edit-not-awaited", skip("wait-for-edit"), scenario("TestAPinnedOwnerWaitsForAnEditAndGoesOn")},
	{"edit-chooses-origin", never("first-run-chooses-origin"), state},
	{"edit-misses-unread-records", never("edit-needs-no-records"), test(decide, "TestAnEditBeforeTheFirstRunNeedsNoRecord")},
	{"preloading-hides-a-run", never("output-voids-unstarted"), test(decide, "TestPreloadedIDsHideNoRun")},
	{"preloading-hides-a-store", never("store-voids-unstarted"), test(decide, "TestPreloadedIDsHideNoStore")},
	{"preloaded-ids-dropped", skip("keep-preloaded"), state},
	{"preloaded-ids-await-first-clock", never("edits-expire-by-own-clock"), test("streamtest", "TestPreloadedIDsExpireBeforeAnyRecordHasPassed")},
	{"preloaded-ids-revived", never("floor-covers-edits"), test("streamtest", "TestALongerWindowRevivesNoPreloadedID")},
	{"piece-forgotten-twice", never("piece-only-once"), test(task, "TestAForgetThatTheOwnerInterrupts")},
	{"lost-edits-ignored", never("lost-edits-stop"), state},
	{"input-replayed-over-edits", never("no-replay-over-edits"), whatStateGives},
}
