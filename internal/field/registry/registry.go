// Package registry fetches schemas from a Confluent-compatible Schema Registry.
package registry

import (
	"cmp"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"example.com/kafka-dedup/internal/config/setting"
)

const (
	// requestTimeout is short because a task is blocked meanwhile, and retries anyway.
	requestTimeout = 3 * time.Second
	maxAnswerBytes = 16 << 20
	maxReferences  = 1000
	// schemaNotFound is the registry's own code. A bare 404 may be a proxy's.
	schemaNotFound = 40403
)

// The types of a Schema.
const (
	Avro     = "AVRO"
	Protobuf = "PROTOBUF"
)

// ErrUnknown says that the registry answered, and has no schema of that id.
var ErrUnknown = errors.New("the registry has no such schema")

// Config says where the registry is. User and Password override those of a URL.
type Config struct {
	// URLs are separated by commas, and tried in order.
	URLs                  string
	User, Password, Token string
	TLS                   *tls.Config
}

// Schema is a schema with all that it refers to.
type Schema struct {
	Type string
	// Texts has each schema after those that it refers to. This schema is the last.
	Texts []string
}

// document is the registry's answer: a schema, or why there is none.
type document struct {
	Schema     string      `json:"schema"`
	Type       string      `json:"schemaType"`
	References []reference `json:"references"`
	ErrorCode  int         `json:"error_code"`
	Message    string      `json:"message"`
}

type reference struct {
	Subject string `json:"subject"`
	Version int    `json:"version"`
}

// Client is safe for concurrent use. It asks for each schema once.
type Client struct {
	config    Config
	servers   []*url.URL
	http      *http.Client
	documents Cache[document]
}

// New checks the configuration. It does not contact the registry.
func New(config Config) (*Client, error) {
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: config.TLS, IdleConnTimeout: time.Minute}
	c := &Client{config: config, http: &http.Client{
		Transport: transport, Timeout: requestTimeout,
		// Credentials go to the configured addresses alone.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	for address := range strings.SplitSeq(config.URLs, ",") {
		server, err := url.Parse(strings.TrimRight(strings.TrimSpace(address), "/"))
		if err != nil || server.Host == "" || server.RawQuery != "" || server.Scheme != "http" && server.Scheme != "https" {
			// The text may hold a password, so it is not repeated.
			return nil, errors.New("the schema registry's address must be a URL, as in https://registry.example.com:8081")
		}
		if config.TLS != nil && server.Scheme == "http" {
			return nil, errors.New("the schema registry has TLS settings, so its address must begin with https://")
		}
		c.servers = append(c.servers, server)
	}
	return c, nil
}

// ByID returns the schema that a number names.
func (c *Client) ByID(id uint32) (Schema, error) { return c.resolve(fmt.Sprint("/schemas/ids/", id)) }

// ByGUID returns the schema that 16 bytes name.
func (c *Client) ByGUID(g []byte) (Schema, error) {
	return c.resolve(fmt.Sprintf("/schemas/guids/%x-%x-%x-%x-%x", g[:4], g[4:6], g[6:8], g[8:10], g[10:]))
}

func (c *Client) resolve(path string) (Schema, error) {
	root, err := c.get(path)
	if err != nil {
		return Schema{}, err
	}
	texts, err := c.appendTexts(nil, root, map[reference]bool{})
	return Schema{Type: cmp.Or(root.Type, Avro), Texts: texts}, err
}

func (c *Client) appendTexts(texts []string, parent document, seen map[reference]bool) ([]string, error) {
	for _, next := range parent.References {
		if seen[next] {
			continue
		}
		if seen[next] = true; len(seen) > maxReferences {
			return nil, fmt.Errorf("a schema has more than %d references", maxReferences)
		}
		// A version that was deleted softly still describes old records.
		child, err := c.get(fmt.Sprintf("/subjects/%s/versions/%d?deleted=true", url.PathEscape(next.Subject), next.Version))
		if err == nil {
			texts, err = c.appendTexts(texts, child, seen)
		}
		if err != nil {
			return nil, err
		}
	}
	return append(texts, parent.Schema), nil
}

func (c *Client) get(path string) (document, error) {
	return c.documents.Get([]byte(path), func() (answer document, err error) {
		for _, server := range c.servers {
			var failure error
			if answer, failure = c.ask(server, path); failure == nil {
				return answer, nil
			}
			// A schema is unknown only if every server says so.
			if err == nil || errors.Is(err, ErrUnknown) {
				err = fmt.Errorf("schema registry %s: GET %s: %w", server.Host, path, failure)
			}
		}
		return answer, err
	})
}

func (c *Client) ask(server *url.URL, path string) (answer document, err error) {
	request, err := http.NewRequest(http.MethodGet, server.String()+path, nil)
	if err != nil {
		return answer, errors.Unwrap(err) // Without the URL and its password.
	}
	request.Header.Set("Accept", "application/vnd.schemaregistry.v1+json, application/json")
	if c.config.Token != "" {
		request.Header.Set("Authorization", "Bearer "+c.config.Token)
	} else if c.config.User != "" || c.config.Password != "" {
		request.SetBasicAuth(c.config.User, c.config.Password)
	}
	response, err := c.http.Do(request)
	if err != nil {
		return answer, errors.Unwrap(err)
	}
	defer response.Body.Close()
	err = json.NewDecoder(io.LimitReader(response.Body, maxAnswerBytes)).Decode(&answer)
	switch status := response.StatusCode; {
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		err := fmt.Errorf("%s; check the registry's user and password, or its token", response.Status)
		return answer, setting.About(err, setting.SchemaRegistryAuth, setting.SchemaRegistryToken)
	case status == http.StatusNotFound && answer.ErrorCode == schemaNotFound && strings.HasPrefix(path, "/schemas/"):
		return answer, ErrUnknown
	case status != http.StatusOK:
		return answer, fmt.Errorf("%s %.200q", response.Status, answer.Message)
	case err != nil || answer.Schema == "":
		return answer, errors.Join(setting.SchemaRegistry.Errorf("the answer holds no schema; check the registry's address"), err)
	}
	return answer, nil
}
