// Package cdc tests dedup behind real Debezium connectors, on real databases.
//
// `make test` runs a short form on PostgreSQL. The build tag "soak" adds the
// long forms, and "captures" records the files of package capture.
package cdc

import (
	"os"
	"testing"

	"example.com/kafka-dedup/integration/internal/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

func sharedBroker(t *testing.T) *harness.Broker { return harness.New(t, 1).Broker }
