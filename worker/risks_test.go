package worker

import (
	"context"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"

	"example.com/kafka-dedup/internal/check"
)

func TestARiskIsLoggedEachTimeThatItAppears(t *testing.T) {
	reportOf := func(subjects string) (report check.Report) {
		for subject := range strings.FieldsSeq(subjects) {
			report.Findings = append(report.Findings, check.Finding{Level: check.Warning, Subject: subject})
		}
		return report
	}
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		looks := []string{"old new", "outage", "old new", "old", "old new"}
		var logged strings.Builder
		watchRisks(ctx, slog.New(slog.NewTextHandler(&logged, nil)), reportOf("old"), func(report *check.Report) bool {
			if len(looks) == 0 {
				cancel()
				return false
			}
			*report, looks = reportOf(looks[0]), looks[1:]
			return report.Findings[0].Subject != "outage"
		})
		if got := logged.String(); strings.Count(got, "check=new") != 2 || strings.Count(got, "\n") != 2 {
			t.Error(got)
		}
	})
}
