package integration

import (
	"crypto/rand"
	"fmt"
	"maps"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"example.com/kafka-dedup/integration/internal/harness"
	"example.com/kafka-dedup/internal/testkit/testbroker"
)

// secured is a broker with ACLs on, and listeners for mutual TLS and for SASL
// over TLS. The tests' own clients are super users on a third.
type secured struct {
	*harness.Broker
	authority       *testbroker.Authority
	mutualTLS, sasl string
	// password is every user's.
	password string
}

// plainUser is the one user of SASL PLAIN, whose users are part of the broker's settings.
const plainUser = "plain"

func TestSecuredCluster(t *testing.T) {
	t.Parallel()
	s := startSecured(t)
	for _, part := range []struct {
		name string
		test func(*testing.T)
	}{
		{"tokens", s.testTokensAreRenewed},
		{"logins", s.testLogins},
		{"refusals", s.testRefusals},
		{"enough", s.testDocumentedACLsAreEnough},
		{"growth", s.testGrowthNamesWhatIsLacking},
		{"literal", s.testLiteralTransactionalIDs},
		{"missing", s.testEachMissingACLIsNamed},
		{"revoked", s.testRevokedACLIsWaitedFor},
		{"trimming", s.testStateTopicIsTrimmed},
		{"compacted-input", s.testCompactedInputWithoutStateTopic},
		{"compacted-output", s.testCompactedOutputWithoutStateTopic},
	} {
		t.Run(part.name, func(t *testing.T) {
			t.Parallel()
			part.test(t)
		})
	}
}

func startSecured(t *testing.T) *secured {
	authority, err := testbroker.NewAuthority(t.TempDir())
	harness.Must(t, err)
	identity, err := authority.Issue("broker")
	harness.Must(t, err)
	s := &secured{authority: authority, mutualTLS: testbroker.FreeAddress(), sasl: testbroker.FreeAddress(), password: rand.Text()}
	s.Broker = harness.StartBroker(t, testbroker.Options{Configure: func(_ *testbroker.Node, settings map[string]string) {
		const listener, module = "listener.name.sasl_ssl.", "org.apache.kafka.common.security."
		settings["listeners"] += ",SSL://" + s.mutualTLS + ",SASL_SSL://" + s.sasl
		settings["advertised.listeners"] += ",SSL://" + s.mutualTLS + ",SASL_SSL://" + s.sasl
		settings["listener.security.protocol.map"] += ",SSL:SSL,SASL_SSL:SASL_SSL"
		maps.Copy(settings, map[string]string{
			"authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer", "super.users": "User:ANONYMOUS",
			"ssl.keystore.type": "PEM", "ssl.keystore.location": identity,
			"ssl.truststore.type": "PEM", "ssl.truststore.location": authority.File,
			"listener.name.ssl.ssl.client.auth": "required", "ssl.principal.mapping.rules": "RULE:^CN=(.*)$/$1/",
			"sasl.enabled.mechanisms":                   "PLAIN,SCRAM-SHA-512,OAUTHBEARER",
			listener + "plain.sasl.jaas.config":         fmt.Sprintf("%splain.PlainLoginModule required user_%s=%q;", module, plainUser, s.password),
			listener + "scram-sha-512.sasl.jaas.config": module + "scram.ScramLoginModule required;",
			// This validator checks a token's expiry, but no signature.
			listener + "oauthbearer.sasl.jaas.config": module + `oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";`,
			// With any limit here, a session ends when its token does.
			"connections.max.reauth.ms": "3600000",
		})
	}})
	return s
}

// withSettings returns a variant with librdkafka settings.
func withSettings(p *harness.Pipeline, settings ...string) *harness.Pipeline {
	for _, setting := range settings {
		p = p.With("-X", setting)
	}
	return p
}

func (s *secured) overSASL(p *harness.Pipeline, mechanism string, settings ...string) *harness.Pipeline {
	p = withSettings(p, "security.protocol=sasl_ssl", "ssl.ca.location="+s.authority.File, "sasl.mechanism="+mechanism)
	p.Brokers = s.sasl
	return withSettings(p, settings...)
}

func (s *secured) withPassword(p *harness.Pipeline, mechanism, user, password string) *harness.Pipeline {
	p = s.overSASL(p, mechanism, "sasl.username="+user)
	p.Env = append(p.Env, "DEDUP_X_SASL_PASSWORD="+password)
	return p
}

// withSCRAM creates a user with the pipeline's name, and logs in as it.
func (s *secured) withSCRAM(t *testing.T, p *harness.Pipeline) *harness.Pipeline {
	t.Helper()
	ctx := harness.Context(t)
	altered, err := s.Admin.AlterUserSCRAMs(ctx, nil, []kadm.UpsertSCRAM{{User: p.Name, Mechanism: kadm.ScramSha512, Iterations: 4096, Password: s.password}})
	harness.Must(t, err, altered.Error())
	harness.Eventually(t, func() error {
		described, err := s.Admin.DescribeUserSCRAMs(ctx, p.Name)
		if err != nil {
			return err
		}
		return described.Error()
	})
	return s.withPassword(p, "SCRAM-SHA-512", p.Name, s.password)
}

// withCertificate logs in as the user with the pipeline's name, if there is an issuer.
func (s *secured) withCertificate(t *testing.T, p *harness.Pipeline, issuer *testbroker.Authority) *harness.Pipeline {
	t.Helper()
	p = withSettings(p, "security.protocol=ssl", "ssl.ca.location="+s.authority.File)
	p.Brokers = s.mutualTLS
	if issuer == nil {
		return p
	}
	identity, err := issuer.Issue(p.Name)
	harness.Must(t, err)
	return withSettings(p, "ssl.certificate.location="+identity, "ssl.key.location="+identity)
}
