package main

import "slices"

// estates are the rules of a pipeline that has many inputs, and of standbys.
var estates = slices.Concat(ownIDs, standbys, manyInputs)

const pipeline = "internal/pipeline"

var naming, standby = histories("naming"), histories("standby").among(500)

var ownIDs = []mutant{
	{"inputs-share-an-id", never("own-id-by-topic"), scenario("TestTheSamePartitionOfAnotherInputIsNotFenced")},
	{"other-id-not-fenced", never("fence-other-id"), naming},
	// This costs only another attempt, since the check of the producer's name covers for it.
	{"mark-read-before-other-fence", skip("read-after-other-id"), scenario("TestAProducerThatIsNamedJustBeforeTheOtherFenceIsFenced")},
	{"stale-id-believed", never("same-own-id"), scenario("TestAStaleAnswerLeavesNoOwnerOfTheOtherNaming")},
	{"other-id-kept", always("move-through-other-id"), naming},
}

var standbys = []mutant{
	{"standby-chooses-start", instead("standby-awaits-start", "if err == nil { _, err = p.Replay(ctx, plan, nil) }"),
		scenario("TestAStandbyLeavesTheStartToTheFirstTask")},
	{"standby-hides-edits", never("edits-are-no-run"), scenario("TestAStandbyHidesNoIDsThatWerePreloaded")},
	{"standby-passes-aborted", never("not-past-aborted"), scenario("TestAStandbyDoesNotPassRecordsThatAnAbortHasTaken")},
	{"standby-mixes-owners", never("tail-of-same-owner"), scenario("TestAStandbyDoesNotTakeALaterOwnersRecordsUnderAnEarlierWindow")},
	{"standby-keeps-half-a-pass", instead("standby-rolls-back", "return plan, err"), scenario("TestAPassThatIsCutShortLeavesNoIDsInTheOpenStore")},
	{"standby-fences", before("standby-awaits-start", "if own, err := p.Cluster.Fence(ctx, p.Number); err == nil { own.Close() }"), standby},
}

var manyInputs = []mutant{
	{"changed-topic-written", never("changed-topic-aborts"), test(shared, "TestNoRecordOfAChangedTopicIsCommitted")},
	{"changed-topic-keeps-offset", always("dismiss-changed"), test(shared, "TestAnOffsetOfAChangedTopicIsLeftOutOfTheRound")},
	{"dismissed-seat-returns", never("dismissed-for-good"), test(shared, "TestNothingMoreIsTakenFromADismissedSeat")},
	{"old-settings-on-waking", never("settings-on-waking"), test(task, "TestATaskThatWakesKnowsTheSettingsBeforeItPassesARecord")},
	{"own-topic-read", never("never-read-own"), test(pipeline, "TestAnOutputIsNotReadAfterItsInputIsDeleted")},
	{"unsubscribed-first", instead("revoke-before-unsubscribing", "defer f.revoke(slices.Collect(maps.Keys(f.membersNow())), false)"),
		test(pipeline, "TestAnInputsTasksEndBeforeTheGroupLetsGoOfIt")},
}
