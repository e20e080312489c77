package worker

import (
	"strings"
	"testing"

	"example.com/kafka-dedup/internal/check"
)

func TestARiskIsNewEachTimeThatItAppearsAndOnceForAllInputs(t *testing.T) {
	known := risks{}
	for _, look := range []struct{ input, found, news string }{
		{"a", "old", "old"}, {"a", "old new", "new"}, {"a", "old new", ""}, {"a", "old", ""}, {"a", "old new", "new"}, {"b", "old other", "other"},
	} {
		var findings []check.Finding
		for subject := range strings.FieldsSeq(look.found) {
			findings = append(findings, check.Finding{Level: check.Warning, Subject: subject})
		}
		var news []string
		for _, finding := range known.note(look.input, findings) {
			news = append(news, finding.Subject)
		}
		if got := strings.Join(news, " "); got != look.news {
			t.Errorf("%+v: the news are %q", look, got)
		}
	}
}
