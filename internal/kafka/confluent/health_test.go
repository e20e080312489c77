package confluent

import (
	"log/slog"
	"strings"
	"testing"

	ckafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

func TestSecretsAreHiddenInLibraryMessages(t *testing.T) {
	var log strings.Builder
	settings := map[string]string{"sasl.username": "billing", "sasl.password": "hunter2", "sasl.oauthbearer.config": "scope=a token=hunter3"}
	c := &Client{connection: &connection{health: &health{log: slog.New(slog.NewTextHandler(&log, nil)), censor: newCensor(settings)}}}
	c.health.observe(ckafka.NewError(ckafka.ErrAuthentication, "billing may not use hunter2", false))
	c.health.logged(ckafka.LogEvent{Level: 3, Message: "cannot parse token=hunter3"})
	shown := log.String() + c.LastError().Error()
	if strings.Contains(shown, "hunter") || strings.Count(shown, "[hidden]") != 3 || !strings.Contains(shown, "billing") {
		t.Error(shown)
	}
}
