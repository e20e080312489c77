package main

var (
	judging       = histories("judging")
	renewals      = histories("judging-state")
	judgingRouted = test("internal/stage/repartition", "TestOtherWaysToJudgeUnderFaults").among(1000)
)

// waysToJudge follows docs/duplicates.md.
var waysToJudge = []mutant{
	{"change-dropped", never("change-passes"), judging},
	{"tombstone-is-a-value", never("tombstone-is-change"), judging},
	{"bad-record-no-change", skip("bad-record-is-change"), judging},
	{"break-ignored", always("break-is-change"), judging},
	{"value-not-rebuilt", skip("remember-value"), judging},
	{"bad-change-not-rebuilt", never("remember-bad-change"), judging},
	{"lower-version-passes", instead("only-higher-passes", "return ok && order == 0"), judging},
	{"equal-version-passes", instead("only-higher-passes", "return ok && order < 0"), judging},
	{"own-times-ignored", always("own-times-are-near"), judging},
	{"latest-time-forgotten", never("keep-latest-time"), judging},
	{"late-at-a-window", after("late-by-a-window", "late = t.timeMs >= 0 && now-t.timeMs >= windowMs"), judging},
	{"late-records-replayed", skip("no-replay-of-late"), scenario("TestALateRecordThatWasDroppedIsNotJudgedAgain")},
	{"future-replayed", never("no-replay-of-the-future"), scenario("TestARenewalFromTheFutureIsNotReplayed")},
	{"observed-no-change", after("observed-may-be-change", "void = s.way.Changed != nil && noSchema"), scenario("TestAnObservedDuplicateOfAnEarlierRuleIsAChange")},
	{"last-version-inherited", never("inherit-highest"), scenario("TestANewRuleTakesTheHighestVersion")},
	{"new-input-keeps-clock", never("new-input-moves-clock"), scenario("TestATombstoneIsAChangeAcrossARecreatedInput")},
	{"old-values-kept", never("lost-passes-void-values"), scenario("TestNoOldValueOutlivesTheLossOfALaterOne")},
	{"values-of-other-routes", never("no-values-from-other-routes"), scenario("TestANewIDBehindARouterKeepsNoValues")},
	{"renewals-without-mark", never("renewals-need-a-mark"), scenario("TestRenewalsAreNotReplayedWithoutAMark")},

	{"repeat-renews-nothing", skip("repeat-renews"), renewals},
	{"renewal-leaves-clock", skip("renewal-moves-clock"), renewals},
	{"renewals-from-output", never("renewals-from-input"), renewals},
	{"lost-renewals-ignored", instead("lost-renewals-stop", "return nil"), renewals},
	{"renewals-without-state", never("renewals-need-state"), scenario("TestRenewalsNeedOnlyTheStateTopic")},
	{"renewals-unguarded", never("guard-renewals"), scenario("TestRenewalsNeedOnlyTheStateTopic")},

	{"replay-takes-repeats", skip("replay-skips-repeats"), judgingRouted},
	{"replay-has-later-seen", together(skip("restore-seen-before-replay"), never("replay-has-own-seen")), judgingRouted},
	{"replay-lacks-seen", skip("restore-seen-before-replay"), judgingRouted},

	{"taken-in-keeps-value", never("take-in-voids-value"), test("dedup", "TestValuesOfTwoPartitionsMerge")},
	{"updates-never-merged", never("merge-overwritten"), test(store, "TestDiskFollowsTheIDsAndNotTheirUpdates")},
}
