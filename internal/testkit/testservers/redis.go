package testservers

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/internal/testkit/testbroker"
)

// MasterName is what Sentinel calls the servers of StartSentinel.
const MasterName = "markers"

// Redis is one server and a client of it.
type Redis struct {
	*Process
	Address string
	Client  *redis.Client
}

// StartRedis starts a server that stores nothing on disk.
func StartRedis(t testing.TB, settings ...string) *Redis {
	t.Helper()
	return startRedis(t, append(settings, `save ""`, "repl-diskless-sync-delay 0"))
}

func startRedis(t testing.TB, settings []string, flags ...string) *Redis {
	t.Helper()
	address, dir := testbroker.FreeAddress(), t.TempDir()
	file := filepath.Join(dir, "redis.conf")
	expect.NoError(t, os.WriteFile(file, []byte(strings.Join(append(settings, "bind 127.0.0.1", "port "+port(address), ""), "\n")), 0o600))
	command := exec.Command(filepath.Join(installed(t, "TEST_REDIS"), "bin", "redis-server"), append([]string{file}, flags...)...)
	command.Dir = dir
	r := &Redis{Start(t, command), address, redis.NewClient(&redis.Options{Addr: address})}
	t.Cleanup(func() { _ = r.Client.Close() })
	expect.Eventually(t, "Redis to listen", func() bool {
		connection, err := net.Dial("tcp", address)
		return err == nil && connection.Close() == nil
	})
	return r
}

// StartSentinel starts a master, its replica and a Sentinel that is ready to
// promote the replica.
func StartSentinel(t testing.TB) (master, replica, sentinel *Redis) {
	t.Helper()
	master = StartRedis(t)
	replica = StartRedis(t, "replicaof 127.0.0.1 "+port(master.Address))
	expect.Eventually(t, "the replica to catch up", func() bool {
		return strings.Contains(replica.Client.Info(t.Context(), "replication").Val(), "master_link_status:up")
	})
	sentinel = startRedis(t, []string{
		"sentinel monitor " + MasterName + " 127.0.0.1 " + port(master.Address) + " 1",
		"sentinel down-after-milliseconds " + MasterName + " 2000",
		"sentinel failover-timeout " + MasterName + " 5000",
	}, "--sentinel")
	watcher := redis.NewSentinelClient(&redis.Options{Addr: sentinel.Address})
	defer watcher.Close()
	expect.Eventually(t, "Sentinel to know the replica", func() bool {
		replicas := watcher.Replicas(t.Context(), MasterName).Val()
		return len(replicas) == 1 && replicas[0]["master-link-status"] == "ok"
	})
	return master, replica, sentinel
}

// StartCluster starts a Redis Cluster of three masters.
func StartCluster(t testing.TB) []*Redis {
	t.Helper()
	const slots = 16384
	nodes := make([]*Redis, 3)
	for i := range nodes {
		bus := port(testbroker.FreeAddress())
		nodes[i] = StartRedis(t, "cluster-enabled yes", "cluster-port "+bus, "cluster-announce-ip 127.0.0.1")
		expect.NoError(t, nodes[i].Client.Do(t.Context(), "cluster", "addslotsrange", i*slots/len(nodes), (i+1)*slots/len(nodes)-1).Err())
		for _, earlier := range nodes[:i] {
			expect.NoError(t, earlier.Client.Do(t.Context(), "cluster", "meet", "127.0.0.1", port(nodes[i].Address), bus).Err())
		}
	}
	for _, node := range nodes {
		expect.Eventually(t, "the cluster to form", func() bool {
			return strings.Contains(node.Client.ClusterInfo(t.Context()).Val(), "cluster_state:ok")
		})
	}
	return nodes
}
