package main

import (
	"context"
	"errors"
	"time"

	"example.com/kafka-dedup/internal/wait"
)

const spanCores, spanBrokerCores, spanStolen = "span_cores", "span_broker_cores", "span_stolen_share"

// span is a stretch of time that was watched.
type span struct{ from, to time.Time }

func (s span) holds(moment time.Time) bool { return !moment.Before(s.from) && moment.Before(s.to) }

// watchSpan waits for -watch, and notes the cores that the contender and the broker used.
func (p *pipeline) watchSpan(ctx context.Context) (span, error) {
	s, stolen := span{from: time.Now()}, watchStolen()
	ownBefore, brokerBefore, err := p.cpuSeconds()
	if err != nil {
		return s, err
	}
	if !wait.Sleep(ctx, p.bench.watch) {
		return s, ctx.Err()
	}
	s.to = time.Now()
	own, broker, err := p.cpuSeconds()
	seconds, figures := s.to.Sub(s.from).Seconds(), p.result.Extra
	figures[spanCores], figures[spanBrokerCores], figures[spanStolen] = (own-ownBefore)/seconds, (broker-brokerBefore)/seconds, stolen()
	return s, err
}

func (p *pipeline) cpuSeconds() (own, broker float64, err error) {
	used, ownErr := p.process.usage()
	broker, brokerErr := p.bench.brokerProc().cpuSeconds()
	return used.CPUSeconds, broker, errors.Join(ownErr, brokerErr)
}
