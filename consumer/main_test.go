package consumer_test

import (
	"context"
	"flag"
	"log"
	"os"
	"sync/atomic"
	"testing"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"example.com/kafka-dedup/internal/testkit/testbroker"
)

var (
	cluster *testbroker.Cluster
	// loginAddress is the broker's listener that wants a password.
	loginAddress = testbroker.FreeAddress()
	producer     *kafka.Producer
	admin        *kafka.AdminClient
	fixtures     atomic.Int32
)

func TestMain(m *testing.M) {
	// The tests mostly wait, so more run at once than there are cores.
	if err := flag.Set("test.parallel", "16"); err != nil {
		log.Fatal(err)
	}
	if err := withBroker(m); err != nil {
		log.Fatal(err)
	}
}

func withBroker(m *testing.M) (err error) {
	cluster, err = testbroker.Start(context.Background(), testbroker.Options{Configure: addLoginListener})
	if err != nil {
		return err
	}
	defer cluster.Stop()
	if producer, err = newProducer(kafka.ConfigMap{}); err != nil {
		return err
	}
	defer producer.Close()
	if admin, err = kafka.NewAdminClientFromProducer(producer); err != nil {
		return err
	}
	if programs, err = os.MkdirTemp("", "dedup-examples-"); err != nil {
		return err
	}
	defer os.RemoveAll(programs)
	m.Run()
	return nil
}

func addLoginListener(_ *testbroker.Node, settings map[string]string) {
	settings["listeners"] += ",LOGIN://" + loginAddress
	settings["advertised.listeners"] += ",LOGIN://" + loginAddress
	settings["listener.security.protocol.map"] += ",LOGIN:SASL_PLAINTEXT"
	settings["sasl.enabled.mechanisms"] = "PLAIN"
	settings["listener.name.login.plain.sasl.jaas.config"] = `org.apache.kafka.common.security.plain.PlainLoginModule required user_ada="right";`
}

func newProducer(settings kafka.ConfigMap) (*kafka.Producer, error) {
	settings["bootstrap.servers"], settings["enable.idempotence"] = cluster.Brokers(), true
	settings["log_level"], settings["reconnect.backoff.max.ms"] = 0, 500
	settings["go.events.channel.size"], settings["go.produce.channel.size"] = 10_000, 1
	return kafka.NewProducer(&settings)
}
