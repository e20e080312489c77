package main

const repartition = "internal/stage/repartition"

var (
	mergedInputs = test(repartition, "TestMergedInputsUnderFaults")
	entryFollows = test(repartition, "TestAnEntryFollowsItsEpochBetweenTheForms")
	roomIsMade   = test(repartition, "TestInputsThatAreGoneMakeRoom")
	newInputs    = test(repartition, "TestAnInputIsNewOnlyIfEveryReceiverShowsIt")
)

var merging = []mutant{
	{"stamp-without-input", skip("stamp-names-input"), mergedInputs},
	{"output-without-input", never("output-names-input"), mergedInputs},
	{"inputs-share-entries", after("seen-by-input", "key = unnamed"), mergedInputs},
	{"unnamed-entry-dropped", instead("take-unnamed-entry", "_ = taken"), mergedInputs},
	{"named-entry-ignored", skip("keep-named-entry"), mergedInputs},
	{"entry-of-any-epoch-taken", instead("take-over-by-epoch", "return known.next > 0"), entryFollows},
	{"generations-share-an-epoch", never("epoch-has-generation"), test(repartition, "TestWithoutTopicIDsARecreatedInputIsNotTakenForRepeats")},
	{"inputs-share-an-epoch", never("epoch-has-input"), test(repartition, "TestWithoutTopicIDsNoInputIsTakenForAnother")},
	{"former-id-left-hanging", never("abort-routes-of-other-id"), test(repartition, "TestWhatHangsUnderARoutersFormerIDIsEnded")},
	{"routers-look-alike", instead("writer-has-input", "return true"), test("internal/kafka", "TestTheRoutersOfTwoInputsAreToldApart")},
	{"seen-grows-for-ever", instead("seen-is-bounded", "return false"), roomIsMade},
	{"quiet-input-forgotten", instead("keep-inputs-in-use", "_ = input"), roomIsMade},
	{"received-input-looks-new", never("received-input-is-not-new"), newInputs},
	{"former-only-input-looks-new", never("unnamed-may-be-own"), newInputs},
	{"side-names-first-input", always("find-unnamed-input"), test(repartition, "TestASideRecordNamesItsRealInput")},
	{"merge-renamed", never("no-renamed-merge"), test(repartition, "TestAMergeCannotBeRenamed")},
}
