package task

import (
	"cmp"
	"context"
	"time"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/stage"
)

// settingsEvery is how often a running worker reads the topics' settings.
const settingsEvery = 5 * time.Second

// topics is what an epoch last found out about its topics.
type topics struct {
	// checked is when their ids were compared, and read when their settings were.
	checked, read  time.Time
	inputCompacted bool
	// noInputID says that the brokers give the input none. entry is the last commit's.
	noInputID bool
	entry     mark.Commit
}

// checkTopics stops the partition if a topic was recreated or has grown:
// librdkafka would go on without a word.
func (e *epoch) checkTopics(ctx context.Context) error {
	identity, err := e.state.Identity(ctx)
	if err != nil {
		return err
	}
	e.topics.checked, e.topics.noInputID = time.Now(), mark.NoTopicID(identity.InputID)
	if err := e.mark.Check(identity); err != nil {
		return err
	}
	e.mark.NoteIDs(identity)
	return nil
}

// checkEntry stands in for the input's id, if it has none. Deleting a topic
// deletes the group's entry, and recovery then looks at the records.
func (e *epoch) checkEntry(ctx context.Context) error {
	if !e.topics.noInputID {
		return nil
	}
	return e.state.AwaitCommit(ctx, e.topics.entry)
}

// noteRead keeps a sample of an input that has no id.
func (e *epoch) noteRead() {
	if last := len(e.waiting) - 1; e.topics.noInputID && last >= 0 && e.waiting[last].Offset < e.mark.Input {
		e.mark.LastRead = mark.SampleOf(&e.waiting[last], e.waiting[last].Offset)
	}
}

// checkSettings stops the partition if a topic's settings break the guarantee,
// and reads what the destinations will take. No batch may be open.
func (e *epoch) checkSettings(ctx context.Context) (err error) {
	e.topics.read = time.Now()
	if err := e.checkTopics(ctx); err != nil {
		return err
	}
	if e.topics.inputCompacted, err = e.state.CheckCompaction(ctx); err != nil {
		return cmp.Or(e.noteCompaction(ctx, err), err)
	}
	for destination := range stage.Destinations {
		if topic := e.state.Spec.Topic(destination); topic != "" {
			config, err := e.state.Cluster.Config(ctx, topic)
			if err != nil {
				return err
			}
			e.worker.limits[destination].set(topic, config)
		}
	}
	if e.noteInputCompaction() {
		// The policy may be set back before the next batch comes.
		return e.commit(ctx)
	}
	return nil
}

// noteInputCompaction puts in the mark that the input read so far may get holes,
// and reports whether that is news.
func (e *epoch) noteInputCompaction() bool {
	news := e.topics.inputCompacted && e.mark.Input > e.mark.Origin.Input && e.mark.InputCompacted != e.mark.Input
	if news {
		e.mark.InputCompacted = e.mark.Input
	}
	return news
}

// noteCompaction commits that a topic is compacted, if that is what cause says.
func (e *epoch) noteCompaction(ctx context.Context, cause error) error {
	mark, err := e.state.CompactionNote(ctx, cause)
	if err != nil || mark == nil {
		return err
	}
	return e.state.Commit(ctx, e.sender.producer, mark.Commit())
}
