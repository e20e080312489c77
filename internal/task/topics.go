package task

import (
	"cmp"
	"context"
	"time"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/stage"
)

// settingsEvery is how often a running task reads the topics' settings.
const settingsEvery = 5 * time.Second

// topics is what an attempt last found out about its topics.
type topics struct {
	idsChecked, settingsRead, readableChecked, retentionChecked time.Time
	inputCompacted                                              bool
	// noInputID says that the brokers give the input no id.
	noInputID bool
}

// checkTopics stops the partition if a topic was recreated or has grown:
// librdkafka would go on with no error.
func (a *attempt) checkTopics(ctx context.Context) error {
	identity, err := a.state.Identity(ctx)
	if err != nil {
		return err
	}
	a.topics.idsChecked, a.topics.noInputID = time.Now(), mark.NoTopicID(identity.InputID)
	if err := a.mark.Check(identity); err != nil { //rule:check-topics
		return err
	}
	a.mark.NoteIDs(identity)
	return nil
}

// checkTopicsBeforeCommit is checkTopics for a batch.
func (a *attempt) checkTopicsBeforeCommit(ctx context.Context) error {
	if a.batch.isOpen() {
		if err := a.checkTopics(ctx); err != nil {
			return err
		}
	}
	return a.checkLastCommit(ctx)
}

// checkLastCommit looks at the last commit if the input has no id. Deleting a topic
// deletes that commit, and recovery then compares the records.
func (a *attempt) checkLastCommit(ctx context.Context) error {
	if !a.topics.noInputID { //rule:commit-still-there
		return nil
	}
	return a.state.AwaitCommit(ctx, a.last.Commit)
}

// sampleInput keeps a sample of an input that has no id.
func (a *attempt) sampleInput() {
	waiting := a.input.waiting
	if last := len(waiting) - 1; a.topics.noInputID && last >= 0 && waiting[last].Offset < a.mark.Input {
		a.mark.LastRead = mark.SampleOf(&waiting[last], waiting[last].Offset)
	}
}

// checkSettings stops the partition if a topic's settings break the guarantee,
// and reads what the destinations will take. No batch may be open.
func (a *attempt) checkSettings(ctx context.Context) error {
	a.topics.settingsRead = time.Now()
	if err := a.checkTopics(ctx); err != nil {
		return err
	}
	cleanup, err := a.state.CheckCompaction(ctx)
	if err != nil {
		return cmp.Or(a.noteCompaction(ctx, err), err)
	}
	a.topics.inputCompacted = cleanup.InputCompacted
	if err := a.chooseStateTopic(ctx, cleanup.Output); err != nil {
		return err
	}
	for destination := range stage.Destinations {
		if topic := a.state.Spec.Topic(destination); topic != "" {
			config, err := a.state.Cluster.Config(ctx, topic)
			if err != nil {
				return err
			}
			a.task.refusals.limits[destination].set(topic, config)
		}
	}
	if a.noteInputCompaction() { //rule:commit-input-compaction
		// The policy may be set back before the next batch comes.
		return a.commit(ctx)
	}
	return nil
}

// noteInputCompaction puts in the mark that the input read so far may get holes,
// and reports whether that is news.
func (a *attempt) noteInputCompaction() bool {
	news := a.topics.inputCompacted && a.mark.Input > a.mark.Origin.Input && a.mark.InputCompacted != a.mark.Input
	if news {
		a.mark.InputCompacted = a.mark.Input
	}
	return news
}

// noteCompaction commits that a topic is compacted, if that is what cause says.
func (a *attempt) noteCompaction(ctx context.Context, cause error) error {
	noted, err := a.state.CompactionNote(ctx, cause)
	if err != nil || noted == nil {
		return err
	}
	a.last.Commit = noted.CommitNaming(a.transactions.sharedName())
	return a.state.Commit(ctx, a.producer, a.last.Commit)
}
