package idempotent

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"example.com/kafka-dedup/consumer"
	"example.com/kafka-dedup/internal/wait"
)

// A marker's key holds done, or the token of the call that has claimed it.
const done = "done"

// Each script touches one key, as Cluster needs, and may be sent twice.
var (
	// claimScript takes or renews a claim, and returns what the key then holds.
	claimScript = redis.NewScript(`
local holder = redis.call('GET', KEYS[1])
if holder and holder ~= ARGV[1] then return holder end
redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
return ARGV[1]`)
	releaseScript = redis.NewScript(`
if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('DEL', KEYS[1]) end
return 0`)
)

// settleTimeout is how long the marker, or the release of a claim, may take.
const settleTimeout = 5 * time.Second

// Redis wraps a handler with markers in Redis: a single server, Sentinel or
// Cluster. The record's id is claimed before the handler runs, and the claim
// is renewed until it returns; a second consumer that meets the claim waits.
//
// A record is never skipped unless it has succeeded. It can run twice: if the
// process dies between the effect and the marker, if the marker cannot be
// written, if a claim goes unrenewed for ClaimTTL, or if Redis loses the key in
// a failover, a restart or an eviction.
func Redis(client redis.UniversalClient, options Options, handler consumer.Handler) (consumer.Handler, error) {
	policy, err := newPolicy(options)
	switch {
	case err != nil:
		return nil, err
	case handler == nil:
		return nil, errors.New("the handler is nil")
	case policy.Disabled:
		return handler, nil
	case client == nil:
		return nil, errors.New("the Redis client is nil; to run without one, set Options.Disabled")
	}
	return func(ctx context.Context, record consumer.Record) error {
		key, err := policy.marker(record)
		if err != nil {
			return err
		}
		call := redisCall{policy: policy, client: client, record: record, key: key, token: "claim:" + rand.Text()}
		return call.run(ctx, handler)
	}, nil
}

// redisCall is one attempt at one record.
type redisCall struct {
	policy
	client     redis.UniversalClient
	record     consumer.Record
	key, token string
	claimed    bool
}

func (c *redisCall) run(ctx context.Context, handler consumer.Handler) error {
	if !c.SkipCheck {
		holder, err := c.awaitClaim(ctx)
		if ctx.Err() != nil && err != nil {
			return err
		}
		if err != nil {
			err = c.lookupFailed(c.record, err)
		}
		if err != nil || holder == done {
			return err
		}
		c.claimed = holder == c.token
	}
	succeeded := false
	defer func() { c.settle(ctx, succeeded) }() // Also after a panic.
	if c.claimed {
		defer c.keepClaim(ctx)()
	}
	err := handler(ctx, c.record)
	succeeded = err == nil
	return err
}

func (c *redisCall) claim(ctx context.Context) (holder string, err error) {
	return claimScript.Run(ctx, c.client, []string{c.key}, c.token, c.ClaimTTL.Milliseconds()).Text()
}

// awaitClaim returns done or the call's own token.
func (c *redisCall) awaitClaim(ctx context.Context) (string, error) {
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
		holder, err := c.claim(ctx)
		if err != nil || holder == done || holder == c.token {
			return holder, err
		}
		if !wait.Sleep(ctx, pause) {
			return "", ctx.Err()
		}
	}
}

// keepClaim renews the claim until stop is called, even if ctx ends first:
// the handler may still be running.
func (c *redisCall) keepClaim(ctx context.Context) (stop func()) {
	return wait.Go(context.WithoutCancel(ctx), func(ctx context.Context) {
		for wait.Sleep(ctx, c.ClaimTTL/3) {
			holder, err := c.claim(ctx)
			if err == nil && holder != c.token {
				c.OnError(c.record, errors.New("the claim was lost, and another consumer has taken the record"))
				return
			}
			if err != nil && ctx.Err() == nil {
				c.OnError(c.record, fmt.Errorf("renewing the claim: %w", err))
			}
		}
	})
}

// settle writes the marker or gives the claim up. The effect has happened
// whether or not ctx has ended, so it goes on regardless.
func (c *redisCall) settle(ctx context.Context, succeeded bool) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), settleTimeout)
	defer cancel()
	if succeeded && !c.SkipMarking {
		if err := c.mark(ctx); err != nil {
			c.OnError(c.record, fmt.Errorf("the record was handled, but its marker was not written: %w", err))
		}
	} else if c.claimed {
		if err := releaseScript.Run(ctx, c.client, []string{c.key}, c.token).Err(); err != nil {
			c.OnError(c.record, fmt.Errorf("giving up the claim, which will now expire: %w", err))
		}
	}
}

// mark writes the marker. It retries only if the claim succeeded, or an outage would delay
// every record by settleTimeout.
func (c *redisCall) mark(ctx context.Context) error {
	for {
		err := c.client.Set(ctx, c.key, done, c.TTL).Err()
		if err == nil || !c.claimed || !wait.Sleep(ctx, 100*time.Millisecond) {
			return err
		}
	}
}
