package idempotent_test

import (
	"context"
	"database/sql"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"example.com/kafka-dedup/consumer"
	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/internal/testkit/testservers"
)

const (
	// claimantVariable makes the test binary a consumer of that server.
	claimantVariable = "TEST_CLAIMANT_OF"
	claimantTTL      = 3 * time.Second
)

var claimed = consumer.Record{Group: "claimant"}

func TestMain(m *testing.M) {
	logging.Disable()
	if server := os.Getenv(claimantVariable); server != "" {
		log.Fatal(claimAndHang(server))
	}
	if err := flag.Set("test.parallel", "8"); err != nil { // The tests mostly wait.
		log.Fatal(err)
	}
	m.Run()
}

func claimAndHang(server string) error {
	s := redisStore(redis.NewClient(&redis.Options{Addr: server}))
	if strings.HasPrefix(server, "postgres:") {
		db, err := sql.Open("pgx", server)
		if err != nil {
			return err
		}
		s = sqlStore(db)
	}
	handler, err := s(options{ClaimTTL: claimantTTL}, func(context.Context, consumer.Record) error {
		fmt.Println("claimed")
		time.Sleep(time.Hour)
		return nil
	})
	if err != nil {
		return err
	}
	return handler(context.Background(), claimed)
}

// startClaimant returns a process that is in the middle of the trial's record.
func startClaimant(t *testing.T, s store, server string) (trial, *testservers.Process) {
	command := exec.Command(os.Args[0])
	command.Env = []string{claimantVariable + "=" + server}
	claimant := testservers.Start(t, command)
	expect.Eventually(t, "the claim", func() bool { return strings.Contains(claimant.Output(), "claimed") })
	return trial{t, s, claimed}, claimant
}
