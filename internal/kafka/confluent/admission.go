package confluent

import (
	"context"
	"errors"
	"slices"
	"time"

	ckafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"example.com/kafka-dedup/internal/kafka/confluent/batch"
)

const (
	admissionChecks     = 3
	admissionCheckEvery = 4 * time.Second

	needsKafka4 = "group.protocol=consumer needs Kafka 4.0 or later; leave that setting out"
)

// admission detects a broker without KIP-848, for which librdkafka would silently wait for
// ever. A broker with KIP-848 admits a member at once.
type admission struct {
	client   *Client
	consumer *ckafka.Consumer
	admitted bool
	checked  time.Time
	// absences counts the coordinator's answers in a row that lack the member.
	absences int
}

func (a *admission) check(ctx context.Context) error {
	if a.admitted || a.client.assigned.Load() != nil || time.Since(a.checked) < admissionCheckEvery {
		return nil
	}
	group, err := a.client.inspectGroup(ctx, a.client.options.Name)
	id, idErr := batch.MemberID(a.consumer)
	a.checked, a.admitted = time.Now(), hasMember(group.Members, id)
	if a.absences++; a.admitted || errors.Join(err, idErr) != nil {
		a.absences = 0
	}
	if a.absences == admissionChecks {
		return errors.New("the coordinator does not admit this process: " + needsKafka4)
	}
	return nil
}

func hasMember(members []ckafka.MemberDescription, id string) bool {
	return slices.ContainsFunc(members, func(member ckafka.MemberDescription) bool { return member.ConsumerID == id })
}
