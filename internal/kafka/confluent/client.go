// Package confluent implements kafka.Cluster on confluent-kafka-go.
package confluent

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	ckafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"golang.org/x/sync/semaphore"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/wait"
)

// requestTimeout bounds a single request to the brokers.
const requestTimeout = 10 * time.Second

// Options describe a pipeline's connection.
type Options struct {
	Brokers string
	// Name is the consumer group and the prefix of the transactional ids.
	Name          string
	Input, Output string
	// ByTopic says that the pipeline may have several inputs. Each partition's own transactional
	// id then has the input's name in it, and its commits say so.
	ByTopic bool
	// Settings are librdkafka's, and have passed CheckSettings.
	Settings map[string]string
	// TransactionTimeout is how long a dead worker can hold readers back.
	TransactionTimeout time.Duration
	Log                *slog.Logger
}

// Buffers is the memory for records on their way.
type Buffers struct {
	// These are for each partition.
	FetchBytes, ScanBytes, SendBytes int64
	// WideFetchBytes takes the place of FetchBytes for up to WidePartitions that have a backlog. See lanes.go.
	WideFetchBytes int64
	WidePartitions int
	// SharedSendBytes is SendBytes for a shared producer.
	SharedSendBytes int64
	// SpareSendBytes is lent to whichever producers need more than their own.
	SpareSendBytes int64
}

// Client is a pipeline's connection to Kafka, for one input and its output.
type Client struct {
	options Options
	*connection
}

// For returns a client for another input. It shares this one's connection, and is not closed.
func (c *Client) For(input, output string) *Client {
	other := &Client{c.options, c.connection}
	other.options.Input, other.options.Output = input, output
	c.inputs.add(output, input)
	return other
}

// connection is what all inputs of a pipeline share.
type connection struct {
	buffers Buffers
	// spare counts Buffers.SpareSendBytes.
	spare  *semaphore.Weighted
	health *health
	logs   chan ckafka.LogEvent
	// token is nil unless OAuth tokens come from a file.
	token *tokenFile

	// base carries the admin client, which serves no events of its own.
	base  *servedProducer
	admin *ckafka.AdminClient
	// fetcher reads the input for all tasks, or as lanes.go says. It never joins the group, so a
	// rebalance neither pauses it nor fails a commit.
	fetcher *ckafka.Consumer
	narrows narrowLanes
	wide    wideLane
	// committedBase asks for last stable offsets. The fetcher could, but its requests would
	// wait behind its fetches.
	committedBase *servedProducer
	topics        cache[kafka.Topic]
	configs       cache[kafka.Config]
	groupsAllowed cache[struct{}]
	inputs        inputsByOutput

	queries                    offsetQueries
	topicRequests              batcher[string, ckafka.TopicDescription]
	configRequests             batcher[string, kafka.Config]
	stableCommits, lastCommits batcher[kafka.Address, mark.Commit]

	// subscribed are the topics for which the process is in its group, or nil.
	subscribed atomic.Pointer[[]string]
	// assigned is nil until the group has answered.
	assigned   atomic.Pointer[assignment]
	confirmed  cache[struct{}]
	groupWatch groupWatch
	// firstAsked is the time of the first call for the member id.
	firstAsked func() time.Time
	peeking    struct {
		sync.Mutex
		consumer *ckafka.Consumer
	}

	// open ends when Close is called.
	open   context.Context
	cancel context.CancelFunc
	// pending counts the calls and clients that Close must wait for.
	pending sync.WaitGroup
}

// inputsByOutput has the inputs that each output is written from. The zero value is ready.
type inputsByOutput struct {
	mutex  sync.Mutex
	inputs map[string][]string
}

func (m *inputsByOutput) add(output, input string) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.inputs == nil {
		m.inputs = map[string][]string{}
	}
	if !slices.Contains(m.inputs[output], input) {
		m.inputs[output] = append(slices.Clip(m.inputs[output]), input)
	}
}

func (m *inputsByOutput) of(output string) []string {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	return m.inputs[output]
}

// Connect returns a client that can describe and create topics. It does not
// wait for a broker.
func Connect(options Options) (*Client, error) {
	c := &Client{options, &connection{health: &health{log: options.Log, censor: newCensor(options.Settings)}, logs: make(chan ckafka.LogEvent, 256)}}
	c.token = newTokenFile(options.Settings)
	var err error
	if c.base, err = c.newProducer(c.producerConfig(nil, nil)); err != nil {
		return nil, err
	}
	if c.admin, err = ckafka.NewAdminClientFromProducer(c.base.Producer); err != nil {
		c.base.Close()
		return nil, err
	}
	c.firstAsked = sync.OnceValue(time.Now)
	c.open, c.cancel = context.WithCancel(context.Background())
	go func() {
		for event := range c.logs {
			c.health.logged(event)
		}
	}()
	return c, nil
}

// Start prepares the client to read and write. It is separate from Connect because the
// buffers depend on the input's partition count.
func (c *Client) Start(buffers Buffers) (err error) {
	c.buffers, c.spare = buffers, semaphore.NewWeighted(buffers.SpareSendBytes)
	if c.fetcher, err = c.newFetcher(buffers.FetchBytes); err != nil {
		return err
	}
	config := c.producerConfig(nil, nil)
	(*config)["isolation.level"] = "read_committed"
	c.committedBase, err = c.newProducer(config)
	return err
}

// poll serves a consumer's events until ctx ends. They are errors and requests for a
// token, and only the first of those is urgent. A wait in Poll would hold a thread.
func (c *Client) poll(ctx context.Context, consumer *ckafka.Consumer) {
	for pause := time.Millisecond; ctx.Err() == nil; {
		if event := consumer.Poll(0); event != nil {
			c.serve(consumer, event)
			continue
		}
		wait.Sleep(ctx, pause)
		pause = min(2*pause, time.Second)
	}
}

// servedProducer is a producer whose events are served in the background.
type servedProducer struct {
	*ckafka.Producer
	// serving keeps Close from freeing the producer under an event's handler.
	serving sync.Mutex
}

func (p *servedProducer) Close() {
	p.serving.Lock()
	defer p.serving.Unlock()
	p.Producer.Close()
}

func (c *Client) newProducer(config *ckafka.ConfigMap) (*servedProducer, error) {
	return c.startProducer(config, true)
}

func (c *Client) startProducer(config *ckafka.ConfigMap, logErrors bool) (*servedProducer, error) {
	producer, err := ckafka.NewProducer(config)
	if err != nil {
		return nil, err
	}
	served := &servedProducer{Producer: producer}
	go func() {
		for event := range producer.Events() {
			if _, failed := event.(ckafka.Error); logErrors || !failed {
				served.serving.Lock()
				c.serve(producer, event)
				served.serving.Unlock()
			}
		}
	}()
	return served, nil
}

// Close frees the client once its readers and producers are closed. Calls to
// a broker that is down cannot be cancelled, so after a moment it leaves them
// to end in the background.
func (c *Client) Close() {
	c.cancel()
	done := make(chan struct{})
	go func() {
		defer close(done)
		c.pending.Wait()
		for _, consumer := range append(c.narrows.more, c.fetcher, c.wide.consumer, c.peeking.consumer) {
			if consumer != nil {
				_ = consumer.Close() // It has no group to leave and nothing to commit.
			}
		}
		for _, producer := range []*servedProducer{c.committedBase, c.groupWatch.client} {
			if producer != nil {
				producer.Close()
			}
		}
		c.admin.Close()
		c.base.Close()
		close(c.logs)
	}()
	select {
	case <-done:
	case <-time.After(2 * time.Second):
	}
}

const timeoutMs = int(requestTimeout / time.Millisecond)

// only unpacks the answer about one partition, whose own error is easily missed.
func only(entries []ckafka.TopicPartition, err error) (ckafka.TopicPartition, error) {
	if err != nil {
		return ckafka.TopicPartition{}, err
	}
	if len(entries) != 1 {
		return ckafka.TopicPartition{}, errUnanswered
	}
	return entries[0], entries[0].Error
}
