// Package registrytest is a Schema Registry for tests and benchmarks: the part
// of the published REST API that serializers and readers use.
package registrytest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
)

// Schema is a registered schema, as the API writes it.
type Schema struct {
	Text       string          `json:"schema"`
	Type       string          `json:"schemaType,omitempty"`
	References json.RawMessage `json:"references,omitempty"`
	ID         int             `json:"id"`
	GUID       string          `json:"guid"`
	Subject    string          `json:"subject"`
	Version    int             `json:"version"`
}

// Registry is an http.Handler. The zero value is empty and open to all.
type Registry struct {
	// Authorization is the header that requests must have, if it is not empty.
	Authorization string
	// FailWith is a status that answers every request, if it is not zero.
	FailWith atomic.Int32
	Requests atomic.Int32

	mutex   sync.Mutex
	schemas []Schema
}

// Register adds a version to a subject, unless it has that text already. Ids
// count from 1.
func (r *Registry) Register(subject string, schema Schema) Schema {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	schema.Subject, schema.Version, schema.ID = subject, 1, len(r.schemas)+1
	for _, known := range r.schemas {
		if known.Subject == subject && known.Text == schema.Text {
			return known
		} else if known.Subject == subject {
			schema.Version++
		}
	}
	if schema.Type == "AVRO" {
		schema.Type = "" // The default is left out.
	}
	schema.GUID = fmt.Sprintf("0a1b2c3d-4e5f-4071-8293-%012x", schema.ID)
	r.schemas = append(r.schemas, schema)
	return schema
}

func (r *Registry) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	r.Requests.Add(1)
	switch status := int(r.FailWith.Load()); {
	case status != 0:
		http.Error(w, http.StatusText(status), status)
	case r.Authorization != "" && request.Header.Get("Authorization") != r.Authorization:
		refuse(w, http.StatusUnauthorized, 401)
	default:
		r.routes().ServeHTTP(w, request)
	}
}

func (r *Registry) routes() *http.ServeMux {
	routes := http.NewServeMux()
	routes.Handle("GET /schemas/ids/{id}", r.finder(40403, func(s Schema, q *http.Request) bool { return strconv.Itoa(s.ID) == q.PathValue("id") }))
	routes.Handle("GET /schemas/guids/{guid}", r.finder(40403, func(s Schema, q *http.Request) bool { return s.GUID == q.PathValue("guid") }))
	routes.Handle("GET /subjects/{subject}/versions/{version}", r.finder(40402, func(s Schema, q *http.Request) bool {
		return s.Subject == q.PathValue("subject") && slices.Contains([]string{"latest", strconv.Itoa(s.Version)}, q.PathValue("version"))
	}))
	routes.HandleFunc("POST /subjects/{subject}/versions", r.post)
	routes.HandleFunc("POST /subjects/{subject}", r.post)
	routes.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { refuse(w, http.StatusNotFound, 404) })
	return routes
}

func (r *Registry) finder(missingCode int, matches func(Schema, *http.Request) bool) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		r.mutex.Lock()
		defer r.mutex.Unlock()
		for _, schema := range slices.Backward(r.schemas) {
			if matches(schema, request) {
				answer(w, schema)
				return
			}
		}
		refuse(w, http.StatusNotFound, missingCode)
	}
}

// post serves a look-up as well, since serializers look up only what they have registered.
func (r *Registry) post(w http.ResponseWriter, request *http.Request) {
	var schema Schema
	if err := json.NewDecoder(request.Body).Decode(&schema); err != nil {
		refuse(w, http.StatusUnprocessableEntity, 42201)
		return
	}
	answer(w, r.Register(request.PathValue("subject"), schema))
}

func answer(w http.ResponseWriter, schema Schema) {
	w.Header().Set("Content-Type", "application/vnd.schemaregistry.v1+json")
	_ = json.NewEncoder(w).Encode(schema) // A client that has gone needs no answer.
}

func refuse(w http.ResponseWriter, status, code int) {
	w.WriteHeader(status)
	fmt.Fprintf(w, `{"error_code":%d,"message":%q}`, code, http.StatusText(status))
}
