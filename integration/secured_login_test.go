package integration

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.com/kafka-dedup/integration/internal/harness"
	"example.com/kafka-dedup/internal/testkit/testbroker"
)

// tokenHeader starts every token: {"alg":"none"}.
const tokenHeader = "eyJhbGciOiJub25lIn0."

func newToken(user string, life time.Duration) string {
	claims := fmt.Appendf(nil, `{"sub":%q,"exp":%d}`, user, time.Now().Add(life).Unix())
	return tokenHeader + base64.RawURLEncoding.EncodeToString(claims) + "."
}

// withOIDC logs in through a token endpoint that wants the cluster's password.
func (s *secured) withOIDC(t *testing.T, p *harness.Pipeline, secret string, life time.Duration) *harness.Pipeline {
	endpoint := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if user, given, _ := r.BasicAuth(); given == s.password && r.FormValue("grant_type") == "client_credentials" {
			fmt.Fprintf(w, `{"access_token":%q}`, newToken(user, life))
			return
		}
		w.WriteHeader(http.StatusUnauthorized)
		fmt.Fprint(w, `{"error":"invalid_client"}`)
	}))
	t.Cleanup(endpoint.Close)
	p = s.overSASL(p, "OAUTHBEARER", "sasl.oauthbearer.method=oidc", "sasl.oauthbearer.token.endpoint.url="+endpoint.URL, "sasl.oauthbearer.client.id="+p.Name)
	p.Env = append(p.Env, "DEDUP_X_SASL_OAUTHBEARER_CLIENT_SECRET="+secret, "no_proxy=127.0.0.1")
	return p
}

// withTokenFile logs in with a file that gets a new token several times a second.
func (s *secured) withTokenFile(t *testing.T, p *harness.Pipeline, life time.Duration) *harness.Pipeline {
	file, stopped := filepath.Join(t.TempDir(), "token"), make(chan struct{})
	renew := func() {
		if os.WriteFile(file+".new", []byte(newToken(p.Name, life)+"\r\n"), 0o600) != nil || os.Rename(file+".new", file) != nil {
			t.Error("the token file cannot be written")
		}
	}
	renew()
	go func() {
		defer close(stopped)
		for ; t.Context().Err() == nil; time.Sleep(200 * time.Millisecond) {
			renew()
		}
	}()
	t.Cleanup(func() { <-stopped })
	return s.overSASL(p, "OAUTHBEARER", "sasl.oauthbearer.token.endpoint.url=file://"+file)
}

type login func(*testing.T, *harness.Pipeline) *harness.Pipeline

// each runs a test for each way to log in, on a pipeline whose users have their ACLs.
func (s *secured) each(t *testing.T, logins map[string]login, test func(*testing.T, *harness.Pipeline)) {
	for name, login := range logins {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := s.New(t, 2)
			s.grant(t, p.Name, documentedACLs(t, p, "Always")...)
			test(t, login(t, p))
		})
	}
}

func (s *secured) testTokensAreRenewed(t *testing.T) {
	const life = 12 * time.Second
	s.each(t, map[string]login{
		"oidc": func(t *testing.T, p *harness.Pipeline) *harness.Pipeline { return s.withOIDC(t, p, s.password, life) },
		"file": func(t *testing.T, p *harness.Pipeline) *harness.Pipeline { return s.withTokenFile(t, p, life) },
	}, func(t *testing.T, p *harness.Pipeline) {
		p.Send("A B/1")
		process := p.Start()
		p.WaitCaughtUp()
		time.Sleep(life + time.Second) // Only time makes the tokens in use expire.
		p.Send("A C B/1 D/1")
		p.WaitCaughtUp()
		if hosts := p.Elsewhere().Command("reset", "--yes").WaitExit(1).Lines("is running on"); len(hosts) == 0 {
			t.Error("the member has dropped out of its group")
		}
		process.Stop()
		p.Expect("A C B/1 D/1")
	})
}

// testLogins also rebuilds a store, which takes clients of its own, and looks
// for the secrets in all that the processes leave.
func (s *secured) testLogins(t *testing.T) {
	s.each(t, map[string]login{
		"mutual TLS": func(t *testing.T, p *harness.Pipeline) *harness.Pipeline { return s.withCertificate(t, p, s.authority) },
		"SCRAM":      s.withSCRAM,
		"OIDC": func(t *testing.T, p *harness.Pipeline) *harness.Pipeline {
			return s.withOIDC(t, p, s.password, time.Hour)
		},
		"token file": func(t *testing.T, p *harness.Pipeline) *harness.Pipeline { return s.withTokenFile(t, p, time.Hour) },
		"PLAIN": func(t *testing.T, p *harness.Pipeline) *harness.Pipeline {
			s.grant(t, plainUser, documentedACLs(t, p, "Always")...)
			return s.withPassword(p, "PLAIN", plainUser, s.password)
		},
	}, func(t *testing.T, p *harness.Pipeline) {
		p.Send("A B/1")
		p.RunToEnd()
		p.LoseDisk()
		backups, address := t.TempDir(), testbroker.FreeAddress()
		p = p.With("--backup-to", backups, "--log-level", "debug", "-X", "debug=all")
		p.Send("A C B/1")
		process := p.Start("--listen", address)
		p.Expect("A C B/1")
		backup, check := p.Command("backup").WaitExit(0), p.Command("check").WaitExit(0)
		shown := []string{backup.Log(), backup.Stdout(), check.Log(), check.Stdout()}
		for _, route := range []string{"/", "/page/data.json", "/metrics", "/healthz", "/readyz"} {
			shown = append(shown, pageText(t, "http://"+address+route))
		}
		shown = append(shown, process.Stop().WaitLog("level=DEBUG", "librdkafka").Log(), treeText(t, backups), treeText(t, p.StateDir))
		expectNoSecret(t, strings.Join(shown, "\n"), s.password, tokenHeader, "PRIVATE KEY")
	})
}

func (s *secured) testRefusals(t *testing.T) {
	stranger, err := testbroker.NewAuthority(t.TempDir())
	harness.Must(t, err)
	p, wrong := s.New(t, 1).With("--log-level", "debug"), rand.Text()
	scram := s.withSCRAM(t, p)
	misnamed := withSettings(scram, "broker.address.family=v4")
	misnamed.Brokers = strings.Replace(s.sasl, "127.0.0.1", "localhost", 1)
	const untrusted, password = "certificate is not trusted", "wrong user name or password"
	cases := []struct {
		want     string
		pipeline *harness.Pipeline
		process  *harness.Process
	}{
		{want: untrusted, pipeline: withSettings(scram, "ssl.ca.location="+stranger.File)},
		{want: untrusted, pipeline: misnamed},
		{want: "wants a client certificate", pipeline: s.withCertificate(t, p, nil)},
		{want: "wants a client certificate", pipeline: s.withCertificate(t, p, stranger)},
		{want: password, pipeline: s.withPassword(p, "PLAIN", plainUser, wrong)},
		{want: password, pipeline: s.withPassword(p, "SCRAM-SHA-512", p.Name, wrong)},
		{want: "does not offer this sasl.mechanism", pipeline: s.withPassword(p, "SCRAM-SHA-256", p.Name, wrong)},
		{want: "does not use SASL", pipeline: withSettings(s.withCertificate(t, scram, s.authority), "security.protocol=sasl_ssl")},
		{want: "token endpoint refuses the client", pipeline: s.withOIDC(t, p, wrong, time.Hour)},
		{want: "refuses the OAuth token", pipeline: s.withTokenFile(t, p, -time.Hour)},
	}
	for i := range cases {
		cases[i].process = cases[i].pipeline.Elsewhere().Start()
	}
	for _, c := range cases {
		if len(c.process.WaitExit(1).Lines("dedup: connecting to", c.want)) == 0 {
			t.Errorf("the error does not say %q:\n%s", c.want, c.process.Lines("dedup: "))
		}
		expectNoSecret(t, c.process.Log(), s.password, wrong, tokenHeader)
	}
}

func expectNoSecret(t *testing.T, text string, secrets ...string) {
	t.Helper()
	for _, secret := range secrets {
		if at := strings.Index(text, secret); at >= 0 {
			t.Errorf("a secret is shown: %q", text[max(at-200, 0):at+len(secret)])
		}
	}
}

func pageText(t *testing.T, url string) string {
	t.Helper()
	response, err := http.Get(url)
	harness.Must(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode == http.StatusNotFound {
		t.Fatalf("%s: %s (%v)", url, response.Status, err)
	}
	return string(body)
}

// treeText returns the names and contents of the files in a directory, which must have some.
func treeText(t *testing.T, dir string) (text string) {
	t.Helper()
	harness.Must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := os.ReadFile(path)
		text += path + string(content)
		return err
	}))
	if text == "" {
		t.Fatalf("%s has no files", dir)
	}
	return text
}
