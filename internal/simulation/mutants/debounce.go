package main

var (
	debounce       = histories("debounce")
	debounceModel  = test("debounce", "TestItAgreesWithAModel")
	debounceRouted = test(repartition, "TestDebounceBehindARouterUnderFaults")
)

var debouncing = []mutant{
	{"quiet-before-the-end", never("quiet-needs-end"), debounce},
	{"due-record-superseded", skip("release-before-next"), test("debounce", "TestWhatIsDueGoesOutWhereTheInputEndedAtItsDeadline")},
	{"refused-beyond-the-commit", after("refused-from-commit", "committed = true"), test("debounce", "TestARefusedRecordWaitsForACommit")},
	{"superseded-twice", after("superseded-once", "sentAlready = false"), debounce},
	{"superseding-record-skipped", after("superseding-record-is-held", "superseded = false"), debounce},
	{"earlier-record-stays-held", instead("release-frees-earlier", "if err != nil || b == nil || b.last.offset != offset { return err }"), debounce},
	{"written-record-not-hidden", skip("hide-written-record"), debounceModel},
	{"replay-restarts-the-wait", skip("replay-keeps-deadline"), debounceModel},
	{"no-longest-wait", never("max-wait"), debounceModel},
	{"each-record-begins-a-burst", before("wait-from-first", "b.first = -1"), debounceModel},
	{"first-of-burst-not-kept", never("rebuild-from-first"), debounceModel},
	{"held-input-not-followed", skip("follow-held-input"), debounceRouted},
	{"seen-passes-held", instead("seen-before-held", "out.Seen = r.now.String()"), debounceRouted},
	{"seen-from-later-output", always("seen-only-trimmed"), test(repartition, "TestALaterRecordInTheOutputDoesNotMakeAHeldOneARepeat")},
	{"seen-not-read-from-output", skip("seen-from-output"), test(repartition, "TestASupersededRecordIsKnownAfterAllOffsetsAndDisksAreLost")},
	{"deleted-seen-is-no-stop", never("seen-may-be-deleted"), test(repartition, "TestAnOutputThatHasLostWhatWasSeenIsAStop")},
	{"new-stage-forgets-seen", instead("new-stage-keeps-seen", "_ = seen"), test(repartition, "TestWhatAnotherStageHasSeenIsStillARepeat")},
	{"clock-set-back-releases", never("clock-set-back"), test(repartition, "TestAClockThatIsSetBackReleasesNothingEarly")},
	{"trimmed-past-last-header", instead("trim-below-held", "r.now.emitted = out.Next"), debounceRouted},
}
