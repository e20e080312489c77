// Command kafka runs a throwaway Apache Kafka broker until it is interrupted.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"

	"example.com/kafka-dedup/internal/testkit/testbroker"
)

func main() {
	port := flag.Int("port", 9092, "the port to listen on, on loopback")
	flag.Parse()
	if err := run(*port); err != nil {
		log.Fatal(err)
	}
}

func run(port int) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	cluster, err := testbroker.Start(ctx, testbroker.Options{Port: port, Fast: true, Settings: map[string]string{
		"auto.create.topics.enable": "true", "num.partitions": "4",
	}})
	if err != nil {
		return err
	}
	defer cluster.Stop()
	fmt.Printf(`Kafka listens on %[1]s and creates topics on first use. Ctrl-C stops it and deletes its data.
Kafka's own tools are here too:
  source bin/env.sh
  "$TEST_JAVA" -cp "$TEST_KAFKA_LIBS/*" org.apache.kafka.tools.ConsoleProducer --bootstrap-server %[1]s --topic orders
`, cluster.Brokers())
	<-ctx.Done()
	return nil
}
