package cdc

import (
	"testing"

	"example.com/kafka-dedup/integration/internal/capture"
)

// A setup is a database and the connectors that read it.
type setup struct {
	name  string
	start func(*testing.T) database
	// forms begins with the connector's defaults.
	forms []form
}

var (
	postgresSetup = setup{"postgres", startPostgres, []form{
		plain(allTables...), withSchemas, cloudEvents,
		flattened("fields", "op,table,source.ts_ms,lsn", accounts, drafts, readings), flattened("headers", "op,table,source.ts_ms,lsn", accounts),
	}}
	setups = []setup{
		postgresSetup,
		{"mysql", startMySQL, []form{plain(allTables...), cloudEvents, flattened("fields", "op,table,source.ts_ms,file,pos,row", accounts, drafts)}},
		{"mariadb", startMariaDB, []form{plain(allTables...)}},
		{"mongodb", startMongoDB, []form{plain(accounts, drafts)}},
	}

	withSchemas = form{"schemas", capture.Envelope, []table{accounts}, settings{
		"key.converter":                  "org.apache.kafka.connect.json.JsonConverter",
		"value.converter":                "org.apache.kafka.connect.json.JsonConverter",
		"key.converter.schemas.enable":   "true",
		"value.converter.schemas.enable": "true",
	}}
	cloudEvents = form{"cloudevents", capture.CloudEvent, []table{accounts}, settings{
		"value.converter":                      "io.debezium.converters.CloudEventsConverter",
		"value.converter.serializer.type":      "json",
		"value.converter.data.serializer.type": "json",
		"value.converter.json.schemas.enable":  "false",
	}}
)

func plain(tables ...table) form { return form{"plain", capture.Envelope, tables, settings{}} }

// flattened adds the position to the row's "fields" or to the record's "headers".
func flattened(place, position string, tables ...table) form {
	return form{"flat_" + place, capture.Flat, tables, settings{
		"transforms":                     "unwrap",
		"transforms.unwrap.type":         "io.debezium.transforms.ExtractNewRecordState",
		"transforms.unwrap.add." + place: position,

		"transforms.unwrap.delete.tombstone.handling.mode": "rewrite-with-tombstone",
	}}
}
