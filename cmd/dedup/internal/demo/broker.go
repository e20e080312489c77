package demo

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

type event struct {
	Order string `json:"order"`
	// Attempt makes repeats differ, as real ones do.
	Attempt int `json:"attempt"`
}

func (d *demo) send(ctx context.Context, orders []string) error {
	records := make([]*kgo.Record, len(orders))
	for i, order := range orders {
		value, err := json.Marshal(event{order, i})
		if err != nil {
			return err
		}
		records[i] = kgo.SliceRecord(value)
	}
	return d.client.ProduceSync(ctx, records...).FirstErr()
}

// readOutput returns the orders of all committed records in the output.
func (d *demo) readOutput(ctx context.Context) (orders []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	ends, err := kadm.NewClient(d.client).ListEndOffsets(ctx, output)
	if err != nil {
		return nil, err
	}
	reader, err := kgo.NewClient(kgo.SeedBrokers(d.address), kgo.ConsumeTopics(output),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	for next := int64(0); next < ends[output][0].Offset && err == nil; {
		fetches := reader.PollFetches(ctx)
		err = fetches.Err()
		for _, record := range fetches.Records() {
			if next = record.Offset + 1; !record.Attrs.IsControl() {
				var e event
				err = errors.Join(err, json.Unmarshal(record.Value, &e))
				orders = append(orders, e.Order)
			}
		}
	}
	return orders, err
}
