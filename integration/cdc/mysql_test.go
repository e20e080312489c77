package cdc

import (
	"database/sql"
	"io"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	driver "github.com/go-sql-driver/mysql"

	"example.com/kafka-dedup/integration/internal/harness"
	"example.com/kafka-dedup/internal/testkit/testbroker"
	"example.com/kafka-dedup/internal/testkit/testservers"
)

// mysql is a MySQL or a MariaDB server.
type mysql struct {
	t             *testing.T
	db            *sql.DB
	port          string
	flavor, class string
	// compression is the session variable that packs a transaction, if there is one.
	compression string
	replicas    int
}

func startMySQL(t *testing.T) database {
	program := need(t, "mysqld")
	m := &mysql{t: t, flavor: "mysql", class: "io.debezium.connector.mysql.MySqlConnector", compression: "binlog_transaction_compression"}
	m.start([]string{program, "--initialize-insecure"}, []string{program, "--mysqlx=OFF", "--gtid-mode=ON", "--enforce-gtid-consistency=ON"})
	return m
}

func startMariaDB(t *testing.T) database {
	program := need(t, "mariadbd")
	install := filepath.Join(filepath.Dir(program), "..", "bin", "mariadb-install-db")
	m := &mysql{t: t, flavor: "mariadb", class: "io.debezium.connector.mariadb.MariaDbConnector"}
	m.start([]string{install, "--auth-root-authentication-method=normal", "--skip-test-db", "--skip-name-resolve"}, []string{program, "--binlog-format=ROW"})
	return m
}

// start runs one command line to make the data directory, and another to serve it.
func (m *mysql) start(initialize, serve []string) {
	t := m.t
	dir, err := os.MkdirTemp("", "dedup-mysql-") // The path of a socket must be short.
	harness.Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	me, err := user.Current()
	harness.Must(t, err)
	command := func(line []string, more ...string) *exec.Cmd {
		common := []string{"--no-defaults", "--user=" + me.Username, "--datadir=" + filepath.Join(dir, "data"), "--innodb-buffer-pool-size=32M"}
		return exec.Command(line[0], slices.Concat(common, line[1:], more)...)
	}
	if output, err := command(initialize).CombinedOutput(); err != nil {
		t.Fatalf("%v: %v\n%s", initialize, err, output)
	}
	address := testbroker.FreeAddress()
	_, m.port, _ = net.SplitHostPort(address)
	testservers.Start(t, command(serve, "--bind-address=127.0.0.1", "--port="+m.port, "--socket="+filepath.Join(dir, "socket"),
		"--server-id=1", "--log-bin=binlog", "--sync-binlog=0", "--innodb-flush-log-at-trx-commit=0", "--local-infile=ON", "--default-time-zone=+00:00"))

	open := func(database string) *sql.DB {
		db, err := sql.Open("mysql", "root@tcp("+address+")/"+database)
		harness.Must(t, err)
		t.Cleanup(func() { _ = db.Close() })
		return db
	}
	server := open("")
	harness.Eventually(t, server.Ping)
	_, err = server.ExecContext(t.Context(), "CREATE DATABASE shop")
	harness.Must(t, err)
	m.db = open("shop")
}

func (m *mysql) plugin() string { return m.flavor }

func (m *mysql) connector(name string, tables []table) settings {
	m.replicas++
	return settings{
		"connector.class":         m.class,
		"database.hostname":       "127.0.0.1",
		"database.port":           m.port,
		"database.user":           "root",
		"database.server.id":      strconv.Itoa(100 + m.replicas),
		"database.include.list":   "shop",
		"table.include.list":      qualified("shop", tables),
		"message.key.columns":     "shop.readings:id",
		"include.schema.changes":  "false",
		"schema.history.internal": "io.debezium.storage.kafka.history.KafkaSchemaHistory",

		"schema.history.internal.kafka.topic": m.flavor + "-" + m.port + "-" + name + "-history",
	}
}

func (m *mysql) create(table table) writer {
	return mysqlWriter{createSQLTable(m.t, m.db, table), m.compression}
}

type mysqlWriter struct {
	sqlWriter
	compression string
}

func (w mysqlWriter) load(rows ...row) int {
	name := w.t.Name()
	driver.RegisterReaderHandler(name, func() io.Reader { return asLines(rows) })
	defer driver.DeregisterReaderHandler(name)
	return w.exec("LOAD DATA LOCAL INFILE 'Reader::" + name + "' INTO TABLE " + w.table + " (id, state, note)")
}

func (w mysqlWriter) pack(body func()) {
	if w.compression != "" {
		w.exec("SET " + w.compression + " = ON")
		defer w.exec("SET " + w.compression + " = OFF")
	}
	w.transact(body)
}
