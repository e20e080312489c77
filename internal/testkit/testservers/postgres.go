package testservers

import (
	"database/sql"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib" // It registers the driver "pgx".

	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/internal/testkit/testbroker"
)

// nobody is the user that runs PostgreSQL for root, whom it refuses.
const nobody = 65534

// StartPostgres starts a server with an empty database, and connects to it.
// Settings are written as "wal_level=logical".
func StartPostgres(t testing.TB, settings ...string) (db *sql.DB, url string) {
	t.Helper()
	dir, err := os.MkdirTemp("", "dedup-postgres-")
	expect.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	installation := installed(t, "TEST_POSTGRES")
	if os.Geteuid() == 0 {
		expect.NoError(t, os.Chown(dir, nobody, nobody))
	}
	program := func(name string, arguments ...string) *exec.Cmd {
		command := exec.Command(filepath.Join(installation, "bin", name), append(arguments, "-D", "data")...)
		command.Dir, command.Env = dir, []string{"LC_ALL=C", "TZ=UTC0"}
		testbroker.DieWithParent(command)
		if os.Geteuid() == 0 {
			if command.SysProcAttr == nil {
				command.SysProcAttr = &syscall.SysProcAttr{}
			}
			command.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
		}
		return command
	}
	if output, err := program("initdb", "--username=test", "--auth=trust", "--encoding=UTF8", "--no-sync").CombinedOutput(); err != nil {
		t.Fatalf("initdb: %v; under root, user nobody must be able to read TEST_POSTGRES\n%s", err, output)
	}
	address := testbroker.FreeAddress()
	arguments := []string{"-h", "127.0.0.1", "-p", port(address), "-k", "", "-c", "fsync=off", "-c", "shared_buffers=16MB"}
	for _, setting := range settings {
		arguments = append(arguments, "-c", setting)
	}
	server := Start(t, program("postgres", arguments...))
	t.Cleanup(func() { _ = server.Stop(syscall.SIGQUIT) }) // Unlike a kill, it frees the shared memory.

	url = "postgres://test@" + address + "/postgres?sslmode=disable"
	db, err = sql.Open("pgx", url)
	expect.NoError(t, err)
	t.Cleanup(func() { _ = db.Close() })
	expect.Eventually(t, "PostgreSQL to answer", func() bool { return db.Ping() == nil })
	return db, url
}
