package cdc

import (
	"database/sql"
	"fmt"
	"strings"
	"testing"

	"example.com/kafka-dedup/integration/internal/capture"
	"example.com/kafka-dedup/integration/internal/harness"
)

// sqlWriter is the part of a writer that PostgreSQL, MySQL and MariaDB share.
type sqlWriter struct {
	t       *testing.T
	session *sql.Conn
	table   string
}

func createSQLTable(t *testing.T, db *sql.DB, table table) sqlWriter {
	session, err := db.Conn(t.Context())
	harness.Must(t, err)
	t.Cleanup(func() { _ = session.Close() })
	w, key := sqlWriter{t, session, table.name}, ""
	if table.primaryKey {
		key = "PRIMARY KEY"
	}
	w.exec(fmt.Sprintf("CREATE TABLE %s (id int NOT NULL %s, state varchar(40) NOT NULL, note varchar(40))", w.table, key))
	return w
}

// exec returns the number of rows that the statement changed.
func (w sqlWriter) exec(statement string) int {
	result, err := w.session.ExecContext(w.t.Context(), statement)
	if err != nil {
		w.t.Fatalf("%s: %v", statement, err)
	}
	count, err := result.RowsAffected()
	harness.Must(w.t, err)
	return int(count)
}

func (w sqlWriter) insert(rows ...row) int {
	var values []string
	for _, row := range rows {
		values = append(values, fmt.Sprintf("(%d, '%s', NULL)", row.id, row.state))
	}
	return w.exec("INSERT INTO " + w.table + " (id, state, note) VALUES " + strings.Join(values, ", "))
}

func (w sqlWriter) update(id int, state string) int {
	return w.exec(fmt.Sprintf("UPDATE %s SET state = '%s' WHERE id = %d", w.table, state, id))
}

// changeKey comes out as a delete and an insert.
func (w sqlWriter) changeKey(from, to int) int {
	return 2 * w.exec(fmt.Sprintf("UPDATE %s SET id = %d WHERE id = %d", w.table, to, from))
}

func (w sqlWriter) remove(id int) int {
	return w.exec(fmt.Sprintf("DELETE FROM %s WHERE id = %d", w.table, id))
}

func (w sqlWriter) truncate() int {
	w.exec("TRUNCATE TABLE " + w.table)
	return 1
}

func (w sqlWriter) addColumn(name string) {
	w.exec(fmt.Sprintf("ALTER TABLE %s ADD COLUMN %s int", w.table, name))
}

func (w sqlWriter) setDefault(note string) {
	w.exec(fmt.Sprintf("ALTER TABLE %s ALTER COLUMN note SET DEFAULT '%s'", w.table, note))
}

func (w sqlWriter) transact(body func()) {
	w.exec("BEGIN")
	body()
	w.exec("COMMIT")
}

func (w sqlWriter) rows() capture.Table {
	result, err := w.session.QueryContext(w.t.Context(), "SELECT id, state, coalesce(note, '') FROM "+w.table)
	harness.Must(w.t, err)
	defer result.Close()
	rows := capture.Table{}
	for result.Next() {
		var id int
		var row capture.Row
		harness.Must(w.t, result.Scan(&id, &row.State, &row.Note))
		rows[id] = row
	}
	harness.Must(w.t, result.Err())
	return rows
}

// asLines writes rows as the tab-separated text that COPY and LOAD DATA read.
func asLines(rows []row) *strings.Reader {
	var text strings.Builder
	for _, row := range rows {
		fmt.Fprintf(&text, "%d\t%s\t\\N\n", row.id, row.state)
	}
	return strings.NewReader(text.String())
}
