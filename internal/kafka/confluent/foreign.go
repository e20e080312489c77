package confluent

import (
	"cmp"
	"net/url"
	"slices"
	"strings"
)

const (
	leaveOut      = "leave it out"
	useCALocation = "export the certificates as PEM and set ssl.ca.location"
	useOIDC       = "for OAuth, set sasl.oauthbearer.method=oidc and sasl.oauthbearer.client.id, .client.secret and .token.endpoint.url"
)

// javaOnly says what to do about the settings of Java's clients that
// librdkafka lacks. A name that ends in a dot is a prefix.
var javaOnly = map[string]string{
	"sasl.jaas.config":                   "set sasl.username and sasl.password",
	"sasl.login.":                        useOIDC,
	"sasl.client.callback.handler.class": useOIDC,
	"ssl.truststore.":                    useCALocation,
	"ssl.truststore.certificates":        "set ssl.ca.pem",
	"ssl.keystore.type":                  "ssl.keystore.location must be PKCS#12; for PEM set ssl.certificate.location and ssl.key.location",
	"ssl.keystore.key":                   "set ssl.key.pem",
	"ssl.keystore.certificate.chain":     "set ssl.certificate.pem",
	"ssl.protocol":                       leaveOut,
	"ssl.enabled.protocols":              leaveOut,
	"ssl.provider":                       "set ssl.providers",
	"ssl.keymanager.algorithm":           leaveOut,
	"ssl.trustmanager.algorithm":         leaveOut,
	"key.serializer":                     leaveOut,
	"key.deserializer":                   leaveOut,
	"value.serializer":                   leaveOut,
	"value.deserializer":                 leaveOut,
	"partitioner.class":                  leaveOut,
	"interceptor.classes":                leaveOut,
	"metric.reporters":                   "metrics are served on the listen address",
	"config.providers":                   "write ${env:NAME} or ${file:PATH}, which need no provider",
	"max.poll.records":                   leaveOut,
	"max.block.ms":                       leaveOut,
	"default.api.timeout.ms":             "set socket.timeout.ms",
	"buffer.memory":                      "set the memory budget",
	"max.request.size":                   "set message.max.bytes",
	"fetch.max.wait.ms":                  "set fetch.wait.max.ms",
	"send.buffer.bytes":                  "set socket.send.buffer.bytes",
	"receive.buffer.bytes":               "set socket.receive.buffer.bytes",
	"application.id":                     "set the pipeline's name",
	"processing.guarantee":               leaveOut,
}

// javaAdvice returns what replaces a setting that only Java knows, or "".
func javaAdvice(name string) string {
	if advice := javaOnly[name]; advice != "" {
		return advice
	}
	for prefix, advice := range javaOnly {
		if strings.HasSuffix(prefix, ".") && strings.HasPrefix(name, prefix) {
			return advice
		}
	}
	return ""
}

// ForOtherClients reports whether a setting in a shared client.properties is
// meant for the file's other users: dedup fixes it, or it is not Kafka's.
func ForOtherClients(name string) bool {
	return whyFixed(name) != "" || name == "group.instance.id" ||
		strings.HasPrefix(name, "schema.registry.") || strings.HasPrefix(name, "basic.auth.")
}

var aliases = map[string]string{
	"metadata.broker.list":   "bootstrap.servers",
	"sasl.mechanisms":        "sasl.mechanism",
	"compression.codec":      "compression.type",
	"queue.buffering.max.ms": "linger.ms",
}

// SettingName returns one name for a setting that has two, so that the later
// of two values wins.
func SettingName(name string) string { return cmp.Or(aliases[name], name) }

var secretWords = []string{"password", "secret", "passphrase", "key.pem", "oauthbearer.config"}

// newCensor hides the values of secret settings in librdkafka's messages. It skips very
// short ones: hiding them inside ordinary words would reveal them.
func newCensor(settings map[string]string) *strings.Replacer {
	const minSecretBytes = 6
	var pairs []string
	for name, value := range settings {
		if address, err := url.Parse(value); name == tokenURLSetting && err == nil && address.User != nil {
			pairs = append(pairs, value, address.Redacted())
		}
		if !slices.ContainsFunc(secretWords, func(word string) bool { return strings.Contains(name, word) }) {
			continue
		}
		// A message may quote only the part that it could not parse.
		for _, part := range append([]string{value}, strings.Fields(value)...) {
			if len(part) >= minSecretBytes {
				pairs = append(pairs, part, "[hidden]")
			}
		}
	}
	return strings.NewReplacer(pairs...)
}
