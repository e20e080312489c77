package confluent

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestTokenFileOutlastsItsReplacement(t *testing.T) {
	path := filepath.Join(t.TempDir(), "token")
	file := newTokenFile(map[string]string{tokenURLSetting: "file://" + path})
	for _, step := range []struct {
		text, want string
		fails      bool
	}{
		{"", "", true},
		{"\ufeffa.b.c\r\n", "a.b.c", false},
		{"", "a.b.c", true},
		{`{"access_token": "hunter2"}`, "a.b.c", true},
		{"opaque==", "opaque==", false},
	} {
		if err := os.WriteFile(path, []byte(step.text), 0o600); err != nil {
			t.Fatal(err)
		}
		token, err := file.read()
		if token != step.want || (err != nil) != step.fails || err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q gives %q and %v", step.text, token, err)
		}
	}
}

func TestOAuthWithoutTokensIsRefused(t *testing.T) {
	for address, want := range map[string]string{
		"": "needs a source of tokens", "file://run/token": "three slashes", "file://" + t.TempDir() + "/none": "no such file",
	} {
		err := CheckSettings(map[string]string{"security.protocol": "sasl_ssl", "sasl.mechanism": "OAUTHBEARER", tokenURLSetting: address})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %q", address, err, want)
		}
	}
}

func TestPasswordInTheEndpointIsHidden(t *testing.T) {
	const address = "https://dedup:hunter2@login.invalid/token"
	shown := newCensor(map[string]string{tokenURLSetting: address}).Replace("no token from " + address)
	if strings.Contains(shown, "hunter2") || !strings.Contains(shown, "login.invalid") {
		t.Error(shown)
	}
}
