package confluent

import (
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	ckafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"example.com/kafka-dedup/internal/config"
)

const (
	tokenURLSetting    = "sasl.oauthbearer.token.endpoint.url"
	tokenMethodSetting = "sasl.oauthbearer.method"
	// tokenLease is the lifetime that librdkafka is told, whatever the token's
	// own. It only decides when a client asks again, so it is how soon a changed
	// file is noticed. The broker says when a connection must log in again.
	tokenLease = 2 * time.Second
)

// bearerToken is the syntax of RFC 7628.
var bearerToken = regexp.MustCompile(`^[A-Za-z0-9._~+/-]+=*$`)

// tokenFile is an OAuth token that something else keeps fresh. A file URL as
// the token endpoint names it, as it does for Java's clients.
type tokenFile struct {
	path       string
	extensions map[string]string
	// last is the last good token. It is used while the file is being replaced.
	last atomic.Pointer[string]
}

// newTokenFile returns nil if the settings name none.
func newTokenFile(settings map[string]string) *tokenFile {
	address, err := url.Parse(settings[tokenURLSetting])
	if err != nil || address.Scheme != "file" {
		return nil
	}
	file := &tokenFile{path: address.Host + address.Path + address.Opaque, extensions: map[string]string{}}
	for extension := range strings.SplitSeq(settings["sasl.oauthbearer.extensions"], ",") {
		if name, value, ok := strings.Cut(extension, "="); ok {
			file.extensions[strings.TrimSpace(name)] = strings.TrimSpace(value)
		}
	}
	return file
}

// read returns the last good token, or "", along with any error.
func (f *tokenFile) read() (token string, err error) {
	text, err := config.ReadText(f.path)
	if token = strings.TrimSpace(text); err == nil && bearerToken.MatchString(token) {
		f.last.Store(&token)
		return token, nil
	}
	if err == nil {
		err = fmt.Errorf("%s must hold one token and nothing else", f.path)
	}
	if err = fmt.Errorf("the token file cannot be used: %w", err); f.last.Load() == nil {
		return "", err
	}
	return *f.last.Load(), err
}

// hide removes the settings that would make librdkafka treat the file as a server.
func (f *tokenFile) hide(config ckafka.ConfigMap) {
	if f != nil {
		delete(config, tokenURLSetting)
		delete(config, tokenMethodSetting)
	}
}

func usesOAuth(settings map[string]string) bool {
	return strings.EqualFold(mechanism(settings), "OAUTHBEARER")
}

// checkTokenSource refuses OAuth settings under which no token would ever come.
func checkTokenSource(settings map[string]string) error {
	switch file := newTokenFile(settings); {
	case file != nil && !filepath.IsAbs(file.path):
		return errors.New(tokenURLSetting + ": a file URL has three slashes and an absolute path, as in file:///run/secrets/token")
	case file != nil:
		_, err := file.read()
		return err
	case usesOAuth(settings) && !strings.EqualFold(settings[tokenMethodSetting], "oidc") && settings["enable.sasl.oauthbearer.unsecure.jwt"] == "":
		return errors.New("OAUTHBEARER needs a source of tokens: " + useOIDC + "; or set only the last, to the file:/// URL of a token")
	}
	return nil
}

// tokenTaker is a consumer or a producer.
type tokenTaker interface {
	SetOAuthBearerToken(ckafka.OAuthBearerToken) error
	SetOAuthBearerTokenFailure(string) error
}

// serve handles an event of any librdkafka client, which must stay open
// meanwhile. Tokens from an OIDC server never pass here: librdkafka fetches
// them on a thread of its own.
func (c *Client) serve(client tokenTaker, event ckafka.Event) {
	if _, wanted := event.(ckafka.OAuthBearerTokenRefresh); !wanted || c.token == nil {
		c.health.observe(event)
		return
	}
	token, err := c.token.read()
	if err != nil {
		c.health.observe(ckafka.NewError(ckafka.ErrAuthentication, err.Error(), false))
	}
	err = client.SetOAuthBearerToken(ckafka.OAuthBearerToken{
		TokenValue: token, Expiration: time.Now().Add(tokenLease), Principal: c.options.Name, Extensions: c.token.extensions,
	})
	if err != nil {
		_ = client.SetOAuthBearerTokenFailure(err.Error()) // That reports it and asks again, unless the client has closed.
	}
}
