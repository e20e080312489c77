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
	lostWithoutID      = newCause(Lost, "it has no id, and is neither in the output nor a dead letter")
	lostAsDuplicate    = newCause(Lost, "it is marked as a duplicate, but is not one")
	lostAsBad          = newCause(Lost, "it is a dead letter, but has a usable id and was not refused")
	lostMaybeNew       = newCause(Lost, "it was dropped as a repeat, but may be a new change that equals an earlier one")
	lostHalfReplay     = newCause(Lost, "its replay was dropped only in part, so a sink on the output may be left at an older change of its key")
	lostAfterTruncate  = newCause(Lost, "it was dropped as a repeat, but a truncate or a record in doubt may have undone it since it passed")
	lostTombstone      = newCause(Lost, "it is a tombstone that was dropped, and no replay of its delete shows it to be a repeat")
	passedWithoutCause = newCause(Repeated, "it belongs to an ordinary replay, and nothing had put it in doubt")
	copiedTwice        = newCause(Repeated, "the same input record was written before")
	passedTwice        = newCause(Repeated, "its id had passed within the window")
	passedElsewhere    = newCause(Repeated, "its id had passed on another partition within the window; an input that is not partitioned by the id needs repartitioning")
	changedElsewhere   = newCause(Repeated, "it had passed on another partition within the window; a changelog must keep each key on one partition")
	passedAfterGrowth  = newCause(Repeated, "its id had passed on another partition within the window; its key may have moved when the input gained partitions")
	passedInTwin       = newCause(Repeated, "its id passed within the window under two names, with the same input and id rule")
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
	whyNotStarted     = "the pipeline has not started on this partition"
	whyNoRouter       = "the first stage has no offset here: it has not started, or its group's offsets are lost"
	whyDeleted        = "retention has deleted it, so a repeat of its ids goes unseen"
	whyAhead          = "the pipeline has not committed this far"
	whyNoMarkAhead    = "the group has no offset, so nothing shows whether the pipeline got this far"
	whyNoMark         = "the group's offset was lost, with any earlier window or skipped range; a finding here may be due to those"
	whyTakenOver      = "another pipeline was taken over, whose earlier windows and skipped ranges are not known; a finding here may be due to those"
	whyBeforeOrigin   = "the pipeline began after this"
	whyOriginUnknown  = "the group's offset was lost, and with it where the pipeline began"
	whyEarlierLife    = "it was written before the pipeline began, or before its last `dedup reset`; only what a pipeline wrote there was judged, and only for repeats"
	whyEarlierRule    = "it was handled under an earlier id rule or input"
	whyInputDeleted   = "retention has deleted the input, so only repeats and order were judged"
	whyCompacted      = "the input is compacted, so a record that it no longer holds was judged only for repeats and order"
	whyOutputDeleted  = "retention has deleted its output; a later repeat of these ids may go unseen too"
	whyForgiven       = "dedup resolve gave up these deleted ids, so each may have passed once more"
	whySkipped        = "dedup resolve skipped it"
	whyMaybeSkipped   = "missing, but dedup resolve may have skipped them: only its latest decisions are kept"
	whySideDeleted    = "missing, but the dead letters of that time are deleted or cannot be read yet"
	whyWinnerGone     = "missing, but the record that passed in their place may be deleted"
	whyWindowEdge     = "dropped as duplicates, rightly or not by a clock or a window that is not recorded"
	whyWindowUnknown  = "the window of that time is no longer recorded, so expiry was not judged"
	whyAppendTime     = "the topic has LogAppendTime, so timestamps were not compared"
	whyForeign        = "other producers wrote them; they were judged only for repeating the ids of this partition"
	whyNamedPipeline  = "pipeline %.100q wrote them; they were judged only for repeating this pipeline"
	whyOtherPipelines = "more pipelines wrote them; they were judged only for repeating this one"
	whySharedID       = "another pipeline wrote them with ids that this one passed too; that is no fault if its input or id rule is another"
	whyWasCompacted   = "the topic was compacted for a while, so records may be gone, and a repeat of their ids goes unseen"
	whyMaybeCompacted = "missing, but compaction may have removed them from the output"
	whyUnreadable     = "committed, but Kafka shows them to no reader; the pipeline's next start writes them again"
	whyByIDAlone      = "it may have passed or been dropped without the changelog rules, so it was judged by ids alone, and sinks were not compared"
	whyEitherRules    = "tombstones that were dropped where the changelog rules began or ended"
	whyDeleteGone     = "tombstones that were dropped, and whose deletes the input may no longer have"
	whyReplaying      = "each is the last record of its key, and repeats an earlier change than the output's last; a replay has not run to its end"
	whyMaybeUnknown   = "dead letters that have an id now; their header does not say whether the registry knew their schema then"
	whyOverruled      = "reported as duplicates, then judged again and sent elsewhere, as can happen when a commit is lost"
	whyHeldBack       = "an open transaction holds it back"
	whyOutputNew      = "the topic was recreated after the last commit; it was judged as it is now"
)
