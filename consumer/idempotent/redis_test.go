package idempotent_test

import (
	"context"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"example.com/kafka-dedup/consumer"
	"example.com/kafka-dedup/consumer/idempotent"
	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/internal/testkit/registrytest"
	"example.com/kafka-dedup/internal/testkit/testservers"
)

func redisStore(client redis.UniversalClient) store {
	return func(o options, handler consumer.Handler) (consumer.Handler, error) {
		return idempotent.Redis(client, o, handler)
	}
}

func startRedis(t *testing.T) (*testservers.Redis, trial) {
	t.Parallel()
	server := testservers.StartRedis(t)
	return server, newTrial(t, redisStore(server.Client))
}

func TestRedis(t *testing.T) {
	_, trial := startRedis(t)
	testStore(t, trial.store)
}

func TestRedisCluster(t *testing.T) {
	t.Parallel()
	nodes := testservers.StartCluster(t)
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{nodes[0].Address}})
	defer client.Close()
	testStore(t, redisStore(client))
	for _, node := range nodes {
		expect.Equal(t, "a node has markers", node.Client.DBSize(t.Context()).Val() > 0, true)
	}
}

func TestRedisSentinelFailover(t *testing.T) {
	t.Parallel()
	master, replica, sentinel := testservers.StartSentinel(t)
	client := redis.NewFailoverClient(&redis.FailoverOptions{MasterName: testservers.MasterName, SentinelAddrs: []string{sentinel.Address}})
	defer client.Close()
	trial := newTrial(t, redisStore(client))
	trial.expect("true", trial.runs(options{}))
	expect.Eventually(t, "the marker to be replicated", func() bool {
		keys := replica.Client.Keys(t.Context(), "*").Val()
		return len(keys) == 1 && replica.Client.Get(t.Context(), keys[0]).Val() == "done"
	})
	master.Kill()

	calls := 0
	handler := trial.wrap(options{}, func() error { calls++; return nil })
	expect.Eventually(t, "the failover", func() bool { return handler(t.Context(), trial.at(2).record) == nil })
	expect.Equal(t, "calls", calls, 1)
	trial.expect("false false", trial.runs(options{}), trial.at(2).runs(options{}))
	testStore(t, trial.store)
}

func TestRedisClaimIsRenewedUntilItsOwnerIsKilled(t *testing.T) {
	server, own := startRedis(t)
	trial, claimant := startClaimant(t, own.store, server.Address)
	trial.expectToWait(claimantTTL + time.Second)
	claimant.Kill()
	trial.expect("true false", trial.runs(options{}), trial.runs(options{}))
}

func TestRedisFailureDoesNotReleaseAnothersMarker(t *testing.T) {
	server, trial := startRedis(t)
	reports := make(chan error, 1)
	o := options{ClaimTTL: time.Second, OnError: func(_ consumer.Record, err error) { reports <- err }}
	expect.Equal(t, "the error", trial.wrap(o, func() error {
		expect.NoError(t, server.Client.Set(t.Context(), server.Client.RandomKey(t.Context()).Val(), "done", 0).Err())
		expect.Error(t, <-reports, "the claim was lost")
		return errBug
	})(t.Context(), trial.record), errBug)
	trial.expect("false", trial.runs(options{}))
}

func TestRedisOutage(t *testing.T) {
	server, trial := startRedis(t)
	var reported error
	o := options{ClaimTTL: time.Hour, OnError: func(_ consumer.Record, err error) { reported = err }}
	expect.NoError(t, trial.wrap(o, func() error { server.Kill(); return nil })(t.Context(), trial.record))
	expect.Error(t, reported, "its marker was not written")
	testFailedLookup(trial)
}

func TestRedisMarkerIsWrittenAfterTheContextEnds(t *testing.T) {
	_, trial := startRedis(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	expect.NoError(t, trial.wrap(options{}, func() error { cancel(); return nil })(ctx, trial.record))
	trial.expect("false", trial.runs(options{}))
}

func TestMarkerFormatIsPinned(t *testing.T) {
	server, trial := startRedis(t)
	trial.record.Group = "g"
	for digest, o := range map[string]options{
		"a681c60b723f7ee76462f56ade6488eb50e799022cab0fad011ce197816af39c": {},
		"d08f3c16e190ad0dd93b1bf9c6a56c08e4fe06ab372522e48d645be22929c9e6": {Fields: []string{"KEY"}},
		"67aa2c327a6a2aba937d90617ead2357cc68721097c41b059d10dac63cb86a82": {ID: func(consumer.Record) (string, error) { return "x", nil }},
	} {
		trial.runs(o)
		key := "dedup:g:v1:" + digest
		expect.Equal(t, key, server.Client.Get(t.Context(), key).Val(), "done")
		expect.Equal(t, "its TTL", server.Client.TTL(t.Context(), key).Val().Round(time.Hour), 7*24*time.Hour)
	}
}

func TestAvroField(t *testing.T) {
	_, trial := startRedis(t)
	var schemas registrytest.Registry
	schema := schemas.Register("orders", registrytest.Schema{
		Text: `{"type": "record", "name": "Order", "fields": [{"name": "id", "type": "string"}]}`,
	})
	registry := httptest.NewServer(&schemas)
	trial.record.Value = []byte{0, 0, 0, 0, byte(schema.ID), 2, 'a'}
	o := options{Fields: []string{"avro:id"}, SchemaRegistry: registry.URL}
	trial.expect("true false", trial.runs(o), trial.at(2).runs(o))
	registry.Close()
	expect.Error(t, trial.wrap(o, nil)(t.Context(), trial.record), "making the record's id")
}

func TestRefusesBadOptions(t *testing.T) {
	handler := func(context.Context, consumer.Record) error { return nil }
	for text, o := range map[string]options{
		"Redis client is nil": {},
		"1ms or more":         {TTL: 7},
		"is not a field":      {Fields: []string{"id"}},
		"keep one":            {Fields: []string{"key"}, ID: func(consumer.Record) (string, error) { return "", nil }},
	} {
		_, err := idempotent.Redis(nil, o, handler)
		expect.Error(t, err, text)
	}
}
