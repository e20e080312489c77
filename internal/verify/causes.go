package verify

import "cmp"

// cause is what exactly is wrong with a record. It indexes causes, since a sorted
// item cannot hold strings.
type cause uint8

var causes []Finding

func newCause(kind Kind, detail string) cause {
	causes = append(causes, Finding{Kind: kind, Detail: detail})
	return cause(len(causes) - 1)
}

// The findings of one record are reported in this order.
var (
	lostWithID         = newCause(Lost, "it is missing, and no record with its id passed in its place")
	lostAfterWindow    = newCause(Lost, "it is missing, though its id had left the window")
	lostAfterForget    = newCause(Lost, "it is missing, though its id had been forgotten")
	lostAfterPassing   = newCause(Lost, "it is missing, though the state topic says that it passed, and no later record with its key can have removed it")
	lostWithoutID      = newCause(Lost, "it has no id or lacks a field to judge it by, and is neither in the output nor a dead letter")
	lostAsDuplicate    = newCause(Lost, "it is marked as a duplicate, but is not one")
	lostAsBad          = newCause(Lost, "it is a dead letter, but has a usable id and was not refused")
	lostChange         = newCause(Lost, "it is missing, though it is a change from the last record of its id that passed")
	lostVersion        = newCause(Lost, "it is missing, though its version is above that of the last record of its id that passed")
	lostOwnTime        = newCause(Lost, "it is missing, though its own time is a window or more from the times that were remembered for its id")
	lostAsLate         = newCause(Lost, "it is marked as late, but is not")
	lostMaybeNew       = newCause(Lost, "it was dropped as a repeat, but may be a new change that equals an earlier one")
	lostHalfReplay     = newCause(Lost, "its replay was dropped only in part, so a sink that reads the output may keep an older value for its key")
	lostAfterTruncate  = newCause(Lost, "it was dropped as a repeat, but a truncate or a record that passed in doubt may have undone its first copy")
	lostTombstone      = newCause(Lost, "it is a tombstone that was dropped, but it follows no replayed delete and so may be new")
	passedWithoutCause = newCause(Repeated, "it belongs to an ordinary replay, so there was no reason to pass it")
	copiedTwice        = newCause(Repeated, "the same input record was written before")
	passedTwice        = newCause(Repeated, "its id had passed within the window")
	passedUnchanged    = newCause(Repeated, "its id had passed within the window, and the compared fields have not changed")
	passedStale        = newCause(Repeated, "its id had passed within the window, with this version or a higher one")
	passedRenewed      = newCause(Repeated, "its id had passed, and repeats had renewed its window")
	passedThoughAdded  = newCause(Repeated, "its id had been preloaded or taken in within the window")
	passedElsewhere    = newCause(Repeated, "its id had passed on another partition within the window; an input that is not partitioned by the id needs repartitioning")
	changedElsewhere   = newCause(Repeated, "it had passed on another partition within the window; a changelog must keep each key on one partition")
	passedAfterGrowth  = newCause(Repeated, "its id had passed on another partition within the window; its key may have moved when the input gained partitions")
	passedInSameJob    = newCause(Repeated, "its id passed within the window under two names, with the same input and id rule")
	copiedByOther      = newCause(Repeated, "the same input record was written before, under another pipeline name")
	foreignRepeat      = newCause(Repeated, "another producer wrote it, and its id had passed within the window")
	alteredKey         = newCause(Altered, "its key differs")
	alteredValue       = newCause(Altered, "its value differs")
	alteredHeaders     = newCause(Altered, "its headers differ")
	alteredTimestamp   = newCause(Altered, "its timestamp differs")
	alteredClock       = newCause(Altered, "the clock in its dedup header is ahead of the input's timestamps")
	alteredProvenance  = newCause(Altered, "its dedup headers cannot be read")
	overtaken          = newCause(Reordered, "it follows a record that it precedes in the input")
	noSource           = newCause(Invented, "the input has no record for it")
)

// fault is a Finding as it is sorted.
type fault struct {
	source, at, other place
	cause             cause
}

func faultLess(a, b *fault) bool {
	return cmp.Or(a.source.compare(b.source), a.at.compare(b.at), cmp.Compare(a.cause, b.cause)) < 0
}

// The reasons for a gap.
const (
	whyNotStarted         = "the pipeline has not started on this partition"
	whyNoRouter           = "the repartitioning stage has no offset here: it has not started, or its group's offsets are lost"
	whyDeleted            = "retention has deleted it, so a repeat of its ids cannot be detected"
	whyAhead              = "the pipeline has not committed this far"
	whyNoMarkAhead        = "the group has no offset, so nothing shows whether the pipeline got this far"
	whyNoMark             = "the group's offset was lost, so earlier windows and skipped ranges are not known; they may explain a finding here"
	whyTakenOver          = "another pipeline was taken over, and its earlier windows and skipped ranges are not known; they may explain a finding here"
	whyBeforeOrigin       = "the pipeline began after this"
	whyOriginUnknown      = "the group's offset was lost, so it is not known where the pipeline began"
	whyEarlierGeneration  = "it was written before the pipeline began, or before its last `dedup reset`; only records with a dedup header were judged, and only for repeats"
	whyEarlierRule        = "it was handled under an earlier id rule or input"
	whyOtherInput         = "they are not known to be from any of the inputs that were compared; they were checked only for ids that passed again later"
	whyBeforeMerge        = "it may have been copied before the inputs merged, and without topic ids such copies do not show their input"
	whyInputDeleted       = "retention has deleted the input, so only repeats and order were judged"
	whyCompacted          = "the input is compacted, so a record that it no longer holds was judged only for repeats and order"
	whyOutputDeleted      = "retention has deleted its output; a later repeat of these ids may not be detected either"
	whyIDsForgotten       = "this output is deleted and dedup resolve forgot its ids, so each may have passed once more"
	whySkipped            = "dedup resolve skipped it"
	whyMaybeSkipped       = "missing, but dedup resolve may have skipped them: only its latest decisions are kept"
	whySideDeleted        = "missing, but the dead letters of that time are deleted or cannot be read yet"
	whyWinnerGone         = "missing, but the record that passed in their place may be deleted"
	whyWindowEdge         = "dropped as duplicates; whether that was right depends on a clock or a window that is not recorded"
	whyWindowUnknown      = "the window of that time is no longer recorded, so expiry was not judged"
	whyAppendTime         = "the topic has LogAppendTime, so timestamps were not compared"
	whyForeign            = "other producers wrote them; they were checked only for ids that had already passed on this partition"
	whyOtherPipeline      = "pipeline %.100q wrote them; they were checked only for repeats of this pipeline's records"
	whyMorePipelines      = "further pipelines wrote them; they were checked only for repeats of this pipeline's records"
	whySharedID           = "another pipeline wrote them with ids that this one passed too; that is no fault if it has a different input or id rule"
	whyWasCompacted       = "the topic was compacted for a while, so records may be gone, and a repeat of their ids cannot be detected"
	whyIsCompacted        = "the topic is compacted, so records may be gone; those were not compared, and only the state topic can show a repeat among them"
	whyEditsGone          = "the state topic no longer has the ids of some edits, so these records were not checked against those edits"
	whyMaybeForgotten     = "each repeats an id within the window, but an edit whose ids are gone may have forgotten it"
	whyForgottenElsewhere = "each id also passed on another partition, and was forgotten on only one of the two; nothing shows whether that came in between"
	whyMaybeAdded         = "missing, but an edit whose ids are gone may have preloaded theirs or taken them in"
	whyMaybeCompacted     = "missing, but compaction may have removed them from the output"
	whyUnreadable         = "committed, but Kafka shows them to no reader; the pipeline's next start writes them again"
	whyByIDAlone          = "it may have passed or been dropped without the changelog rules, so it was judged by ids alone, and sinks were not compared"
	whyEitherRules        = "tombstones that were dropped where the changelog rules began or ended"
	whyDeleteGone         = "tombstones that were dropped, and whose deletes the input may no longer have"
	whyReplaying          = "a replay has not run to its end: each is the last input record of its key, and the output already has a later change"
	whyMaybeUnknown       = "dead letters that have an id now; their header does not say whether the registry knew their schema then"
	whyOverruled          = "reported as duplicates, then judged again and sent elsewhere, as can happen when a commit is lost"
	whyHeldBack           = "an open transaction holds it back"
	whyLateMissing        = "late and missing; that is right only if late records were dropped at the time"
	whyLatePassed         = "late, and passed; that is right only if late records passed at the time"
	whyMaybeLate          = "missing, and no duplicates; whether they were late depends on a clock or a window that is not recorded"
	whyMaybeRepeat        = "each passed soon after another record of its id; whether it repeats that depends on a clock, a renewal or a record that no topic shows"
	whyMaybeAlike         = "dropped as duplicates; whether that was right depends on a record or an order that no topic shows"
	whyOrderUnknown       = "dropped as duplicates; whether that was right depends on the order in which the records of their ids were routed"
	whyOnTwoPartitions    = "each id also passed on another partition or under another name, where neither was compared with the other; an input that is not partitioned by the id needs repartitioning"
	whyOutputNew          = "the topic was recreated after the last commit; it was judged as it is now"
)
