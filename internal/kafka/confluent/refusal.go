package confluent

import (
	"cmp"
	"errors"
	"regexp"
	"strings"

	ckafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"example.com/kafka-dedup/internal/kafka"
)

// refusals explain the connection errors that retrying does not fix. librdkafka gives
// temporary errors the same codes, so they are matched by text. The first match counts.
var refusals = []struct {
	text    *regexp.Regexp
	meaning string
}{
	{regexp.MustCompile(`certificate verify failed`),
		"the broker's certificate is not trusted: it must be in date, name the host that is dialled, and come from a CA in ssl.ca.location"},
	{regexp.MustCompile(`alert (bad certificate|certificate (required|unknown|expired|revoked)|unknown ca)`),
		"the broker wants a client certificate that it trusts: check ssl.certificate.location and ssl.key.location"},
	{regexp.MustCompile(`Unsupported SASL mechanism`),
		"the broker does not offer this sasl.mechanism"},
	{regexp.MustCompile(`Request not valid in current SASL state`),
		"the broker expects no login: its port does not use SASL (check security.protocol), or a token is expiring without a successor"},
	{regexp.MustCompile(`OAUTHBEARER token.*(invalid_client|unauthorized_client|invalid_scope|access_denied)`),
		"the token endpoint refuses the client: check sasl.oauthbearer.client.id, .client.secret and .scope"},
	{regexp.MustCompile(`(?i)invalid_token|insufficient_scope|OAUTHBEARER authentication failed`),
		"the broker refuses the OAuth token: check its expiry, issuer, audience and scope"},
	{regexp.MustCompile(`(?i)SASL authentication error: .*(authentication failed|invalid credentials)`),
		"wrong user name or password: check sasl.username and sasl.password"},
}

// refusal returns a connection's error with its meaning, or nil if it may be temporary.
func refusal(err error) error {
	for _, known := range refusals {
		if known.text.MatchString(err.Error()) {
			return errors.New(known.meaning + ": " + err.Error())
		}
	}
	return nil
}

// Refusal returns why a broker and this client last refused each other, or nil.
// Unlike an outage, that is not worth waiting for at a start.
func (c *Client) Refusal() error {
	c.health.mutex.Lock()
	defer c.health.mutex.Unlock()
	return c.health.refused
}

var deniedResources = map[ckafka.ErrorCode]kafka.Resource{
	ckafka.ErrTopicAuthorizationFailed:           kafka.TopicResource,
	ckafka.ErrGroupAuthorizationFailed:           kafka.GroupResource,
	ckafka.ErrTransactionalIDAuthorizationFailed: kafka.TransactionResource,
}

// needing turns a broker's denial, which names only a kind of resource, into
// the permissions of that kind among those that the request needed.
func needing(err error, needs ...kafka.Permission) error {
	cause, _ := errors.AsType[ckafka.Error](err)
	var denied kafka.Denied
	for _, need := range needs {
		if need.Resource == deniedResources[cause.Code()] {
			denied = append(denied, need)
		}
	}
	if denied == nil {
		return err
	}
	return denied
}

func onGroup(name string) kafka.Permission {
	return kafka.Permission{Operation: kafka.Read, Resource: kafka.GroupResource, Name: name}
}

func onTransactions(id string) kafka.Permission {
	return kafka.Permission{Operation: kafka.Write, Resource: kafka.TransactionResource, Name: id}
}

// onOffsets is what joining the group, and reading or committing its offsets, needs.
func (c *Client) onOffsets() []kafka.Permission {
	return []kafka.Permission{onGroup(c.options.Name), kafka.OnTopic(kafka.Read, c.options.Input)}
}

func mechanism(settings map[string]string) string {
	return cmp.Or(settings["sasl.mechanism"], settings["sasl.mechanisms"])
}

// Protection is how the settings guard a connection.
type Protection struct {
	TLS bool
	// Unverified names the setting that turns off the check of the broker's identity, if any.
	Unverified string
	// Mechanism is SASL's, or "".
	Mechanism string
	// Unused says that there are credentials or a CA, but no protocol that uses them.
	Unused bool
}

// ProtectionOf reads librdkafka's settings.
func ProtectionOf(settings map[string]string) (p Protection) {
	protocol := strings.ToLower(settings["security.protocol"])
	p.TLS = strings.HasSuffix(protocol, "ssl")
	if strings.HasPrefix(protocol, "sasl_") {
		p.Mechanism = strings.ToUpper(mechanism(settings))
	}
	p.Unused = p.Mechanism == "" && mechanism(settings)+settings["sasl.username"] != "" || !p.TLS && settings["ssl.ca.location"] != ""
	if strings.EqualFold(settings["ssl.endpoint.identification.algorithm"], "none") {
		p.Unverified = "ssl.endpoint.identification.algorithm"
	}
	switch strings.ToLower(settings["enable.ssl.certificate.verification"]) {
	case "false", "f", "0":
		p.Unverified = "enable.ssl.certificate.verification"
	}
	return p
}
