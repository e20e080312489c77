package confluent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	ckafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"example.com/kafka-dedup/internal/kafka"
)

// warnEvery limits the warnings during an outage, which every client reports.
const warnEvery = 5 * time.Second

// health turns librdkafka's events and logs into the pipeline's log.
type health struct {
	log    *slog.Logger
	censor *strings.Replacer

	mutex   sync.Mutex
	last    error
	refused error
	warned  time.Time

	presence presence
}

func (h *health) observe(event ckafka.Event) {
	err, ok := event.(ckafka.Error)
	if !ok || err.Code() == ckafka.ErrAllBrokersDown || isAboutDeniedID(err.Error()) {
		return
	}
	err = ckafka.NewError(err.Code(), h.censor.Replace(err.Error()), false)
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.last = err
	refused := refusal(err)
	if refused != nil {
		h.refused = refused
	}
	if time.Since(h.warned) < warnEvery {
		return
	}
	h.warned = time.Now()
	if refused != nil {
		h.log.Warn("a connection to Kafka was refused", "error", refused)
	} else if err.Code() == ckafka.ErrTransport || err.Code() == ckafka.ErrResolve {
		h.log.Warn("waiting for a broker that cannot be reached", "error", err)
	} else {
		h.log.Warn("Kafka reports an error", "error", err)
	}
}

func (h *health) logged(event ckafka.LogEvent) {
	const syslogWarning = 4
	event.Message = h.censor.Replace(event.Message)
	// FAIL also arrives as an event; CONFWARN is about settings that only the
	// other kind of client uses; GETPID is a retry that every fence may need.
	if event.Level <= syslogWarning && event.Tag != "FAIL" && event.Tag != "CONFWARN" && event.Tag != "GETPID" && !isAboutDeniedID(event.Message) {
		h.log.Warn("librdkafka", "tag", event.Tag, "message", event.Message)
	} else {
		h.log.Debug("librdkafka", "tag", event.Tag, "message", event.Message)
	}
}

// isAboutDeniedID recognises what librdkafka calls fatal, although a pipeline may do
// without the id. The call that was denied returns an error that names it.
func isAboutDeniedID(message string) bool {
	return strings.Contains(message, ckafka.ErrTransactionalIDAuthorizationFailed.String())
}

// LastError returns the last error that any client reported by itself, or nil.
// It says why a request timed out.
func (c *Client) LastError() error {
	c.health.mutex.Lock()
	defer c.health.mutex.Unlock()
	return c.health.last
}

var classes = map[ckafka.ErrorCode]error{
	ckafka.ErrFenced:               kafka.ErrFenced,
	ckafka.ErrProducerFenced:       kafka.ErrFenced,
	ckafka.ErrInvalidProducerEpoch: kafka.ErrFenced,
	ckafka.ErrMsgSizeTooLarge:      kafka.ErrTooLarge,
	ckafka.ErrRecordListTooLarge:   kafka.ErrTooLarge,
	ckafka.ErrInvalidTimestamp:     kafka.ErrTimestamp,
	ckafka.ErrInvalidRecord:        kafka.ErrInvalid,
	ckafka.ErrUnknownTopicOrPart:   kafka.ErrNoTopic,
}

// hasCode reports whether err wraps a librdkafka error with one of the codes.
func hasCode(err error, codes ...ckafka.ErrorCode) bool {
	cause, ok := errors.AsType[ckafka.Error](err)
	return ok && slices.Contains(codes, cause.Code())
}

// IsOutage reports whether an error means that a broker gave no answer, as
// opposed to an answer that asking again would repeat.
func IsOutage(err error) bool {
	return errors.Is(err, context.DeadlineExceeded) || hasCode(err,
		ckafka.ErrTimedOut, ckafka.ErrTimedOutQueue, ckafka.ErrRequestTimedOut, ckafka.ErrTransport, ckafka.ErrAllBrokersDown,
		ckafka.ErrResolve, ckafka.ErrDestroyBroker, ckafka.ErrNetworkException, ckafka.ErrBrokerNotAvailable, ckafka.ErrNotController,
		ckafka.ErrLeaderNotAvailable, ckafka.ErrNotLeaderForPartition, ckafka.ErrOffsetNotAvailable,
		ckafka.ErrWaitCoord, ckafka.ErrNotCoordinator, ckafka.ErrCoordinatorNotAvailable, ckafka.ErrCoordinatorLoadInProgress)
}

// classify says what was being done, and adds the error's class if it has one.
func classify(doing string, err error) error {
	if err == nil {
		return nil
	}
	if cause, ok := errors.AsType[ckafka.Error](err); ok && classes[cause.Code()] != nil {
		return fmt.Errorf("%s: %w: %w", doing, classes[cause.Code()], err)
	}
	return fmt.Errorf("%s: %w", doing, err)
}
