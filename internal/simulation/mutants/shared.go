package main

import "slices"

// sharedTransactions follows the numbered rules of the design, and then what keeps
// partitions from disturbing each other.
var sharedTransactions = slices.Concat(sharedIDs, sharedTakeover, sharedHandOver, lostMarks, sharedRounds, neighbours)

const shared = "internal/kafka/shared"

var (
	anyTakeover   = scenario("TestATakeoverFencesAProcessAtAnyCall")
	eachTakeover  = scenario("TestEachTakeoverFencesAnew")
	unnamed       = scenario("TestAProducerThatNoMarkNamesCommitsNothing")
	orphansCopy   = scenario("TestAnOrphansCopyOfTheOwnersRecordIsNotWrittenAgain")
	offsetTimes   = scenario("TestWhenSharedOffsetsAreCommitted")
	earlyRecreate = scenario("TestNothingOfARecreatedInputIsCommittedEarly")
	doubtful      = scenario("TestADoubtfulRecordDisturbsNoNeighbour")
)

// Rules 1 and 4.
var sharedIDs = []mutant{
	{"shared-id-used-again", instead("fresh-shared-id", `s.name = fmt.Sprintf("%p", p)`), eachTakeover},
	{"initialised-after-naming", together(
		declare("initialise-before-naming", "var uninitialised sync.Map"),
		after("initialise-before-naming", "uninitialised.Store(s, true)"),
		before("take-round", `
			if _, first := uninitialised.LoadAndDelete(p); first {
				inner, err := p.options.Cluster.FenceShared(ctx, p.name)
				if err != nil { return err }
				p.inner = inner
			}`),
	), anyTakeover},
	{"new-producer-carries-on", together(
		declare("error-ends-shared", "var lastRound, failedRound sync.Map"),
		instead("error-ends-shared", `
			p.inner.Close()
			p.name = p.options.NewName()
			if inner, err := p.options.Cluster.FenceShared(p.live, p.name); err != nil {
				p.end(err)
			} else if last, ok := lastRound.Load(p); ok {
				p.inner = inner
				failedRound.Store(p, last)
				p.mutex.Lock()
				p.schedule.want(time.Now())
				p.mutex.Unlock()
			}`),
		after("take-round", `
			if failed, ok := failedRound.LoadAndDelete(p); ok {
				f := failed.(round)
				r = round{append(f.chunks, r.chunks...), append(f.committing, r.committing...), append(f.writing, r.writing...)}
			}
			lastRound.Store(p, r)`),
	), eachTakeover},
}

// Rules 2 and 3.
var sharedTakeover = []mutant{
	{"named-producer-not-fenced", skip("fence-named-producer"), anyTakeover},
	// Either of these two covers for the other, unless the coordinator's answer is stale.
	{"mark-read-before-own-fence", together(
		before("own-id-first", `early, _ := p.Cluster.LastCommit(ctx, p.Number); ctx = context.WithValue(ctx, "name", early.Metadata)`),
		after("read-named-producer", `last.Metadata = ctx.Value("name").(string)`),
		never("same-named-producer"),
	), scenario("TestAProducerThatIsNamedJustBeforeTheFenceIsFenced")},
	{"stale-mark-believed", never("same-named-producer"), scenario("TestAStaleMarkHidesNoProducer")},
	{"shared-fence-not-confirmed", skip("confirm-before-shared-fence"), dedup},
	{"claim-through-shared", instead("claim-through-own-id", "a.moveTo(ctx, seat); return a.claim(ctx, plan, seat.Name())"), anyTakeover},
	{"producer-not-named", after("name-shared-producer", "commit = a.mark.Commit()"), dedup},
	{"only-own-id-aborts", always("abort-through-shared"), dedup},
	{"former-owner-aborts", together(
		before("abort-through-shared", "if err := addOwn(); err != nil { return err }"),
		skip("own-abort-between"),
	), scenario("TestAFormerOwnersRepairLeavesNothingHanging")},
	{"hanging-routes-left", never("abort-hanging-routes"), scenario("TestFleetHistories/repartitioned")},
}

// Rule 5.
var sharedHandOver = []mutant{
	{"no-hand-over", always("hand-over"), scenario("TestARevocationDisturbsNoNeighbour")},
	{"writing-after-hand-over", after("name-shared-producer", "if a.batch.isOpen() { commit = a.mark.Commit() }"), dedup},
	{"records-in-hand-over", skip("nothing-after-leaving"), test(shared, "TestAHandOverCarriesNoRecord")},
	{"left-undecided", skip("decided-before-leaving"), dedup},
	{"lost-partition-handed-over", never("loss-ends-shared"), dedup},
}

// Rule 6, and the records of a producer that it has stopped.
var lostMarks = []mutant{
	{"no-member-check", together(skip("member-before-records"), skip("member-after-records"), skip("member-after-offsets")), dedup},
	{"member-checked-only-before", together(skip("member-after-records"), skip("member-after-offsets")), unnamed},
	{"early-commit-unchecked", skip("member-after-records"), unnamed},
	{"offsets-unchecked", skip("member-after-offsets"), scenario("TestAProducerThatNoMarkNamesCommitsNoOffset")},
	{"evicted-member-writes", skip("member-before-records"), scenario("TestAnEvictedProcessBeginsNoRound")},
	{"any-last-record-own", never("own-last-record"), orphansCopy},
	{"own-sought-in-range-only", never("own-from"), orphansCopy},
	{"held-sources-taken-in-order", always("held-sources-fall"), scenario("TestAllAbortedDeadLettersOfHeldRecordsAreWrittenAgain")},
	{"any-source-own", always("own-sources"), scenario("TestAnOrphansRecordAtTheEndOfABatchIsNotWrittenAgain")},
	{"settled-sides-resent", always("settled-not-torn"), scenario("TestAnOrphansSideRecordIsNotWrittenAgain")},
}

var sharedRounds = []mutant{
	{"shared-sides-not-awaited", after("shared-sides-first", "last = i+1 == len(chunks)"), dedup},
	{"shared-offsets-not-awaited", instead("await-shared-offsets", "return nil"), dedup},
	{"sides-committed-early", always("sides-with-offset"), test(shared, "TestOnlyOutputIsCommittedAheadOfItsOffset")},
	{"held-records-committed", never("held-records-abort"), test(shared, "TestABatchThatIsGivenUpAbortsTheRoundOnlyIfItWasHeld")},
	{"shared-topics-not-checked", skip("shared-topics-before-commit"), earlyRecreate},
	{"early-commit-without-ids", never("hold-without-ids"), earlyRecreate},
	{"offsets-wait-after-silence", never("offsets-after-silence"), offsetTimes},
	{"offsets-wait-when-quiet", instead("offsets-when-quiet", "return s.offsetsAt"), offsetTimes},
}

var unwritable = scenario("TestAnUnwritablePartitionAbortsTheNeighboursOnce")

var neighbours = []mutant{
	{"doubts-shared", together(
		before("doubts-apart", "pool := a.task.options.Shared; a.task.options.Shared = nil; ctx = context.WithValue(ctx, \"pool\", func() { a.task.options.Shared = pool })"),
		after("doubts-apart", `ctx.Value("pool").(func())()`),
	), doubtful},
	{"writers-not-suspected", never("suspect-writers"), unwritable},
	{"suspect-rejoins-untried", skip("prove-alone"), unwritable},
	{"never-apart", before("keep-apart", "t.apart = apart{}"), doubtful},
}
