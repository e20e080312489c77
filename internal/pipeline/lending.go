package pipeline

import (
	"context"
	"log/slog"
	"sync"
)

// This file lets a command open a session for each of hundreds of inputs, over one connection.

type lendersKey struct{}

// lenders has one for each consumer group.
type lenders struct {
	log    *slog.Logger
	mutex  sync.Mutex
	byName map[string]*lender
}

// lender owns a connection and its memory.
type lender struct {
	session *Session
	once    sync.Once
	err     error
}

// ShareConnections returns a context in which the sessions of a pipeline's many inputs share a
// connection. The pipelines must have different names. Call end after the last session is closed.
func ShareConnections(ctx context.Context, log *slog.Logger) (_ context.Context, end func()) {
	if ctx.Value(lendersKey{}) != nil {
		return ctx, func() {}
	}
	all := &lenders{log: log, byName: map[string]*lender{}}
	return context.WithValue(ctx, lendersKey{}, all), func() {
		var closing sync.WaitGroup
		for _, l := range all.byName {
			l.session.lender = nil
			closing.Go(l.session.Close)
		}
		closing.Wait()
	}
}

// NewSessionIn is NewSession, with a shared connection if the context has one to give.
func NewSessionIn(ctx context.Context, config Config) (*Session, error) {
	all, _ := ctx.Value(lendersKey{}).(*lenders)
	if all == nil || config.Feed == "" {
		return NewSession(config)
	}
	all.mutex.Lock()
	defer all.mutex.Unlock()
	l := all.byName[config.Name]
	if l == nil {
		own := config
		own.Log = all.log
		session, err := NewSession(own)
		if err != nil {
			return nil, err
		}
		l = &lender{session: session}
		all.byName[config.Name], session.lender = l, l
	}
	return newSession(config, l.session.Client.For(config.Input, config.Output), l.session.resources), nil
}

// start is Session.Start for a borrower. Brokers that do not answer are waited for only once.
func (l *lender) start(ctx context.Context, s *Session) error {
	l.once.Do(func() {
		l.err = l.session.awaitBrokers(ctx, false, func(brief context.Context) error {
			_, err := l.session.Client.ListTopics(brief)
			return err
		})
		if l.err == nil {
			l.err = l.session.prepare(RebuildsAtOnce * InputsAtOnce)
		}
	})
	if l.err != nil {
		return l.err
	}
	return s.describeInput(ctx, false)
}

// InputsAtOnce is how many inputs a command may build stores for together.
const InputsAtOnce = 4
