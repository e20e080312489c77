package field

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"example.com/kafka-dedup/internal/config/setting"
	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/internal/testkit/registrytest"
	"example.com/kafka-dedup/stream"
)

// recordA has the id A under the schema that withA registers.
var recordA = stream.Record{Value: []byte("\x00\x00\x00\x00\x01\x02A")}

func withA(r *registrytest.Registry) *registrytest.Registry {
	r.Register("a", recordSchema(`{"name":"id","type":"string"}`))
	return r
}

func serve(t *testing.T, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func TestErrorsAreMarkedWithTheirSettings(t *testing.T) {
	identify := func(ids Identifier, record stream.Record) error { return ids.Identify(&record, new(ID)) }
	answering := func(status int) error {
		url := serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }))
		return identify(ruleOf(t, Schemas{Registry: url}, "avro:id"), recordA)
	}
	_, noSchema := new(Parser).Rule([]string{"key-avro:id"})
	debezium := new(Parser).Debezium()
	for want, err := range map[string]error{
		"[schema-registry key-schema-file]":            noSchema,
		"[schema-registry]":                            answering(http.StatusOK),
		"[schema-registry-auth schema-registry-token]": answering(http.StatusUnauthorized),
		"[schema-registry unknown-schema-is-bad]":      identify(debezium, recordA),
		"[id changelog]":                               identify(debezium, keyed("1", change1(`"op":"u"`, `"vgtid":"5"`))),
	} {
		if got := fmt.Sprint(setting.Of(err)); got != want {
			t.Errorf("%v is about %s, want %s", err, got, want)
		}
	}
}

func expectA(t *testing.T, schemas Schemas, want string) {
	t.Helper()
	rule := ruleOf(t, schemas, "avro:id")
	got := idOf(rule, recordA)
	if waits := strings.HasPrefix(got, "wait: "); waits == (want == "A") || !strings.Contains(got, want) || strings.Contains(got, "secret") {
		t.Errorf("got %q, want %q", got, want)
	}
	if rule.String() != "avro:id" {
		t.Errorf("the rule's name, %v, depends on the registry", rule)
	}
}

func TestRegistryCredentials(t *testing.T) {
	basic := serve(t, withA(&registrytest.Registry{Authorization: "Basic bWU6c2VjcmV0"}))
	expectA(t, Schemas{Registry: basic + "/", User: "me", Password: "secret"}, "A")
	expectA(t, Schemas{Registry: strings.Replace(basic, "//", "//me:secret@", 1)}, "A")
	expectA(t, Schemas{Registry: strings.Replace(basic, "//", "//you:secret@", 1), UnknownIsBad: true}, "user and password")
	expectA(t, Schemas{Registry: serve(t, withA(&registrytest.Registry{Authorization: "Bearer secret"})), Token: "secret"}, "A")
}

func TestRegistryOverTLS(t *testing.T) {
	server := httptest.NewUnstartedServer(withA(new(registrytest.Registry)))
	server.TLS, server.Config.ErrorLog = &tls.Config{ClientAuth: tls.RequireAnyClientCert}, log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	trusted := x509.NewCertPool()
	trusted.AddCert(server.Certificate())
	expectA(t, Schemas{Registry: server.URL}, "certificate")
	expectA(t, Schemas{Registry: server.URL, TLS: &tls.Config{RootCAs: trusted}}, "schema registry")
	expectA(t, Schemas{Registry: server.URL, TLS: &tls.Config{RootCAs: trusted, Certificates: server.TLS.Certificates}}, "A")
}

func TestNoFailureOfTheRegistryMakesARecordBad(t *testing.T) {
	for _, status := range []int{200, 302, 401, 403, 404, 429, 500, 503} {
		failing := new(registrytest.Registry)
		failing.FailWith.Store(int32(status))
		url := serve(t, failing)
		expectA(t, Schemas{Registry: url, UnknownIsBad: true}, "schema registry")
		expectA(t, Schemas{Registry: serve(t, new(registrytest.Registry)) + "," + url, UnknownIsBad: true}, "schema registry")
		expectA(t, Schemas{Registry: url + ", " + serve(t, withA(new(registrytest.Registry)))}, "A")
	}
	for want, schema := range map[string]registrytest.Schema{
		"is not defined": {Text: `"Nothing"`},
		"404":            {Text: `"Gone"`, References: []byte(`[{"name":"Gone","subject":"gone","version":1}]`)},
	} {
		broken := new(registrytest.Registry)
		broken.Register("a", schema)
		expectA(t, Schemas{Registry: serve(t, broken), UnknownIsBad: true}, want)
	}
}

func TestUnknownSchemaIsWaitedForUnlessItIsBad(t *testing.T) {
	late := new(registrytest.Registry)
	schemas := Schemas{Registry: serve(t, late)}
	expectA(t, schemas, "treat unknown schemas as bad records")
	schemas.UnknownIsBad = true
	rule := ruleOf(t, schemas, "avro:id")
	if err := rule.Identify(&recordA, new(ID)); !errors.Is(err, ErrUnknownSchema) {
		t.Errorf("got %v", err)
	}
	withA(late)
	expect.Eventually(t, "the schema to be known", func() bool { return idOf(rule, recordA) == "A" })
}

func TestSchemaIsFetchedOnceForAllWorkers(t *testing.T) {
	counting := withA(new(registrytest.Registry))
	rule := ruleOf(t, Schemas{Registry: serve(t, counting)}, "avro:id")
	var workers sync.WaitGroup
	for range 8 {
		workers.Go(func() {
			if got := idOf(rule, recordA); got != "A" {
				t.Errorf("got %q", got)
			}
		})
	}
	if workers.Wait(); counting.Requests.Load() != 1 {
		t.Errorf("%d requests", counting.Requests.Load())
	}
}

func TestSchemaOfAnotherFormatIsBad(t *testing.T) {
	c := newConfluent(t)
	withA(c.Registry)
	c.expect("proto:id", stream.Record{Value: []byte("\x00\x00\x00\x00\x01\x00\x0a\x01A")}, errOtherFormat)
}

func TestFaultyAddressIsRefusedWithoutRepeatingIt(t *testing.T) {
	for _, schemas := range []Schemas{{Registry: "me:secret@registry:8081"}, {Registry: "http://a,"}, {Registry: "http://a", TLS: new(tls.Config)}} {
		if _, err := NewParser(schemas); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s gives %v", schemas.Registry, err)
		}
	}
}

func TestPayloadPastTheLimitIsBad(t *testing.T) {
	c := newConfluent(t)
	record := stream.Record{Value: make([]byte, maxPayloadBytes+1)}
	for _, ids := range []Identifier{c.rule("json:id"), c.rule("content"), c.rule("avro:id"), c.rule("proto:id"), CloudEvents{}, new(Parser).Debezium()} {
		if got := idOf(ids, record); got != errTooLarge.Error() {
			t.Errorf("%v gives %q", ids, got)
		}
	}
}
