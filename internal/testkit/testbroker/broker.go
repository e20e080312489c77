// Package testbroker runs real Apache Kafka brokers on loopback, for the
// tests, the benchmark and `make kafka`.
package testbroker

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"
)

// Options describe a cluster. The zero value is one broker on a free port.
type Options struct {
	// Nodes is the number of brokers and the default replication factor.
	Nodes int
	// Port is the first broker's.
	Port int
	// Settings are added to each broker's.
	Settings map[string]string
	// Configure may change one broker's settings, such as its listeners.
	Configure func(node *Node, settings map[string]string)
	// FormatArgs are passed on to Kafka's storage tool.
	FormatArgs []string
	// Fast trades a slower start and more memory for throughput.
	Fast bool
}

// Cluster is a set of brokers, each also a KRaft controller.
type Cluster struct {
	Nodes []*Node
	dir   string
}

// Start returns once every broker serves requests.
func Start(ctx context.Context, options Options) (*Cluster, error) {
	if os.Getenv("TEST_JAVA") == "" || os.Getenv("TEST_KAFKA_LIBS") == "" {
		return nil, errors.New("TEST_JAVA and TEST_KAFKA_LIBS are not set: use `make test`, or `make env` and `source bin/env.sh`")
	}
	dir, err := os.MkdirTemp("", "dedup-kafka-")
	if err != nil {
		return nil, err
	}
	c := &Cluster{dir: dir}
	for id := range max(options.Nodes, 1) {
		c.Nodes = append(c.Nodes, &Node{
			ID: id, Address: FreeAddress(), controller: FreeAddress(),
			dir: filepath.Join(dir, strconv.Itoa(id)), fast: options.Fast,
		})
	}
	if options.Port != 0 {
		c.Nodes[0].Address = fmt.Sprintf("127.0.0.1:%d", options.Port)
	}
	clusterID := base64.RawURLEncoding.EncodeToString([]byte(rand.Text()[:16]))
	group, ctx := errgroup.WithContext(ctx)
	for _, node := range c.Nodes {
		settings := c.settings(node)
		maps.Copy(settings, options.Settings)
		if options.Configure != nil {
			options.Configure(node, settings)
		}
		group.Go(func() error {
			if err := node.format(ctx, clusterID, settings, options.FormatArgs); err != nil {
				return err
			}
			return node.Start(ctx)
		})
	}
	if err := group.Wait(); err != nil {
		c.Stop()
		return nil, err
	}
	return c, nil
}

func (c *Cluster) settings(node *Node) map[string]string {
	var voters []string
	for _, other := range c.Nodes {
		voters = append(voters, fmt.Sprintf("%d@%s", other.ID, other.controller))
	}
	replicas, inSync := strconv.Itoa(len(c.Nodes)), strconv.Itoa(len(c.Nodes)/2+1)
	return map[string]string{
		"process.roles":                  "broker,controller",
		"node.id":                        strconv.Itoa(node.ID),
		"controller.quorum.voters":       strings.Join(voters, ","),
		"controller.listener.names":      "CONTROLLER",
		"listeners":                      "PLAINTEXT://" + node.Address + ",CONTROLLER://" + node.controller,
		"advertised.listeners":           "PLAINTEXT://" + node.Address,
		"listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT",
		"log.dirs":                       filepath.Join(node.dir, "data"),

		"auto.create.topics.enable":                "false",
		"default.replication.factor":               replicas,
		"min.insync.replicas":                      inSync,
		"offsets.topic.replication.factor":         replicas,
		"offsets.topic.num.partitions":             "3",
		"transaction.state.log.replication.factor": replicas,
		"transaction.state.log.min.isr":            inSync,
		"transaction.state.log.num.partitions":     "3",
		"group.initial.rebalance.delay.ms":         "0",
		"log.cleaner.dedupe.buffer.size":           "4194304",
		"log.index.size.max.bytes":                 "4194304",

		// Under KIP-848 the broker sets these. They are what dedup asks for otherwise.
		"group.consumer.session.timeout.ms":        "6000",
		"group.consumer.min.session.timeout.ms":    "6000",
		"group.consumer.max.session.timeout.ms":    "300000",
		"group.consumer.heartbeat.interval.ms":     "500",
		"group.consumer.min.heartbeat.interval.ms": "500",
	}
}

// Brokers is the value for --brokers.
func (c *Cluster) Brokers() string {
	addresses := make([]string, len(c.Nodes))
	for i, node := range c.Nodes {
		addresses[i] = node.Address
	}
	return strings.Join(addresses, ",")
}

// Stop kills the brokers and deletes their data.
func (c *Cluster) Stop() {
	for _, node := range c.Nodes {
		node.Kill()
	}
	_ = os.RemoveAll(c.dir) // It is a temporary directory.
}
