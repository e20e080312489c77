package confluent

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	ckafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/wait"
)

// Inspection is what the brokers tell this user of a topic.
type Inspection struct {
	// Missing says that the topic does not exist. If it is false and Partitions is 0, the user
	// may not see the topic.
	Missing    bool
	Partitions int32
	// Replicas and InSync are the fewest of any partition.
	Replicas, InSync int64
	// Lacks lists the wanted operations that the user may not do. It is empty for a missing topic.
	Lacks kafka.Denied
}

var aclOperations = map[kafka.Operation]ckafka.ACLOperation{
	kafka.Read: ckafka.ACLOperationRead, kafka.Write: ckafka.ACLOperationWrite,
	kafka.Delete: ckafka.ACLOperationDelete, kafka.DescribeConfigs: ckafka.ACLOperationDescribeConfigs,
}

// allows reports whether an operation is granted. A list without Describe, which the
// request itself needs, means that the broker did not say; that counts as granted.
func allows(granted []ckafka.ACLOperation, operation kafka.Operation) bool {
	return !slices.Contains(granted, ckafka.ACLOperationDescribe) || slices.Contains(granted, aclOperations[operation])
}

// Inspect describes a topic, and asks whether the user may do what is wanted.
func (c *Client) Inspect(ctx context.Context, name string, wanted []kafka.Operation) (topic Inspection, _ error) {
	answers, err := c.describeTopics(ctx, []string{name}, ckafka.SetAdminOptionIncludeAuthorizedOperations(true))
	description, err := answers[name].value, cmp.Or(err, answers[name].err)
	_, hidden := errors.AsType[kafka.Denied](err)
	if err = classify("describing topic "+name, err); err != nil && !hidden {
		if errors.Is(err, kafka.ErrNoTopic) {
			return Inspection{Missing: true}, nil
		}
		return topic, err
	}
	for _, operation := range wanted {
		// Every operation but this one would have let the user see the topic.
		if hidden && operation != kafka.DescribeConfigs || !allows(description.AuthorizedOperations, operation) {
			topic.Lacks = append(topic.Lacks, kafka.OnTopic(operation, name))
		}
	}
	for i, partition := range description.Partitions {
		replicas, inSync := int64(len(partition.Replicas)), int64(len(partition.Isr))
		if i > 0 {
			replicas, inSync = min(replicas, topic.Replicas), min(inSync, topic.InSync)
		}
		topic.Partitions, topic.Replicas, topic.InSync = topic.Partitions+1, replicas, inSync
	}
	return topic, nil
}

// Brokers returns how many are up, and the settings of one. They are nil if
// the user may not read them, which a pipeline does not need.
func (c *Client) Brokers(ctx context.Context) (count int64, settings kafka.Config, _ error) {
	brief, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	result, err := c.admin.DescribeCluster(brief)
	if err != nil || len(result.Nodes) == 0 {
		return 0, nil, classify("describing the cluster", cmp.Or(err, errors.New("it lists no brokers")))
	}
	id := strconv.Itoa(result.Nodes[0].ID)
	answers, _ := c.describeConfigs(ctx, ckafka.ResourceBroker, []string{id}) // Hosted clusters refuse in many ways.
	return int64(len(result.Nodes)), answers[id].value, nil
}

// BrokerCount is the number of brokers that the cluster lists, or 0 if it does
// not answer at once. Unlike Brokers, it needs no permission.
func (c *Client) BrokerCount() int64 {
	const waitMs = 2000
	metadata, err := c.base.GetMetadata(nil, false, waitMs)
	if err != nil {
		return 0
	}
	return int64(len(metadata.Brokers))
}

// RefreshBrokers asks any broker which are up. librdkafka sends admin requests
// to one broker, and keeps to a dead one until it next hears such an answer.
func (c *Client) RefreshBrokers(ctx context.Context) {
	// If this fails, no broker answers, which the caller knows already.
	_, _ = wait.Call(ctx, &c.pending, func() (*ckafka.Metadata, error) { return c.base.GetMetadata(nil, false, 1000) })
}

// TryCreating returns the error that creating a topic would meet. It creates nothing.
func (c *Client) TryCreating(ctx context.Context, name string, partitions int32) error {
	return c.createTopic(ctx, name, partitions, nil, ckafka.SetAdminValidateOnly(true))
}

// TryGroup returns nil if the user may join a group and commit its offsets. It
// does neither. Since the question takes a new connection, the inputs of a pipeline share a yes.
func (c *Client) TryGroup(ctx context.Context, name string) error {
	if !c.options.ByTopic {
		return c.tryGroup(ctx, name)
	}
	_, err := c.groupsAllowed.get(ctx, &c.pending, name, time.Minute, func(name string) (struct{}, error) { return struct{}{}, c.tryGroup(c.open, name) })
	return err
}

func (c *Client) tryGroup(ctx context.Context, name string) error {
	for deadline := time.Now().Add(2 * requestTimeout); ; time.Sleep(200 * time.Millisecond) {
		group, err := c.inspectGroup(ctx, name)
		if err == nil && !allows(group.AuthorizedOperations, kafka.Read) {
			return kafka.Denied{onGroup(name)}
		}
		if !hasCode(err, coordinatorMoves...) || time.Now().After(deadline) {
			return err
		}
	}
}

// coordinatorMoves are the answers of a coordinator that is starting or moving.
var coordinatorMoves = []ckafka.ErrorCode{ckafka.ErrNotCoordinator, ckafka.ErrCoordinatorLoadInProgress, ckafka.ErrCoordinatorNotAvailable}

// TryTransactions returns nil if a coordinator answers and the user may use a
// transactional id. The time-out that it asks for is one that brokers refuse, after
// authorizing and before storing anything. A broker whose limit is over 23 days would
// fence the id's producer instead, so do not ask about one that is in use.
func (c *Client) TryTransactions(ctx context.Context, id string) error {
	const absurdTimeoutMs = 2_000_000_000
	config := c.producerConfig(nil, ckafka.ConfigMap{"transactional.id": id, "transaction.timeout.ms": absurdTimeoutMs})
	delete(*config, "go.logs.channel") // The refusal is logged as fatal; nobody reads the binding's own channel.
	probe, err := c.startProducer(config, false)
	if err != nil {
		return err
	}
	_, err = wait.Call(ctx, &c.pending, func() (struct{}, error) {
		defer c.pending.Go(probe.Close)
		ctx, cancel := context.WithTimeout(context.Background(), 3*requestTimeout)
		defer cancel()
		return struct{}{}, probe.InitTransactions(ctx)
	})
	if hasCode(err, ckafka.ErrInvalidTransactionTimeout) {
		return nil
	}
	return classify("starting transactions", needing(err, onTransactions(id)))
}
