package testbroker

import (
	"os"
	"path/filepath"
	"strings"
)

// Version is that of the Kafka that Start runs, such as "4.4.0", or "" if
// there is none.
func Version() string {
	const prefix = "kafka-clients-"
	jars, _ := filepath.Glob(filepath.Join(os.Getenv("TEST_KAFKA_LIBS"), prefix+"*.jar")) // No match says the same.
	if len(jars) == 0 {
		return ""
	}
	return strings.TrimSuffix(strings.TrimPrefix(filepath.Base(jars[0]), prefix), ".jar")
}
