package main

import (
	"context"
	"net/http/httptest"

	"example.com/kafka-dedup/internal/testkit/registrytest"
)

func jsonID(ctx context.Context, b *bench) ([]*table, error) {
	byKey, err := b.baseline(ctx)
	if err != nil {
		return nil, err
	}
	byField, err := b.trial(ctx, dedupBy("json:id").named("dedup --id json:id"), b.standard())
	if err != nil {
		return nil, err
	}
	tables := []*table{rateTable("json", titled("Id from JSON against key", b.standard()), []*result{byField, byKey}, byKey)}

	schemas := new(registrytest.Registry)
	server := httptest.NewServer(schemas)
	defer server.Close()
	// Each encoding compresses differently, so it has a baseline of its own.
	for _, encoding := range encodings {
		schemas.Register(encoding.kind, encoding.schema)
		w, id := b.standard(), encoding.kind+":id"
		w.Encoding = encoding.kind
		results, err := b.trials(ctx, []contender{dedupBy(id, "--schema-registry", server.URL).named("dedup --id " + id), dedup()}, w)
		if err != nil {
			return tables, err
		}
		tables = append(tables, rateTable("json-"+encoding.kind, titled("Id from "+id+" against key", w), results, results[1]))
	}
	return tables, nil
}
