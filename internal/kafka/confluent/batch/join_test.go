//go:build linux && !dynamic

package batch_test

import "testing"

func TestATransactionsSmallRequestsAreJoined(t *testing.T) {
	t.Parallel()
	producer, d := dammed(t, nil, dammedPartitions*5)
	d.open()
	// This fails unless each batch has had its answer.
	must(t, producer.CommitTransaction(t.Context()))
	if requests, batches := d.requests.Load(), d.held.Load(); batches != dammedPartitions*dammedBatches || requests >= batches {
		t.Errorf("%d batches took %d requests", batches, requests)
	}
}
