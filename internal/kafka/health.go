package kafka

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"example.com/kafka-dedup/internal/cluster"
)

// complainEvery keeps an outage, which every client notices, to one log line
// in that time.
const complainEvery = 5 * time.Second

// health turns librdkafka's events and logs into the pipeline's log.
type health struct {
	log    *slog.Logger
	censor *strings.Replacer

	mutex      sync.Mutex
	last       error
	refused    error
	complained time.Time

	seat seat
}

func (h *health) observe(event kafka.Event) {
	err, ok := event.(kafka.Error)
	if !ok || err.Code() == kafka.ErrAllBrokersDown {
		return
	}
	err = kafka.NewError(err.Code(), h.censor.Replace(err.Error()), false)
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.last = err
	refused := refusal(err)
	if refused != nil {
		h.refused = refused
	}
	if time.Since(h.complained) < complainEvery {
		return
	}
	h.complained = time.Now()
	if refused != nil {
		h.log.Warn("a connection to Kafka was refused", "error", refused)
	} else if err.Code() == kafka.ErrTransport || err.Code() == kafka.ErrResolve {
		h.log.Warn("waiting for a broker that cannot be reached", "error", err)
	} else {
		h.log.Warn("Kafka reports an error", "error", err)
	}
}

func (h *health) logged(event kafka.LogEvent) {
	const syslogWarning = 4
	event.Message = h.censor.Replace(event.Message)
	// FAIL also arrives as an event; CONFWARN is about settings that only the
	// other kind of client uses; GETPID is a retry that every fence may need.
	if event.Level <= syslogWarning && event.Tag != "FAIL" && event.Tag != "CONFWARN" && event.Tag != "GETPID" {
		h.log.Warn("librdkafka", "tag", event.Tag, "message", event.Message)
	} else {
		h.log.Debug("librdkafka", "tag", event.Tag, "message", event.Message)
	}
}

// LastError returns the last error that any client reported by itself, or nil.
// It says why a request timed out.
func (c *Client) LastError() error {
	c.health.mutex.Lock()
	defer c.health.mutex.Unlock()
	return c.health.last
}

var classes = map[kafka.ErrorCode]error{
	kafka.ErrFenced:               cluster.ErrFenced,
	kafka.ErrProducerFenced:       cluster.ErrFenced,
	kafka.ErrInvalidProducerEpoch: cluster.ErrFenced,
	kafka.ErrMsgSizeTooLarge:      cluster.ErrTooLarge,
	kafka.ErrRecordListTooLarge:   cluster.ErrTooLarge,
	kafka.ErrInvalidTimestamp:     cluster.ErrTimestamp,
	kafka.ErrInvalidRecord:        cluster.ErrInvalid,
	kafka.ErrUnknownTopicOrPart:   cluster.ErrNoTopic,
}

// IsOutage reports whether an error means that a broker gave no answer, as
// opposed to an answer that asking again would repeat.
func IsOutage(err error) bool {
	cause, _ := errors.AsType[kafka.Error](err)
	switch cause.Code() {
	case kafka.ErrTimedOut, kafka.ErrTimedOutQueue, kafka.ErrRequestTimedOut, kafka.ErrTransport, kafka.ErrAllBrokersDown,
		kafka.ErrResolve, kafka.ErrDestroyBroker, kafka.ErrNetworkException, kafka.ErrBrokerNotAvailable, kafka.ErrNotController,
		kafka.ErrLeaderNotAvailable, kafka.ErrNotLeaderForPartition, kafka.ErrOffsetNotAvailable,
		kafka.ErrWaitCoord, kafka.ErrNotCoordinator, kafka.ErrCoordinatorNotAvailable, kafka.ErrCoordinatorLoadInProgress:
		return true
	}
	return errors.Is(err, context.DeadlineExceeded)
}

// classify says what was being done, and adds the error's class if it has one.
func classify(doing string, err error) error {
	if err == nil {
		return nil
	}
	if cause, ok := errors.AsType[kafka.Error](err); ok && classes[cause.Code()] != nil {
		return fmt.Errorf("%s: %w: %w", doing, classes[cause.Code()], err)
	}
	return fmt.Errorf("%s: %w", doing, err)
}
