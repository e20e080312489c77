package cdc

import (
	"database/sql"
	"net/url"
	"testing"

	"github.com/jackc/pgx/v5/stdlib"

	"example.com/kafka-dedup/integration/internal/harness"
	"example.com/kafka-dedup/internal/testkit/testservers"
)

type postgres struct {
	t    *testing.T
	db   *sql.DB
	port string
}

func startPostgres(t *testing.T) database {
	db, address := testservers.StartPostgres(t, "wal_level=logical")
	parsed, err := url.Parse(address)
	harness.Must(t, err)
	_, err = db.ExecContext(t.Context(), "CREATE PUBLICATION dbz_publication FOR ALL TABLES")
	harness.Must(t, err)
	return postgres{t, db, parsed.Port()}
}

func (postgres) plugin() string { return "postgres" }

func (p postgres) connector(name string, tables []table) settings {
	return settings{
		"connector.class":     "io.debezium.connector.postgresql.PostgresConnector",
		"database.hostname":   "127.0.0.1",
		"database.port":       p.port,
		"database.user":       "test",
		"database.dbname":     "postgres",
		"plugin.name":         "pgoutput",
		"slot.name":           name,
		"table.include.list":  qualified("public", tables),
		"message.key.columns": "public.readings:id",
	}
}

func (p postgres) create(table table) writer {
	w := postgresWriter{createSQLTable(p.t, p.db, table)}
	if !table.primaryKey {
		w.exec("ALTER TABLE " + table.name + " REPLICA IDENTITY FULL")
	}
	return w
}

type postgresWriter struct{ sqlWriter }

// load uses COPY, whose rows share a position.
func (w postgresWriter) load(rows ...row) int {
	harness.Must(w.t, w.session.Raw(func(session any) error {
		_, err := session.(*stdlib.Conn).Conn().PgConn().CopyFrom(w.t.Context(), asLines(rows), "COPY "+w.table+" (id, state, note) FROM STDIN")
		return err
	}))
	return len(rows)
}

func (w postgresWriter) pack(body func()) { w.transact(body) }
