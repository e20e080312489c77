package cdc

import (
	"context"
	"errors"
	"net"
	"os/exec"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"example.com/kafka-dedup/integration/internal/capture"
	"example.com/kafka-dedup/integration/internal/harness"
	"example.com/kafka-dedup/internal/testkit/testbroker"
	"example.com/kafka-dedup/internal/testkit/testservers"
)

type mongoDB struct {
	t       *testing.T
	client  *mongo.Client
	address string
}

// startMongoDB starts a replica set of one, since a lone server has no change streams.
func startMongoDB(t *testing.T) database {
	address := testbroker.FreeAddress()
	_, port, _ := net.SplitHostPort(address)
	testservers.Start(t, exec.Command(need(t, "mongod"), "--dbpath", t.TempDir(), "--bind_ip", "127.0.0.1", "--port", port,
		"--nounixsocket", "--replSet", "test", "--oplogSize", "64", "--wiredTigerCacheSizeGB", "0.25", "--quiet"))
	client, err := mongo.Connect(options.Client().SetHosts([]string{address}).SetDirect(true).SetServerSelectionTimeout(harness.Patience))
	harness.Must(t, err)
	t.Cleanup(func() { _ = client.Disconnect(context.Background()) })
	admin := client.Database("admin")
	members := bson.M{"_id": "test", "members": bson.A{bson.M{"_id": 0, "host": address}}}
	harness.Must(t, admin.RunCommand(t.Context(), bson.M{"replSetInitiate": members}).Err())
	harness.Eventually(t, func() error {
		var hello struct {
			Primary bool `bson:"isWritablePrimary"`
		}
		if err := admin.RunCommand(t.Context(), bson.M{"hello": 1}).Decode(&hello); err != nil || hello.Primary {
			return err
		}
		return errors.New("MongoDB has no primary")
	})
	return mongoDB{t, client, address}
}

func (mongoDB) plugin() string { return "mongodb" }

func (m mongoDB) connector(_ string, tables []table) settings {
	return settings{
		"connector.class":           "io.debezium.connector.mongodb.MongoDbConnector",
		"mongodb.connection.string": "mongodb://" + m.address + "/?replicaSet=test",
		"collection.include.list":   qualified("shop", tables),
	}
}

func (m mongoDB) create(table table) writer {
	shop := m.client.Database("shop")
	harness.Must(m.t, shop.CreateCollection(m.t.Context(), table.name))
	return &mongoWriter{m.t, shop.Collection(table.name), m.t.Context()}
}

type mongoWriter struct {
	t          *testing.T
	collection *mongo.Collection
	// session carries the open transaction, if there is one.
	session context.Context
}

type document struct {
	ID    int    `bson:"_id"`
	State string `bson:"state"`
}

func (w *mongoWriter) insert(rows ...row) int {
	var documents []document
	for _, row := range rows {
		documents = append(documents, document{row.id, row.state})
	}
	_, err := w.collection.InsertMany(w.session, documents)
	harness.Must(w.t, err)
	return len(rows)
}

func (w *mongoWriter) load(rows ...row) int { return w.insert(rows...) }

func (w *mongoWriter) update(id int, state string) int {
	result, err := w.collection.UpdateByID(w.session, id, bson.M{"$set": bson.M{"state": state}})
	harness.Must(w.t, err)
	return int(result.ModifiedCount)
}

func (w *mongoWriter) changeKey(from, to int) int { return w.remove(from) + w.insert(row{to, "moved"}) }

func (w *mongoWriter) remove(id int) int { return w.removeAll(bson.M{"_id": id}) }

func (w *mongoWriter) truncate() int { return w.removeAll(bson.M{}) }

func (w *mongoWriter) removeAll(filter bson.M) int {
	result, err := w.collection.DeleteMany(w.session, filter)
	harness.Must(w.t, err)
	return int(result.DeletedCount)
}

// A collection has no schema to change.
func (*mongoWriter) addColumn(string)  {}
func (*mongoWriter) setDefault(string) {}

// transact opens none, because the changes of a transaction share a position.
func (*mongoWriter) transact(body func()) { body() }

func (w *mongoWriter) pack(body func()) {
	session, err := w.collection.Database().Client().StartSession()
	harness.Must(w.t, err)
	defer session.EndSession(w.t.Context())
	harness.Must(w.t, session.StartTransaction())
	w.session = mongo.NewSessionContext(w.t.Context(), session)
	body()
	w.session = w.t.Context()
	harness.Must(w.t, session.CommitTransaction(w.t.Context()))
}

func (w *mongoWriter) rows() capture.Table {
	cursor, err := w.collection.Find(w.session, bson.M{})
	harness.Must(w.t, err)
	var documents []document
	harness.Must(w.t, cursor.All(w.session, &documents))
	rows := capture.Table{}
	for _, document := range documents {
		rows[document.ID] = capture.Row{State: document.State}
	}
	return rows
}
