package worker_test

import (
	"bytes"
	"context"
	"log"
	"net/http"
	"os"
	"os/signal"
	"time"

	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/stream"
	"example.com/kafka-dedup/worker"
)

func ExampleRun() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	address := dedup.Func("lower-case key", func(record stream.Record) []byte { return bytes.ToLower(record.Key) })
	config := worker.Config{Brokers: "localhost:9092", Input: "emails", Output: "emails-unique"}
	if err := worker.Run(ctx, config, dedup.New(address, dedup.Options{Window: 24 * time.Hour})); err != nil {
		log.Print(err)
	}
}

// Two pipelines share one memory budget, and the program's own server shows them at /dedup/.
func ExampleNew() {
	tables := worker.Config{Brokers: "localhost:9092", Name: "shop", InputPattern: `shop\..*`, Output: "{topic}.unique", MemoryBytes: 2 << 30}
	emails := worker.Config{Brokers: "localhost:9092", Input: "emails", Output: "emails-unique"}
	w, err := worker.New(
		worker.Pipeline{Config: tables, Stage: dedup.New(dedup.Debezium(), dedup.Options{})},
		worker.Pipeline{Config: emails, Stage: dedup.New(dedup.Fields("key"), dedup.Options{})},
	)
	if err != nil {
		log.Fatal(err)
	}
	http.Handle("/dedup/", http.StripPrefix("/dedup", w.Handler()))
	go func() { log.Fatal(http.ListenAndServe("localhost:8080", nil)) }()
	if err := w.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
}
